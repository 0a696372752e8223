"""Score an endpoint on your own labelled cases or graded candidates, and write a report."""

import argparse
from pathlib import Path

from decision_cli.flags import count
from decision_cli.flags.endpoint import add_target, client_for
from decision_cli.flags.evaluation import (
    add_cost_flags,
    add_hide_flag,
    add_limit_flags,
    add_promise_flag,
    hide_cases_of,
    hosting_of,
    limits_of,
)
from decision_cli.flags.tables import (
    add_case_flags,
    add_ranking_flags,
    questions_from,
    table_options,
)
from decision_cli.terminal import say
from decision_lab.evaluation.api import evaluate


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a run that is there is resumed")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    add("--orders", type=count, metavar="N", help="average over N option orders")
    add("--limit", type=count, metavar="N", help="only a fixed random sample of N cases or queries")
    add_promise_flag(parser)
    add_case_flags(parser)
    add_ranking_flags(parser, graded=True)
    add_hide_flag(parser)
    add_cost_flags(parser)
    add_limit_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    with client_for(arguments) as client:
        result = evaluate(
            arguments.files,
            questions_from(arguments),
            client=client,
            out=arguments.out,
            table=table_options(arguments),
            concurrency=arguments.concurrency,
            orders=arguments.orders,
            criterion=arguments.criterion,
            limit=arguments.limit,
            promise=arguments.promise,
            hide_cases=hide_cases_of(arguments),
            hosting=hosting_of(arguments),
            limits=limits_of(arguments),
        )
    print(result)
    for missed in result.missed_limits:
        say(f"decisions evaluate: {missed}")
    return 1 if result.missed_limits else 0
