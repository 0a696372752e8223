"""The training loop: it validates on the held-out cases, keeps the best adapter, and can resume."""

import math
import pickle
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from decision_client import ConfigurationError
from decision_lab.errors import LocalError
from decision_lab.progress import log, progress_bar
from decision_lab.training.tuning.checkpoints import Checkpoints
from decision_lab.training.tuning.examples import Example, baseline_loss, batches
from decision_lab.training.tuning.network import Network
from decision_lab.training.tuning.prompts import PromptEncoder
from decision_lab.training.tuning.schedule import Curriculum, Validation, has_stalled, rate_at

_BATCH = 4
#: Cases learned between two validations, for each one that is held out.
_LEARNED_FOR_EACH_CHECKED = 5
# A wider model needs a smaller rate: this gives 5e-4 for SmolLM2-135M, and 1e-4 for Qwen3.5-4B.
_RATE_TIMES_WIDTH = 0.29
_LEAST_SECONDS_BETWEEN_SAVES, _SAVING_SHARE = 30, 0.02


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    training: Sequence[Example]
    general: Sequence[Example]
    held_out: Sequence[Example]
    epochs: int
    learning_rate: float | None
    identity: str
    """A hash of the data and settings, so that no run resumes another's checkpoint."""

    def steps(self) -> Iterator[list[Example]]:
        for epoch in range(self.epochs):
            yield from batches(self.training, self.general, _BATCH, epoch)


class Trainer:
    def __init__(
        self, network: Network, encoder: PromptEncoder, plan: TrainingPlan, file: Path
    ) -> None:
        self._network, self._encoder, self._plan = network, encoder, plan
        self._saved = Checkpoints(file)
        self._rate = plan.learning_rate or _RATE_TIMES_WIDTH / network.width
        self._optimizer = torch.optim.AdamW(network.parameters.values(), weight_decay=0, fused=True)
        self._epoch_steps = len(batches(plan.training, plan.general, _BATCH, 0))
        self._step, self._next_save = 0, time.monotonic() + _LEAST_SECONDS_BETWEEN_SAVES
        self._curriculum = Curriculum()
        self._checks: list[Validation] = []
        self._best: dict[str, Any] = {}

    def run(self) -> list[Validation]:
        """Leaves the network with its best adapter. The first validation is of the base."""
        plan, total = self._plan, self._plan.epochs * self._epoch_steps
        wanted = _LEARNED_FOR_EACH_CHECKED * len(plan.held_out) / _BATCH
        checks = plan.epochs * math.ceil(self._epoch_steps / wanted)
        checked_steps = {math.ceil(total * (at + 1) / checks) for at in range(checks)}
        baseline = baseline_loss(plan.training, plan.held_out)
        if file := self._saved.latest():
            self._resume(file)
        else:
            self._validate()
        with progress_bar("Tuning", total, "steps", self._step) as progress:
            for batch in islice(plan.steps(), self._step, None):
                if has_stalled(self._checks, baseline):
                    break
                right = self._learn(
                    self._curriculum.shown(batch, self._step),
                    self._rate * rate_at(self._step, total),
                )
                self._step += 1
                self._curriculum.record(right, self._step / total)
                progress.update()
                if self._step in checked_steps:
                    self._validate()
                elif time.monotonic() > self._next_save:
                    self._save()
        if self._step < total:
            log.info("Stopped early: the held-out cases no longer improve.")
        self._network.set_adapter(self._best)
        return self._checks

    def _learn(self, batch: Sequence[Example], rate: float) -> list[bool]:
        """Returns which of its answers were right."""
        right = []
        for part in self._network.read(self._encoder.prompts(batch)):
            losses = [_loss(batch[at], logs) for at, logs in part]
            (torch.stack(losses).sum() / len(batch)).backward()
            right += [_is_right(batch[at], logs) for at, logs in part]
        size = torch.nn.utils.clip_grad_norm_(self._network.parameters.values(), 1.0)
        if not math.isfinite(size):
            raise LocalError(
                f"the training diverged at step {self._step + 1}; delete {self._saved}, and give a "
                f"--learning-rate below {self._rate:.2g}"
            )
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return right

    def _validate(self) -> None:
        """The options are not shuffled here: they keep the order that callers send."""
        held_out, loss, right = self._plan.held_out, 0.0, 0
        with torch.no_grad():
            for part in self._network.read(self._encoder.prompts(held_out)):
                for at, logs in part:
                    loss += float(_loss(held_out[at], logs))
                    right += _is_right(held_out[at], logs)
        check = Validation(
            self._step / self._epoch_steps, loss / len(held_out), right / len(held_out)
        )
        if all(check.loss < earlier.loss for earlier in self._checks[1:]):
            self._best = self._network.adapter()
        self._checks.append(check)
        log.info(str(check))
        self._save()

    def _save(self) -> None:
        started = time.monotonic()
        state = {
            "identity": self._plan.identity,
            "step": self._step,
            "menus": vars(self._curriculum),
            "checks": [tuple(check) for check in self._checks],
            "adapter": self._network.adapter(),
            "best": self._best,
            "optimizer": self._optimizer.state_dict(),
        }
        with self._saved.saving() as file:
            torch.save(state, file)
        now = time.monotonic()
        self._next_save = now + max(_LEAST_SECONDS_BETWEEN_SAVES, (now - started) / _SAVING_SHARE)

    def _resume(self, file: Path) -> None:
        advice = f"delete {self._saved} to start again, or name another --checkpoint"
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
            identity = state["identity"]
        except (
            OSError,
            EOFError,
            RuntimeError,
            LookupError,
            TypeError,
            pickle.UnpicklingError,
        ) as error:
            raise ConfigurationError(f"{file} is not a checkpoint; {advice}") from error
        if identity != self._plan.identity:
            raise ConfigurationError(
                f"{file} holds a run with other cases, settings or base model; {advice}"
            )
        self._saved.adopt(file)
        self._network.set_adapter(state["adapter"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._step, self._best = state["step"], state["best"]
        self._checks = [Validation(*check) for check in state["checks"]]
        self._curriculum = Curriculum(**state["menus"])
        log.info(f"Resuming after step {self._step:,}.")


def _is_right(example: Example, log_probabilities: Any) -> bool:
    return example.target[int(log_probabilities.argmax())] == max(example.target)


def _loss(example: Example, log_probabilities: Any) -> Any:
    return -log_probabilities @ log_probabilities.new_tensor(example.target)
