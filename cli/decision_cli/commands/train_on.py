"""`decisions train --on`: starts a training job or returns to it, and fetches its model."""

import argparse
import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from decision_cli.flags.evaluation import hide_cases_of
from decision_cli.flags.tables import questions_from, table_options
from decision_cli.jobs.training import QUOTA_HOURS, TIME_QUOTA, TrainingJob, TrainingJobs
from decision_cli.jobs.training_output import fetch, find_result
from decision_cli.terminal import say
from decision_client import ConfigurationError, DecisionError
from decision_client.connections.aws import aws_session
from decision_core.names import Env
from decision_core.provisioning.bases import BASES, base_named
from decision_core.provisioning.prices import hourly_price
from decision_core.provisioning.training_setup import TrainingSetup
from decision_lab.cases.case import Case, digest
from decision_lab.errors import BatchError
from decision_lab.files.io import sha256_of
from decision_lab.files.lock import sole_writer
from decision_lab.text import printable_lines
from decision_lab.training.api import prepare
from decision_lab.training.destination import Destination
from decision_lab.training.job.spec import JobSpec, write_input
from decision_lab.training.settings import TrainingSettings

# SageMaker allows 28 days, and a spot job may wait as long as it runs.
_DEFAULT_HOURS, _MOST_HOURS = 6, 14 * 24
_PROMPT_SETTINGS = (Env.INSTRUCTION, Env.LAYOUT, Env.MAX_TOKENS)


def add_job_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "on SageMaker", "The same command returns to its job, or resumes one that ended early."
    ).add_argument
    add("--on", metavar="NAME", help="a DecisionTraining's TrainingName output")
    add(
        "--max-hours",
        type=_hours,
        metavar="H",
        help=f"the time limit (default: {_DEFAULT_HOURS}). "
        f"Over {QUOTA_HOURS}, first raise the quota '{TIME_QUOTA}'",
    )
    add("--spot", action="store_true", help="use spare capacity, which is cheaper but may pause")
    add("--stop", action="store_true", help="stop this command's job")


def check_job_flags(arguments: argparse.Namespace) -> None:
    if arguments.on is None:
        if arguments.max_hours or arguments.spot or arguments.stop:
            raise ConfigurationError("--max-hours, --spot and --stop go with --on")
    elif arguments.teacher or arguments.try_fallback:
        raise ConfigurationError(
            "a job has no network, so it cannot ask --teacher or --try-fallback; label the table "
            "with `decisions predict` first, or train here"
        )
    elif arguments.checkpoint:
        raise ConfigurationError("a job keeps its checkpoint in S3; leave out --checkpoint")


def train_on_sagemaker(arguments: argparse.Namespace, settings: TrainingSettings) -> int:
    table = table_options(arguments)
    found, destination = prepare(
        arguments.files,
        questions_from(arguments),
        settings,
        table,
        out=arguments.out,
        report=arguments.report,
        limit=arguments.limit,
        hide_cases=hide_cases_of(arguments),
        overwrite=arguments.overwrite,
    )
    spec = JobSpec(
        model=arguments.out.name,
        settings=settings,
        field_type=table.field_type,
        hide_cases=destination.hide_cases,
    )
    tunes = settings.method == "lora"
    jobs = TrainingJobs(aws_session(arguments.profile), arguments.region, arguments.on)
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder)
        if tunes:
            spec = _for_tuning(spec, found.cases, _base(arguments, jobs.setup))
        else:
            spec = _for_classifier(spec, found.cases, files)
        write_input(files, spec, found.cases)
        checksums = [sha256_of(file) for file in sorted(files.iterdir())]
        run = digest([jobs.setup.data, jobs.setup.base, checksums])
        earlier = jobs.of_run(run)
        job = earlier[-1] if earlier else None
        if arguments.stop:
            return _stop(jobs, job)
        for note in found.notes:
            say(note)
        with sole_writer(arguments.out):
            destination.output.check()
            if job and (job.running or find_result(jobs.s3, job.output)):
                say(f"Returning to {job.name}.")
            else:
                hours = arguments.max_hours or _DEFAULT_HOURS
                say(_price(jobs.setup.instance_type, hours, arguments.spot))
                job = jobs.start(
                    run, len(earlier) + 1, files, tunes=tunes, hours=hours, spot=arguments.spot
                )
                say(f"Started {job.name}. If you leave, the same command returns to it.")
            return _finish(arguments, jobs, job, destination)


