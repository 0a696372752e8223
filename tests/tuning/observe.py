"""Runs with PyTorch. Runs the real command, and writes down what PyTorch itself computes.

Usage: observe.py RECORD ARGUMENTS...  With $INTERRUPT_AT, Ctrl-C comes before that step, and the
command is then run again, after $DAMAGE has cut the last checkpoint short. $GENERAL_CASES shortens
the report, which is slow with real weights.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import torch

from decision_cli.main import main
from decision_lab.training.tuning import network, report, trainer

record, arguments = Path(sys.argv[1]), sys.argv[2:]
seen = {"steps": [], "statuses": []}
checked = []
interrupt_at = [int(os.environ.get("INTERRUPT_AT", -1))]
read, learn = network.Network.read, trainer.Trainer._learn
save_merged = network.Network.save_merged


def plainly(model, prompt):
    """With the adapter apart, every logit computed, and nothing shared or padded."""
    logits = model(input_ids=torch.tensor([prompt.tokens])).logits[0, -1]
    return logits[list(prompt.answer_tokens)].log_softmax(-1)


def gradient(model, losses):
    model.zero_grad()
    sum(losses).backward()
    return torch.cat([each.grad.flatten() for each in model.parameters() if each.requires_grad])


def observed_read(self, prompts):
    if not torch.is_grad_enabled():
        checked[:] = prompts
    return read(self, prompts)


def observed_learn(self, batch, rate):
    if self._step in interrupt_at:
        interrupt_at.clear()
        raise KeyboardInterrupt
    right = learn(self, batch, rate)
    size = sum(each.double().abs().sum().item() for each in self._network.adapter().values())
    seen["steps"].append([self._step, size])
    return right


def observed_save(self, folder):
    model, few = self._model.eval(), checked[:2]
    with torch.no_grad():
        seen["probabilities"] = [plainly(model, prompt).exp().tolist() for prompt in checked]
    expected = gradient(model, [plainly(model, prompt)[0] for prompt in few])
    seen["gradient_errors"] = []
    for network._MOST_ACTIVATION_BYTES in (1 << 40, 0):
        found = gradient(model, [logs[0] for part in read(self, few) for _, logs in part])
        seen["gradient_errors"].append(float((found - expected).norm() / expected.norm()))
    save_merged(self, folder)


async def inside_an_event_loop():
    """As in a notebook."""
    return main(arguments)


network.Network.read, network.Network.save_merged = observed_read, observed_save
trainer.Trainer._learn = observed_learn
learned, tested = report.general_cases()
report.general_cases = lambda: (
    learned,
    tested[: int(os.environ.get("GENERAL_CASES", len(tested)))],
)
seen["statuses"].append(main(arguments))
if seen["statuses"] == [130]:
    if "DAMAGE" in os.environ:
        last = max(Path().glob("team.checkpoint*"), key=lambda file: file.stat().st_mtime_ns)
        os.truncate(last, last.stat().st_size // 2)
    else:
        seen["statuses"].append(main([*arguments, "--learning-rate", "0.00123"]))
    seen["statuses"].append(asyncio.run(inside_an_event_loop()))
record.write_text(json.dumps(seen))
