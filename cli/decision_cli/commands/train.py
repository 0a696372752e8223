"""Train a small, fast classifier on your labelled cases, or fine-tune a language model."""

import argparse
import gc
import shlex
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from decision_cli.commands.train_on import add_job_flags, check_job_flags, train_on_sagemaker
from decision_cli.flags import add_overwrite_flag, count
from decision_cli.flags.endpoint import add_connection_settings, client_for
from decision_cli.flags.evaluation import add_hide_flag, hide_cases_of
from decision_cli.flags.tables import add_case_flags, questions_from, table_options
from decision_cli.flags.targets import add_target_flags, target_of
from decision_cli.terminal import say
from decision_client import DecisionClient
from decision_core.provisioning.bases import BASES
from decision_lab.text import printable
from decision_lab.training.api import train
from decision_lab.training.settings import (
    DEFAULT_BASE,
    DEFAULT_EPOCHS,
    METHODS,
    QUANTIZATIONS,
    TrainingSettings,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="the model, such as team.gguf")
    add_overwrite_flag(parser)
    add("--report", type=Path, metavar="DIR", help="default: beside the model, as team-report")
    add("--method", choices=METHODS, default="classifier", help="default: classifier")
    add("--encoder", help="english, multilingual, or a GGUF's path (default: by the texts)")
    add("--limit", type=count, metavar="N", help="only a fixed random sample of N cases")
    add_hide_flag(parser)
    add_case_flags(parser)
    add_target_flags(parser)
    add = parser.add_argument_group("fine-tuning, with --method lora").add_argument
    add("--base", metavar="MODEL", help=f"{', '.join(BASES)} or a folder (default: {DEFAULT_BASE})")
    add("--epochs", type=count, metavar="N", help=f"the most passes (default: {DEFAULT_EPOCHS})")
    add("--learning-rate", type=float, metavar="RATE", help="default: by the model's width")
    add(
        "--quantize",
        type=str.upper,
        choices=QUANTIZATIONS,
        help="the weights' precision (default: Q4_K_M for Qwen3.5-4B, else Q8_0)",
    )
    add("--checkpoint", type=Path, metavar="FILE", help="default: beside the model")
    add_job_flags(parser)
    add = parser.add_argument_group("other models, each by its endpoint's name or URL").add_argument
    add("--teacher", metavar="ENDPOINT", help="learn from its answers, with no labels")
    add("--try-fallback", metavar="ENDPOINT", help="measure it on the cases that would be unsure")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    add_connection_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    check_job_flags(arguments)
    settings = TrainingSettings(
        method=arguments.method,
        target=target_of(arguments),
        encoder=arguments.encoder,
        base=arguments.base,
        epochs=arguments.epochs,
        learning_rate=arguments.learning_rate,
        quantize=arguments.quantize,
    )
    if arguments.on:
        return train_on_sagemaker(arguments, settings)
    # Nearly all that training makes is kept, so the usual collections take a tenth of its time.
    gc.set_threshold(50_000)
    with (
        _client(arguments, arguments.teacher) as teacher,
        _client(arguments, arguments.try_fallback) as fallback,
    ):
        training = train(
            arguments.files,
            questions_from(arguments),
            out=arguments.out,
            table=table_options(arguments),
            checkpoint=arguments.checkpoint,
            teacher=teacher,
            try_fallback=fallback,
            concurrency=arguments.concurrency,
            limit=arguments.limit,
            report=arguments.report,
            hide_cases=hide_cases_of(arguments),
            overwrite=arguments.overwrite,
            **vars(settings),
        )
    print(training.summary(), end="\n\n")
    for warning in training.warnings:
        say(f"Warning: {warning}")
    model, questions = training.model, training.questions_file
    word = shlex.quote(str(model))
    print(printable(f"Wrote {model}. To serve it: decisions local --model {word}"))
    if questions:
        flag = f"--questions {shlex.quote(str(questions))}"
        print(printable(f"To ask its questions in evaluate or predict: {flag}"))
    if training.promises_proved:
        print(printable(f"To deploy it, first: decisions publish {word} s3://BUCKET/models"))
    return 0 if training.promises_proved else 1


def _client(
    arguments: argparse.Namespace, place: str | None
) -> AbstractContextManager[DecisionClient | None]:
    return client_for(arguments, place) if place else nullcontext()
