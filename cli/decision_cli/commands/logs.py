"""Show or follow an endpoint's log, from all its instances. It changes nothing."""

import argparse
import math
import time

from decision_cli.flags import moment
from decision_cli.flags.endpoint import ENDPOINT_HELP, add_account
from decision_cli.operating import log
from decision_cli.operating.reader import Reader
from decision_cli.terminal import say
from decision_client import ConfigurationError
from decision_lab.captures.span import HOUR, Span


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("endpoint", nargs="?", metavar="NAME", help=ENDPOINT_HELP)
    add("--group", metavar="NAME", help="another log group, such as an HTTPS API's")
    parser.add_argument("--failures", action="store_true", help="show only errors and warnings")
    parser.add_argument(
        "--since",
        type=moment,
        metavar="TIME",
        help="such as 30m or 2026-03-01, in UTC (default: 1h)",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--until", type=moment, default=math.inf, metavar="TIME", help="default: now")
    add("-f", "--follow", action="store_true", help="keep showing new lines, until Ctrl-C")
    add_account(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each line")


def run(arguments: argparse.Namespace) -> int:
    end = min(arguments.until, time.time())
    span = Span(max(0, arguments.since or end - HOUR), arguments.until)
    if span.since >= end:
        raise ConfigurationError("--since must be in the past, and before --until")
    client = Reader(arguments.profile, arguments.region).client("logs")
    groups = [arguments.group] if arguments.endpoint is None else log.groups_of(arguments.endpoint)
    groups, shown = log.existing(client, groups, span.since), 0
    if arguments.follow:
        say(f"Following {' and '.join(groups)}. Ctrl-C stops it.")
        lines = log.follow(client, groups, span.since)
    else:
        lines = log.read(client, groups, span)
    for line in lines:
        if line.is_failure or not arguments.failures:
            print(line.as_json() if arguments.json else line.as_text(), flush=True)
            shown += 1
    if not shown:
        what = "failures" if arguments.failures else "lines"
        say(f"The log has no {what} {span}. --since goes further back.")
    return 0
