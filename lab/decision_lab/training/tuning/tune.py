"""From labelled cases and a base model to a tuned GGUF."""

import gc
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from decision_lab.cases.case import Case, digest
from decision_lab.errors import LocalError
from decision_lab.files.io import whole_file
from decision_lab.progress import log
from decision_lab.training.settings import DEFAULT_EPOCHS, TrainingSettings
from decision_lab.training.tuning.base import BaseWeights
from decision_lab.training.tuning.conversion import base_gguf, convert, copy_tokenizer
from decision_lab.training.tuning.examples import examples_of, hold_out
from decision_lab.training.tuning.general import general_cases
from decision_lab.training.tuning.prompts import prompt_encoder, prompt_settings
from decision_lab.training.tuning.schedule import Validation


@dataclass(frozen=True, kw_only=True)
class Tuned:
    base: Path
    """The untuned model, in the same quantization."""
    held_out: Sequence[Case]
    checks: Sequence[Validation]


def tune(
    cases: Sequence[Case],
    base: BaseWeights,
    settings: TrainingSettings,
    out: Path,
    checkpoint: Path,
) -> Tuned:
    if off_topic := sum(label.off_topic for case in cases for label in case.labels):
        log.warning(
            f"Off-topic labels left out, since a language model cannot learn them: {off_topic:,}. "
            "To have a promise count them, evaluate and calibrate the tuned model."
        )
    learned, held_out = hold_out(cases)
    examples, checked = examples_of(learned), examples_of(held_out)
    general = examples_of(general_cases()[0])
    prompting, epochs = prompt_settings(), settings.epochs or DEFAULT_EPOCHS
    quantization = settings.quantize or base.quantization
    untuned = base_gguf(base, quantization)
    identity = [
        [base.identity, epochs, settings.learning_rate],
        [prompting.instruction, prompting.layout],
        [digest([e.state, repr(e.question), e.target]) for e in (*examples, *checked, *general)],
    ]
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".merged-") as folder:
        with prompt_encoder(untuned, prompting) as encoder:
            encoder.require_servable([*examples, *checked])
            # PyTorch takes seconds to load, so every refusal comes before it.
            import torch

            from decision_lab.training.tuning.network import Network
            from decision_lab.training.tuning.trainer import Trainer, TrainingPlan

            if prompting.threads:
                torch.set_num_threads(prompting.threads)
            plan = TrainingPlan(
                training=examples,
                general=general,
                held_out=checked,
                epochs=epochs,
                learning_rate=settings.learning_rate,
                identity=digest(identity),
            )
            try:
                network = Network(base.folder)
                counts = f"{len(learned):,} cases, with {len(held_out):,} more held out"
                device = "CPU" if network.device == "cpu" else "GPU"
                log.info(f"Tuning on {counts}, on the {device}.")
                checks = Trainer(network, encoder, plan, checkpoint).run()
                network.save_merged(Path(folder))
            except torch.OutOfMemoryError as error:
                raise LocalError(
                    "the GPU ran out of memory; use a larger one, or shorten the longest cases"
                ) from error
        del network  # the engine needs its memory
        gc.collect()
        torch.cuda.empty_cache()
        copy_tokenizer(base, Path(folder))
        log.info(f"Converting the tuned model to {quantization}")
        with whole_file(out) as draft:
            convert(Path(folder), draft, quantization, out.stem)
    return Tuned(base=untuned, held_out=held_out, checks=checks)
