"""Learn a small, fast classifier from your labelled cases, and write it as a GGUF."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from decision_cli.calibrating.targets import add_target_flags, target_of
from decision_cli.commands.target import add_connection_settings, client_for, target_name
from decision_cli.common.installed import require, require_runtime
from decision_cli.common.lock import sole_writer
from decision_cli.common.terminal import printable_lines, say
from decision_cli.evaluation.cases import LabelledCases
from decision_cli.evaluation.flags import add_hide_flag, count
from decision_cli.evaluation.inputs import add_case_flags, read_cases, sample
from decision_cli.evaluation.predictions import PREDICTIONS, write_predictions
from decision_cli.evaluation.results import publish
from decision_cli.labelling.labeller import Labeller
from decision_cli.labelling.verdicts import Asked
from decision_client import ConfigurationError

_HELD_OUT = (
    "Each answer here is from a model that learned from the other four fifths of the cases. "
    "The model that was written learned from them all."
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="the model, such as team.gguf")
    add("--report", type=Path, metavar="DIR", help="default: beside the model, as team-report")
    add("--encoder", default="english", help="english (default), multilingual, or a GGUF's path")
    add("--limit", type=count, metavar="N", help="only a fixed random sample of N cases")
    add_hide_flag(parser)
    add_case_flags(parser)
    add_target_flags(parser)
    add = parser.add_argument_group("other models, each by its endpoint's name or URL").add_argument
    add("--teacher", metavar="ENDPOINT", help="learn from its answers, with no labels")
    add("--try-fallback", metavar="ENDPOINT", help="measure it on the cases that would be unsure")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    add_connection_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    require_runtime("training")
    require("training", "train", "gguf", "scipy", "sklearn")
    out: Path = arguments.out
    if out.suffix.lower() != ".gguf" or out.is_dir():
        raise ConfigurationError(f"--out {out} must name a file that ends in .gguf")
    if arguments.teacher and arguments.try_fallback:
        raise ConfigurationError("--try-fallback needs true labels, so it cannot go with --teacher")
    if out.exists() and Path(arguments.encoder).exists() and out.samefile(arguments.encoder):
        raise ConfigurationError(f"--out {out} would overwrite the encoder")
    folder: Path = arguments.report or out.with_name(f"{out.stem}-report")
    if (folder / PREDICTIONS).exists() and not (folder / ".trained").exists():
        raise ConfigurationError(f"{folder} holds an evaluation's answers; choose another --report")
    with sole_writer(out):
        return _train(arguments, out, folder)


def _train(arguments: argparse.Namespace, out: Path, folder: Path) -> int:
    from decision_cli.calibrating.calibrate import Result
    from decision_cli.calibrating.describe import describe, warnings
    from decision_cli.training.encoders import find_encoder
    from decision_cli.training.lessons import find_lessons, taught
    from decision_cli.training.model_file import write_model
    from decision_cli.training.second_opinion import second_opinion
    from decision_cli.training.train import train

    target, found = target_of(arguments), read_cases(arguments, need_labels=not arguments.teacher)
    cases = sample(found.cases, arguments.limit) if arguments.limit else found.cases
    if (arguments.teacher or arguments.try_fallback) and not found.questions:
        raise ConfigurationError("--teacher and --try-fallback need a table and its questions")
    encoder, file = find_encoder(arguments.encoder)
    notes = [_HELD_OUT, *found.notes]
    if arguments.teacher:
        with _labeller(arguments, arguments.teacher, found, out.with_suffix(".teacher")) as teacher:
            cases, failures = taught(cases, teacher)
        if failures:
            say(f"The teacher's first failure: {failures[0].message}")
            notes.append(f"The teacher failed on {len(failures):,} cases, which were left out.")
    trained = train(cases, find_lessons(cases), encoder, file, target)
    write_model(out, file.path, trained.classifier)
    notes += trained.notes
    if arguments.try_fallback:
        with _labeller(
            arguments, arguments.try_fallback, found, out.with_suffix(".tried")
        ) as other:
            notes.append(second_opinion(trained.predictions, cases, other))

    write_predictions(folder / PREDICTIONS, trained.predictions)
    (folder / ".trained").touch()
    facts = {"unlabelled": found.unlabelled, "notes": notes, "learning_curve": trained.curve}
    facts["teacher"] = bool(arguments.teacher)
    publish(folder, trained.predictions, facts, hide_cases=arguments.hide_cases)
    result = Result.of_fits(trained.fits, target)
    print(printable_lines(f"\n{describe(result)}"))
    for warning in warnings(result):
        say(f"Warning: {warning}")
    print(printable_lines(f"\nWrote {out}. To serve it: decisions local --model {out}"))
    return int(result.falls_short)


@contextmanager
def _labeller(
    arguments: argparse.Namespace, place: str, found: LabelledCases, out: Path
) -> Iterator[Labeller]:
    url, endpoint = (place, None) if "://" in place else (None, place)
    there = argparse.Namespace(**vars(arguments), url=url, endpoint=endpoint)
    with client_for(there) as client:
        yield Labeller(
            client=client,
            target=target_name(there),
            asked=Asked.of(found.questions),
            out=out,
            concurrency=arguments.concurrency,
        )
