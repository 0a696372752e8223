"""Score an endpoint on your own labelled cases, and write a report."""

import argparse
from pathlib import Path

from decision_cli.flags.endpoint import add_target, own_client, target_name
from decision_cli.flags.evaluation import count, hides_cases, hosting_for
from decision_cli.flags.tables import add_case_flags
from decision_cli.terminal import say
from decision_lab.cases.reading import read_cases, sample
from decision_lab.evaluation.hosting import deployed_instances
from decision_lab.evaluation.limits import check_limits
from decision_lab.evaluation.report.promises import (
    add_promise_flag,
    promises_for_run,
    read_promises,
)
from decision_lab.evaluation.results import add_result_flags, check_folder, conclude
from decision_lab.evaluation.runner import Runner


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a run that is there is resumed")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    add("--orders", type=count, metavar="N", help="average over N option orders")
    add("--limit", type=count, metavar="N", help="only a fixed random sample of N cases")
    add_promise_flag(parser)
    add_case_flags(parser)
    add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    with own_client(arguments) as client:
        found = read_cases(arguments)
        cases = sample(found.cases, arguments.limit) if arguments.limit else found.cases
        check_limits(arguments, (label for case in cases for label in case.labels))
        promises = read_promises(arguments.promise) if arguments.promise else []
        earlier, known = check_folder(arguments.out), {}
        hides_cases(arguments, arguments.out)  # now, since the run may be interrupted
        if arguments.endpoint and not (arguments.instance_type and arguments.instances):
            known = deployed_instances(arguments.endpoint, arguments.region, arguments.profile)
        runner = Runner(
            client=client,
            target=target_name(arguments),
            folder=arguments.out,
            concurrency=arguments.concurrency,
            orders=arguments.orders,
            instance_types=" and ".join(sorted(known)) or arguments.instance_type,
        )
        try:
            predictions = runner.run(cases)
        except KeyboardInterrupt:
            say("Stopped. The same command resumes the run.")
            raise
    facts = {
        "concurrency": arguments.concurrency,
        "unlabelled": found.unlabelled,
        "hosting": hosting_for(arguments, known, earlier.get("hosting")),
        **({"notes": found.notes} if found.notes else {}),
        **promises_for_run(predictions, promises, earlier),
    }
    return conclude(arguments, predictions, facts)
