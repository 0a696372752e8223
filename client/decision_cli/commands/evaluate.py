"""Score an endpoint on your own labelled cases, and write a report."""

import argparse
from pathlib import Path
from urllib.parse import urlsplit

from decision_cli.commands.target import add_target, client_for
from decision_cli.common.terminal import say
from decision_cli.evaluation.flags import add_cost_flags, count, hosting_for, share
from decision_cli.evaluation.hosting import deployed_instances
from decision_cli.evaluation.inputs import Reading, read_cases, sample
from decision_cli.evaluation.inputs.columns import Columns
from decision_cli.evaluation.inputs.labels import listed
from decision_cli.evaluation.inputs.table_cases import TableQuestion
from decision_cli.evaluation.results import missed_limits, publish
from decision_cli.evaluation.runner import Runner
from decision_client import ConfigurationError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="JSON Lines, CSV, TSV or xlsx")
    add_target(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a run that is there is resumed")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    add("--orders", type=count, metavar="N", help="average over N option orders")
    add("--limit", type=count, metavar="N", help="only a fixed random sample of N cases")
    add("--skip-unlabelled", action="store_true", help="leave out cases that have no label")
    add(
        "--jevbench-as",
        choices=("semif", "system-one"),
        default="semif",
        help="the format in which JevBench's tasks are sent (default: semif)",
    )
    table = parser.add_argument_group("tables")
    add = table.add_argument
    add("--question", metavar="TEXT", help="what to ask about each text")
    add("--text-column", default="text", metavar="NAME", help="default: text")
    add("--label-column", default="label", metavar="NAME", help="default: label")
    add("--sheet", metavar="NAME", help="if several sheets have those columns")
    add = table.add_mutually_exclusive_group().add_argument
    add(
        "--option",
        action="append",
        metavar="NAME[=TEXT]",
        help="one option; repeat it (default: the labels found, in alphabetical order)",
    )
    add("--level", action="append", metavar="TEXT", help="one level of a score; lowest first")
    add("--yes-no", action="store_true", help="ask it as a yes-or-no question")
    add_cost_flags(parser)
    add = parser.add_argument_group("limits, for pipelines").add_argument
    add("--min-accuracy", type=share, metavar="SHARE", help="exit with status 1 below this")
    add("--max-ece", type=share, metavar="ECE", help="exit with status 1 above this")


def run(arguments: argparse.Namespace) -> int:
    with client_for(arguments) as client:
        cases, unlabelled = read_cases(arguments.files, _reading(arguments))
        if arguments.question and not (arguments.option or arguments.level or arguments.yes_no):
            say(f"Options, in this order: {listed(cases[0].labels[0].options)}")
        runner = Runner(
            client=client,
            target=arguments.endpoint or _without_secrets(arguments.url),
            folder=arguments.out,
            concurrency=arguments.concurrency,
            orders=arguments.orders,
        )
        try:
            predictions = runner.run(sample(cases, arguments.limit) if arguments.limit else cases)
        except KeyboardInterrupt:
            say("Stopped. The same command resumes the run.")
            raise
    known = {}
    if arguments.endpoint and not (arguments.instance_type and arguments.instances):
        known = deployed_instances(arguments.endpoint, arguments.region, arguments.profile)
    facts = {
        "concurrency": arguments.concurrency,
        "unlabelled": unlabelled,
        "hosting": hosting_for(arguments, known),
    }
    metrics = publish(arguments.out, predictions, facts)
    missed = missed_limits(metrics, arguments.min_accuracy, arguments.max_ece)
    for limit in missed:
        say(f"decisions evaluate: {limit}")
    return 1 if missed else 0


def _reading(arguments: argparse.Namespace) -> Reading:
    question = None
    if arguments.question:
        question = TableQuestion(
            text=arguments.question,
            options=arguments.option or (),
            levels=arguments.level or (),
            yes_no=arguments.yes_no,
        )
    elif arguments.option or arguments.level or arguments.yes_no:
        raise ConfigurationError("--option, --level and --yes-no go with a table's --question")
    return Reading(
        columns=Columns(text=arguments.text_column, label=arguments.label_column),
        question=question,
        sheet=arguments.sheet,
        jevbench_as_semif=arguments.jevbench_as == "semif",
        skip_unlabelled=arguments.skip_unlabelled,
    )


def _without_secrets(url: str) -> str:
    parts = urlsplit(url.strip())
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")
