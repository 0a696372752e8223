"""Score JSON Lines in bulk on SageMaker Batch Transform, with no endpoint running."""

import argparse
import json
import shlex
from collections.abc import Iterator

from decision_cli.batch.destination import check_destination, write_results
from decision_cli.batch.jobs import Job, Jobs
from decision_cli.batch.results import NOT_SCORED, Tally, rows_by_part
from decision_cli.batch.sources import find_sources
from decision_cli.batch.watching import explain, wait_for
from decision_cli.commands.target import add_account
from decision_cli.common.terminal import printable, say
from decision_cli.errors import BatchError
from decision_client import ConfigurationError, DecisionError
from decision_client.connections.aws import aws_session, service_client

SOME_LINES_FAILED = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="a file or folder, here or at s3://; - for stdin"
    )
    parser.add_argument("--model", metavar="NAME", help="a DecisionBatch's ModelName output")
    parser.add_argument("--out", metavar="FILE", help="here or at s3:// (default: JOB.jsonl)")
    parser.add_argument("--instances", type=int, metavar="N", help="default: 1")
    parser.add_argument("--instance-type", metavar="TYPE", help="default: the DecisionBatch's")
    parser.add_argument("--no-wait", action="store_true", help="print the job's name and leave")
    add_account(parser)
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
    session = aws_session(arguments.profile)
    jobs = Jobs(session, arguments.region)
    job = _job_for(arguments, jobs)
    if arguments.no_wait:
        print(job.name)
        return 0
    out = arguments.out or f"{job.workspace.folder.name}.jsonl"
    again = _command(arguments, jobs, job)
    try:
        job = wait_for(jobs, job)
        tally = _collect(job, out, jobs)
    except (KeyboardInterrupt, DecisionError):
        say(f"The job is not affected. Return to it with `{again}`; add --stop to end it.")
        raise
    _summarize(tally, out)
    if unscored := tally.errors[NOT_SCORED]:
        causes = explain(job, service_client(session, "logs", jobs.region))
        raise BatchError(
            "\n".join([*causes, f"Score the {unscored:,} lines left: {again} --resume"])
        )
    return SOME_LINES_FAILED if tally.errors else 0


def _check_flags(arguments: argparse.Namespace) -> None:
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


def _job_for(arguments: argparse.Namespace, jobs: Jobs) -> Job:
    sources = find_sources(arguments.inputs, jobs.s3)
    if arguments.out:
        check_destination(arguments.out, sources)
    if arguments.job is None:
        say(f"Reading and uploading {len(sources):,} file(s).")
        job = jobs.start(arguments.model, sources, arguments.instance_type, arguments.instances)
    else:
        job = jobs.find(arguments.job)
    if arguments.stop:
        jobs.stop(job)
    if arguments.resume:
        job = jobs.resume(job, arguments.model, arguments.instance_type, arguments.instances)
    if job.name != arguments.job:
        say(f"Started {job.name} on {job.instance_count} x {job.instance_type}.")
        say(f"If you leave, return to it with `{_command(arguments, jobs, job)}`.")
    return job


def _collect(job: Job, out: str, jobs: Jobs) -> Tally:
    tally = Tally()

    def lines() -> Iterator[str]:
        for _, rows in rows_by_part(job.workspace):
            for row in rows:
                tally.count(row)
                yield json.dumps(row) + "\n"

    write_results(out, lines(), jobs.s3)
    return tally


def _summarize(tally: Tally, out: str) -> None:
    errors = tally.errors.total()
    counts = f"{tally.results + errors:,} lines: {tally.results:,} results and {errors:,} errors"
    print(printable(f"{counts}, in {out}"))
    for code, count in tally.errors.most_common():
        row = tally.examples[code]
        print(
            printable(f"  {count:,} {code}, first at {row['file']}:{row['line']}: {row['error']}")
        )


def _command(arguments: argparse.Namespace, jobs: Jobs, job: Job) -> str:
    flags = {
        "job": job.name,
        "region": jobs.region,
        "profile": arguments.profile,
        "out": arguments.out,
    }
    given = (f"--{flag} {shlex.quote(value)}" for flag, value in flags.items() if value)
    return " ".join(["decisions batch", *given])
