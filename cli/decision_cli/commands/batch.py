"""Score a table or JSON Lines on SageMaker Batch Transform, with no endpoint running."""

import argparse
import shlex
from collections.abc import Sequence
from contextlib import ExitStack

from decision_cli.batch.destination import (
    check_destination,
    check_replaceable,
    local_file,
    reserved,
)
from decision_cli.batch.lines import read_lines
from decision_cli.batch.results import NOT_SCORED, collect_lines
from decision_cli.batch.sources import Source, find_sources
from decision_cli.batch.table_job import TablePlan, collect_table, table_lines
from decision_cli.flags.endpoint import add_account
from decision_cli.flags.prediction import SOME_FAILED, add_labelling_flags, row_questions
from decision_cli.flags.tables import asks_questions, table_options
from decision_cli.jobs.transform import TransformJob, TransformJobs
from decision_cli.terminal import say
from decision_client import ConfigurationError, DecisionError
from decision_client.connections.aws import aws_session
from decision_lab.asking.answers import NO_TEXT
from decision_lab.errors import BatchError
from decision_lab.prediction.api import asked_about_rows
from decision_lab.tables.writers import extension_of

_TABLE_FLAGS = ("text_column", "other_columns", "ignore_column", "sheet", "orders")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="a file or folder, here or at s3://; - for stdin"
    )
    parser.add_argument("--model", metavar="NAME", help="a DecisionBatch's ModelName output")
    parser.add_argument(
        "--out", metavar="FILE", help="the results, here or at s3:// (default: named after the job)"
    )
    parser.add_argument("--instances", type=int, metavar="N", help="at most 100 (default: 1)")
    parser.add_argument("--instance-type", metavar="TYPE", help="default: the DecisionBatch's")
    parser.add_argument("--no-wait", action="store_true", help="print the job's name and leave")
    add_account(parser)
    add_labelling_flags(parser)
    earlier = parser.add_argument_group("a job that was started earlier")
    earlier.add_argument("--job", metavar="NAME", help="wait for it, and collect its results")
    action = earlier.add_mutually_exclusive_group()
    action.add_argument("--resume", action="store_true", help="score the lines that it left")
    action.add_argument("--stop", action="store_true", help="stop it, and collect what it scored")
    parser.epilog = (
        "Exit status: 0 if every line has a result, 3 if some have errors, "
        "1 if the job failed, 2 if the input or a flag must change."
    )


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    jobs = TransformJobs(aws_session(arguments.profile), arguments.region)
    sources = find_sources(arguments.inputs, jobs.s3)
    if arguments.out:
        check_destination(arguments.out, [source.name for source in sources])
    with ExitStack() as held:
        # Lock --out before a job is paid for. But --stop must work while another run holds it.
        if early := arguments.out and not (arguments.stop or arguments.no_wait):
            held.enter_context(reserved(arguments.out))
        if arguments.out and not arguments.stop:
            check_replaceable(arguments.out, jobs.s3, overwrite=arguments.overwrite)
        job = _job_for(arguments, jobs, sources)
        if arguments.no_wait:
            print(job.name)
            return 0
        plan = TablePlan.of(job.workspace)
        out = arguments.out or job.workspace.folder.name + (plan.extension if plan else ".jsonl")
        if plan:
            extension_of(out)
            check_destination(out, [plan.path])
        if not early:
            held.enter_context(reserved(out))
            check_replaceable(out, jobs.s3, overwrite=arguments.overwrite)
        again = _command(arguments, jobs, job)
        try:
            job = jobs.wait_for(job)
            with local_file(out, jobs.s3, overwrite=arguments.overwrite) as path:
                if plan:
                    summary, errors = collect_table(job.workspace, plan, path, out)
                else:
                    summary, errors = collect_lines(job.workspace, path, out)
        except (KeyboardInterrupt, DecisionError):
            say(f"The job is not affected. Return to it with `{again}`; add --stop to end it.")
            raise
    print(summary)
    if unscored := errors[NOT_SCORED]:
        causes = jobs.why_unscored(job)
        raise BatchError(
            "\n".join([*causes, f"Score the {unscored:,} lines left: {again} --resume"])
        )
    return SOME_FAILED if errors.keys() - {NO_TEXT.code} else 0


def _check_flags(arguments: argparse.Namespace) -> None:
    has_table_flags = any(getattr(arguments, flag) for flag in _TABLE_FLAGS)
    if arguments.job and (asks_questions(arguments) or has_table_flags or arguments.encoding):
        raise ConfigurationError("a --job has its questions and columns already; leave them out")
    if has_table_flags and not asks_questions(arguments):
        raise ConfigurationError("columns, --sheet and --orders go with a table's --questions")
    if arguments.job is None:
        if arguments.resume or arguments.stop:
            raise ConfigurationError("--resume and --stop need a --job")
        if not (arguments.inputs and arguments.model):
            raise ConfigurationError(
                "give the files to score and a --model, or a --job to return to"
            )
    elif arguments.inputs:
        raise ConfigurationError("a --job has its input already; leave out the files")
    elif not arguments.resume and (
        arguments.model or arguments.instance_type or arguments.instances
    ):
        raise ConfigurationError("--model, --instances and --instance-type need files, or --resume")


def _job_for(
    arguments: argparse.Namespace, jobs: TransformJobs, sources: Sequence[Source]
) -> TransformJob:
    job = _start(arguments, jobs, sources) if arguments.job is None else jobs.find(arguments.job)
    if arguments.stop:
        jobs.stop(job)
    if arguments.resume:
        job = jobs.resume(job, arguments.model, arguments.instance_type, arguments.instances)
    if job.name != arguments.job:
        say(f"Started {job.name} on {job.instance_count} x {job.instance_type}.")
        say(f"If you leave, return to it with `{_command(arguments, jobs, job)}`.")
    return job


def _start(
    arguments: argparse.Namespace, jobs: TransformJobs, sources: Sequence[Source]
) -> TransformJob:
    fleet = (arguments.instance_type, arguments.instances)
    say(f"Reading and uploading {len(sources):,} file(s).")
    if not asks_questions(arguments):
        requests = (line for source in sources for line in read_lines(source, arguments.encoding))
        return jobs.start(arguments.model, requests, *fleet)
    if len(sources) > 1:
        raise ConfigurationError(f"a job takes one table, and there are {len(sources):,} files")
    if arguments.out:
        extension_of(arguments.out)
    reading = table_options(arguments)
    asked = asked_about_rows(row_questions(arguments), arguments.orders)
    with table_lines(sources[0], reading, asked, arguments.out) as (lines, table):
        return jobs.start(arguments.model, lines, *fleet, table)


def _command(arguments: argparse.Namespace, jobs: TransformJobs, job: TransformJob) -> str:
    flags = {
        "job": job.name,
        "region": jobs.region,
        "profile": arguments.profile,
        "out": arguments.out,
    }
    given = (f"--{flag} {shlex.quote(value)}" for flag, value in flags.items() if value)
    return " ".join(["decisions batch", *given, *(["--overwrite"] if arguments.overwrite else [])])
