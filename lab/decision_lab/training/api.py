"""Trains a model on labelled cases."""

import os
from dataclasses import replace
from pathlib import Path

from decision_client import ConfigurationError, DecisionClient
from decision_lab.arguments import explains_arguments
from decision_lab.calibration.targets import Target
from decision_lab.cases.case import LabelledCases
from decision_lab.cases.reading import read_cases, sample
from decision_lab.evaluation.predictions import report_beside
from decision_lab.evaluation.results import hides_cases
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import Output
from decision_lab.installed import require, require_runtime
from decision_lab.tables.options import Data, Questions, TableOptions
from decision_lab.training.destination import (
    Destination,
    check_out,
    check_report,
    held_by,
    made_with,
)
from decision_lab.training.results import Training
from decision_lab.training.settings import Method, TrainingSettings

__all__ = ["Training", "prepare", "train"]

_Path = str | os.PathLike[str]


@explains_arguments
def train(
    data: Data,
    questions: Questions | None = None,
    *,
    out: _Path,
    table: TableOptions = TableOptions(),
    method: Method = "classifier",
    target: Target | None = None,
    encoder: _Path | None = None,
    base: _Path | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    quantize: str | None = None,
    checkpoint: _Path | None = None,
    teacher: DecisionClient | None = None,
    try_fallback: DecisionClient | None = None,
    concurrency: int = 4,
    limit: int | None = None,
    report: _Path | None = None,
    hide_cases: bool | None = None,
    overwrite: bool = False,
) -> Training:
    """Learns to answer `questions` from labelled cases, and writes the model as one GGUF.

        training = train("tickets.csv", "Which team?", out="team.gguf")
        print(training.evaluation.accuracy)

    Args:
        data: A file, a list of files, rows or a data frame, with the columns `text` and `label`.
        questions: One question, several by name, or a wording whose options are the labels.
            Leave it out for JSON cases and review sheets, which hold their own.
        out: The model's file, which must end in .gguf.
        table: Other names for the columns, and how to read them.
        method: "classifier" fits a small, fast model. "lora" fine-tunes a language model.
        target: What a classifier must promise. If the cases cannot prove it, nothing is raised,
            and the result's `promises_proved` is False.
        encoder: A classifier's sentence encoder: "english", "multilingual" or a GGUF's path.
            By default it is chosen from the texts.
        base: The language model to fine-tune, by name or as a folder.
        epochs: The most passes of fine-tuning over the cases. The default is 3.
        learning_rate: For fine-tuning. By default it follows from the model's width.
        quantize: A fine-tuned model's weights: "Q4_K_M", "Q8_0" or "F32".
        checkpoint: Where fine-tuning saves its state, so that the same call resumes it.
            By default it is beside the model.
        teacher: Learn from this model's answers, so that no labels are needed. A row that is
            labelled "(off topic)" keeps that label.
        try_fallback: Measure this model on the cases that the classifier is unsure of.
        concurrency: How many requests are sent at once to `teacher` or `try_fallback`.
        limit: Use only a fixed random sample of this many cases.
        report: The report's folder. By default it is beside the model, as team-report.
        hide_cases: Leave the cases' text and file names out of the report. The folder remembers
            the choice, and False undoes it.
        overwrite: Replace whatever is at `out`. Without it, a model is replaced only by one that
            has all its questions and promises.
    """
    settings = TrainingSettings(
        method=method,
        target=target,
        encoder=None if encoder is None else os.fspath(encoder),
        base=None if base is None else os.fspath(base),
        epochs=epochs,
        learning_rate=learning_rate,
        quantize=quantize and quantize.upper(),
    )
    settings.require_method("lora", "checkpoint", checkpoint)
    settings.require_method("classifier", "try_fallback", try_fallback)
    out = Path(out)
    if checkpoint and (Path(checkpoint).is_dir() or Path(checkpoint).resolve() == out.resolve()):
        raise ConfigurationError(f"--checkpoint {checkpoint} must name another file than --out")
    if teacher and try_fallback:
        raise ConfigurationError("--try-fallback needs true labels, so it cannot go with --teacher")
    for name, count in {"concurrency": concurrency, "limit": limit}.items():
        if count is not None and count < 1:
            raise ConfigurationError(f"--{name} ({count}) must be 1 or more")
    if method == "lora":
        require("fine-tuning", "lora", "peft", "sentencepiece", "torch", "transformers")
    found, destination = prepare(
        data,
        questions,
        settings,
        table,
        out=out,
        report=None if report is None else Path(report),
        limit=limit,
        hide_cases=hide_cases,
        overwrite=overwrite,
        need_labels=not teacher,
    )
    if (teacher or try_fallback) and not found.questions:
        raise ConfigurationError("--teacher and --try-fallback need a table and its questions")
    from decision_lab.training.methods import TrainingRun  # only now is scikit-learn known to exist

    run = TrainingRun(found, settings, destination, teacher, concurrency)
    with sole_writer(out):
        destination.output.check()
        if method == "lora":
            return run.fine_tune(Path(checkpoint or out.with_suffix(".checkpoint")))
        return run.fit_classifier(table.field_type, try_fallback)


def prepare(
    data: Data,
    questions: Questions | None,
    settings: TrainingSettings,
    table: TableOptions,
    *,
    out: Path,
    report: Path | None,
    limit: int | None,
    hide_cases: bool | None,
    overwrite: bool,
    need_labels: bool = True,
) -> tuple[LabelledCases, Destination]:
    """The first step of a training, here or in a job: checks the paths and reads the cases."""
    check_out(out, settings.encoder)
    require_runtime("training", "train")
    require("training", "train", "gguf", "scipy", "sklearn")
    check_report(report := report or report_beside(out))
    found = read_cases(data, questions, table, need_labels=need_labels)
    if limit:
        found = replace(found, cases=sample(found.cases, limit))
    output = Output(out, made_with(data, found, settings, table), overwrite, recognise=held_by)
    return found, Destination(output, report, hides_cases(report, hide_cases))
