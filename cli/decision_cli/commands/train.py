"""Train a small, fast classifier on your labelled cases, or fine-tune a language model."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from decision_cli.commands.train_on import add_job_flags, check_job_flags, train_on_sagemaker
from decision_cli.flags import add_overwrite_flag, count
from decision_cli.flags.endpoint import add_connection_settings, aimed_at, own_client, target_name
from decision_cli.flags.evaluation import add_hide_flag
from decision_cli.flags.tables import add_case_flags, questions_from, table_options
from decision_cli.flags.targets import add_target_flags, target_of
from decision_cli.terminal import say
from decision_client import ConfigurationError
from decision_core.provisioning.bases import BASES
from decision_lab.asking.labeller import Labeller
from decision_lab.asking.verdicts import Asked
from decision_lab.cases.case import LabelledCases
from decision_lab.cases.reading import read_cases, sample
from decision_lab.evaluation.predictions import PREDICTIONS, write_predictions
from decision_lab.evaluation.report.promises import promises_of
from decision_lab.evaluation.results import check_folder, hides_cases, write_run
from decision_lab.evaluation.stored import report_beside
from decision_lab.files.io import sha256_of, write_whole
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import Output
from decision_lab.installed import require, require_runtime
from decision_lab.text import printable_lines
from decision_lab.training.model_file import (
    model_output,
    write_model,
    write_questions,
)

_HELD_OUT = (
    "Each answer here is from a model that learned from the other four fifths of the cases. "
    "The model that was written learned from them all."
)
_DEFAULT_BASE, _DEFAULT_EPOCHS = "smollm2-360m", 3
_MARK = ".trained"
#: The flags that only one method reads.
_OWN_FLAGS = {
    "classifier": (
        *("encoder", "try_fallback", "confidence"),
        *("target_accuracy", "target_recall", "target_precision"),
    ),
    "lora": ("base", "epochs", "learning_rate", "quantize", "checkpoint"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="the model, such as team.gguf")
    add_overwrite_flag(parser)
    add("--report", type=Path, metavar="DIR", help="default: beside the model, as team-report")
    add("--method", choices=_OWN_FLAGS, default="classifier", help="default: classifier")
    add("--encoder", help="english, multilingual, or a GGUF's path (default: by the texts)")
    add("--limit", type=count, metavar="N", help="only a fixed random sample of N cases")
    add_hide_flag(parser)
    add_case_flags(parser)
    add_target_flags(parser)
    add = parser.add_argument_group("fine-tuning, with --method lora").add_argument
    add(
        "--base", metavar="MODEL", help=f"{', '.join(BASES)} or a folder (default: {_DEFAULT_BASE})"
    )
    add("--epochs", type=count, metavar="N", help=f"the most passes (default: {_DEFAULT_EPOCHS})")
    add("--learning-rate", type=_rate, metavar="RATE", help="default: by the model's width")
    add(
        "--quantize",
        type=str.upper,
        choices=("Q4_K_M", "Q8_0", "F32"),
        help="default: Q4_K_M for Qwen3.5-4B, else Q8_0",
    )
    add("--checkpoint", type=Path, metavar="FILE", help="default: beside the model")
    add_job_flags(parser)
    add = parser.add_argument_group("other models, each by its endpoint's name or URL").add_argument
    add("--teacher", metavar="ENDPOINT", help="learn from its answers, with no labels")
    add("--try-fallback", metavar="ENDPOINT", help="measure it on the cases that would be unsure")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    add_connection_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    require_runtime("training")
    require("training", "train", "gguf", "scipy", "sklearn")
    if arguments.method == "lora" and not arguments.on:
        require("fine-tuning", "lora", "peft", "sentencepiece", "torch", "transformers")
    out: Path = arguments.out
    folder: Path = arguments.report or report_beside(out)
    _check_report(folder)
    found = _read(arguments)
    output = model_output(arguments, found)
    arguments.hide_cases = hides_cases(folder, arguments.hide_cases)
    if arguments.on:
        return train_on_sagemaker(arguments, found, output, folder)
    with sole_writer(out):
        output.check()
        return (_tune if arguments.method == "lora" else _train)(arguments, found, output, folder)


def _check_report(folder: Path) -> None:
    taken = [PREDICTIONS, "held-out", "general"]
    if any((folder / name).exists() for name in taken) and not (folder / _MARK).exists():
        raise ConfigurationError(f"{folder} holds an evaluation's answers; choose another --report")
    check_folder(folder)


def _check_flags(arguments: argparse.Namespace) -> None:
    out: Path = arguments.out
    if out.suffix.lower() != ".gguf" or out.is_dir():
        raise ConfigurationError(f"--out {out} must name a file that ends in .gguf")
    for method, names in _OWN_FLAGS.items():
        for name in names:
            if method != arguments.method and getattr(arguments, name) not in (None, []):
                later = "; `decisions calibrate` sets a tuned model's thresholds" * (
                    "target" in name
                )
                flag = f"--{name.replace('_', '-')}"
                raise ConfigurationError(f"{flag} goes with --method {method}{later}")
    check_job_flags(arguments)
    if (saved := arguments.checkpoint) and (saved.is_dir() or saved.resolve() == out.resolve()):
        raise ConfigurationError(f"--checkpoint {saved} must name another file than --out")
    if arguments.teacher and arguments.try_fallback:
        raise ConfigurationError("--try-fallback needs true labels, so it cannot go with --teacher")
    encoder = arguments.encoder
    if encoder and out.exists() and Path(encoder).exists() and out.samefile(encoder):
        raise ConfigurationError(f"--out {out} would overwrite the encoder")


def _rate(text: str) -> float:
    if not 0 < (rate := float(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} must be above 0 and below 1, such as 0.0002")
    return rate


def _read(arguments: argparse.Namespace) -> LabelledCases:
    found = read_cases(
        arguments.files,
        questions_from(arguments),
        table_options(arguments),
        need_labels=not arguments.teacher,
    )
    if (arguments.teacher or arguments.try_fallback) and not found.questions:
        raise ConfigurationError("--teacher and --try-fallback need a table and its questions")
    return replace(found, cases=sample(found.cases, arguments.limit)) if arguments.limit else found


@contextmanager
def _with_teacher(arguments: argparse.Namespace, found: LabelledCases) -> Iterator[LabelledCases]:
    """Its answers are kept until the block ends well. Asked again, it might give others."""
    from decision_lab.training.datasets import taught

    if not arguments.teacher:
        yield found
        return
    journal = arguments.out.with_suffix(".teacher")
    with _labeller(arguments, arguments.teacher, found, journal) as teacher:
        cases, failures = taught(found.cases, replace(teacher, keep=True))
    notes = list(found.notes)
    if failures:
        say(f"The teacher's first failure: {failures[0].message}")
        notes.append(f"The teacher failed on {len(failures):,} cases, which were left out.")
    yield replace(found, cases=cases, notes=notes)
    if not failures:
        teacher.progress_file.unlink(missing_ok=True)


def _train(
    arguments: argparse.Namespace, found: LabelledCases, output: Output, folder: Path
) -> int:
    from decision_lab.calibration.calibrate import Result
    from decision_lab.calibration.describe import describe, document, warnings
    from decision_lab.training.classifier import read_states, train_classifier
    from decision_lab.training.encoders import find_encoder
    from decision_lab.training.second_opinion import second_opinion

    target = target_of(arguments)
    types = dict(arguments.field_type or ())
    if arguments.teacher:  # so that nothing is refused after the teacher was paid
        read_states(found.cases, types)
        find_encoder(arguments.encoder or "english")
    with _with_teacher(arguments, found) as found, output.drafting() as draft:
        trained = train_classifier(found.cases, target, arguments.encoder, types)
        result = Result.of_fits(trained.fits, target)
        write_model(draft.path, trained.encoder_file, trained.classifier)
        draft.falls_short = result.falls_short
    if (out := draft.path) != output.path:  # the model that stays keeps its report
        _check_report(folder := report_beside(out))
    notes = [_HELD_OUT, *found.notes, *trained.notes]
    if arguments.try_fallback:
        with _labeller(
            arguments, arguments.try_fallback, found, out.with_suffix(".tried")
        ) as other:
            notes.append(second_opinion(trained.predictions, found.cases, other))

    write_predictions(folder / PREDICTIONS, trained.predictions)
    (folder / _MARK).touch()
    questions = write_questions(folder, trained.classifier)
    facts = {"unlabelled": found.unlabelled, "notes": notes, "learning_curve": trained.curve}
    facts["teacher"] = bool(arguments.teacher)
    if target:
        facts["promises"] = promises_of(document(result), sha256_of(out))
    print(write_run(folder, trained.predictions, facts, hide_cases=arguments.hide_cases))
    print(printable_lines(f"\n{describe(result)}"))
    for warning in warnings(result):
        say(f"Warning: {warning}")
    _announce(out)
    print(printable_lines(f"To ask its questions in evaluate or predict: --questions {questions}"))
    return int(result.falls_short)


def _tune(arguments: argparse.Namespace, found: LabelledCases, output: Output, folder: Path) -> int:
    from decision_lab.training.tuning.base import find_base
    from decision_lab.training.tuning.checkpoints import Checkpoints
    from decision_lab.training.tuning.examples import hold_out
    from decision_lab.training.tuning.report import compare_with_base
    from decision_lab.training.tuning.tune import Recipe, tune

    if not arguments.teacher:
        hold_out(found.cases)  # too few cases are refused before the download
    recipe = Recipe(
        base=find_base(arguments.base or _DEFAULT_BASE),
        epochs=arguments.epochs or _DEFAULT_EPOCHS,
        learning_rate=arguments.learning_rate,
        quantization=arguments.quantize,
    )
    out = output.path
    checkpoint: Path = arguments.checkpoint or out.with_suffix(".checkpoint")
    try:
        with _with_teacher(arguments, found) as found:
            write_whole(folder / _MARK, [])
            facts = {"unlabelled": found.unlabelled, "notes": found.notes}
            facts["teacher"] = bool(arguments.teacher)
            with output.drafting() as draft:
                tuned = tune(found.cases, recipe, draft.path, checkpoint)
            compare_with_base(out, tuned, folder, facts, hide_cases=arguments.hide_cases)
    except KeyboardInterrupt:
        say("Stopped. The same command resumes the run.")
        raise
    Checkpoints(checkpoint).delete()
    _announce(out)
    return 0


def _announce(out: Path) -> None:
    print(printable_lines(f"\nWrote {out}. To serve it: decisions local --model {out}"))


@contextmanager
def _labeller(
    arguments: argparse.Namespace, place: str, found: LabelledCases, out: Path
) -> Iterator[Labeller]:
    there = aimed_at(arguments, place)
    with own_client(there) as client:
        yield Labeller(
            client=client,
            target=target_name(there),
            asked=Asked.of(found.questions),
            out=out,
            concurrency=arguments.concurrency,
        )