def _for_classifier(spec: JobSpec, cases: Sequence[Case], files: Path) -> JobSpec:
    """Refuses what the job would refuse, and adds the encoder, which the job cannot download."""
    from decision_lab.training.classifier import choose_encoder, read_states
    from decision_lab.training.datasets import datasets_of
    from decision_lab.training.encoders import PINNED, find_encoder

    datasets = datasets_of(cases, spec.settings.target)
    _, states = read_states(cases, spec.field_type)
    chosen = spec.settings.encoder or choose_encoder(states, datasets)
    path = find_encoder(chosen)[1].path
    copy = shutil.copyfile(path, files / path.with_suffix(".gguf").name)
    settings = replace(spec.settings, encoder=chosen if chosen in PINNED else None)
    return replace(spec, settings=settings, encoder_file=copy.name)


def _for_tuning(spec: JobSpec, cases: Sequence[Case], base: str) -> JobSpec:
    """Refuses what the job would refuse, as far as that is known without the model."""
    from decision_lab.training.tuning.examples import examples_of, hold_out
    from decision_lab.training.tuning.prompts import prompt_settings

    hold_out(cases)
    examples_of(cases)
    prompt_settings()
    quantize = spec.settings.quantize or BASES[base].quantization
    return replace(
        spec,
        settings=replace(spec.settings, base=None, quantize=quantize),
        environment={name: os.environ[name] for name in _PROMPT_SETTINGS if name in os.environ},
    )


def _base(arguments: argparse.Namespace, setup: TrainingSetup) -> str:
    if setup.base is None:
        raise ConfigurationError(f"{arguments.on} has base=None, so it trains only classifiers")
    if setup.base not in BASES:
        raise ConfigurationError(f"{arguments.on} is of a newer release; upgrade this package")
    if arguments.base and base_named(arguments.base) != setup.base:
        raise ConfigurationError(
            f"{arguments.on} holds {setup.base}, not {arguments.base}; leave out --base, or change "
            "the DecisionTraining's base"
        )
    return setup.base


def _price(instance_type: str, hours: float, spot: bool) -> str:
    limit = f"the limit of {hours:g} hours"
    if (price := hourly_price(instance_type)) is None:
        return f"The price of {instance_type} is not known here. The job stops at {limit}."
    cost = (
        f"{instance_type} costs about {price.usd:.2f} USD an hour (its hosting price in "
        f"{price.region}, {price.date}), so about {price.usd * hours:.2f} USD at {limit}."
    )
    return f"{cost} Spot capacity costs less." if spot else cost


def _stop(jobs: TrainingJobs, job: TrainingJob | None) -> int:
    if job is None:
        raise ConfigurationError("no job was started with these cases and flags; repeat them all")
    jobs.stop(job)
    print(f"{job.name} {'is stopping' if job.running else 'has ended already'}.")
    return 0


def _finish(
    arguments: argparse.Namespace,
    jobs: TrainingJobs,
    job: TrainingJob,
    destination: Destination,
) -> int:
    try:
        job = jobs.wait_for(job)
    except (KeyboardInterrupt, DecisionError):
        say("The job is not affected. The same command returns to it; add --stop to end it.")
        raise
    if job.billed_seconds:
        say(f"SageMaker bills {timedelta(seconds=job.billed_seconds)} for {job.name}.")
    if not (found := find_result(jobs.s3, job.output)):
        again = "The same command starts another job, which goes on from any checkpoint."
        raise BatchError("\n".join([*jobs.explain(job), again]))
    folder, result = found
    model = folder / arguments.out.name
    print(printable_lines(result.summary), end="\n\n")
    for warning in result.warnings:
        say(f"Warning: {warning}")
    say(f"Downloading {model}")
    out, report = fetch(jobs.s3, folder, result, destination)
    print(printable_lines(f"Wrote {out} and {report}. To deploy the copy in S3:\n"))
    bucket = f's3.Bucket.from_bucket_name(self, "Trained", "{model.bucket}")'
    key = json.dumps(model.key, ensure_ascii=False)
    pins = f'sha256="{result.sha256}", size_bytes={result.size_bytes}'
    kind = ", trained=True" if arguments.method == "classifier" else ""
    print(f"Model.from_s3({bucket}, {key}, {pins}{kind})")
    if result.promises_proved:
        publish = f"decisions publish {shlex.quote(str(out))} s3://BUCKET/models"
        print(printable_lines(f"\nOr, so that synthesis and reviewers can read it: {publish}"))
    return 0 if result.promises_proved else 1


def _hours(text: str) -> float:
    if not 0 < (hours := float(text)) <= _MOST_HOURS:
        raise argparse.ArgumentTypeError(f"{text} must be above 0, and at most {_MOST_HOURS}")
    return hours
