"""Say what a deploy would do to data, callers, quality, rights and cost. It changes nothing."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from decision_cli.app.account import Account
from decision_cli.app.assembly import matching, read_assembly
from decision_cli.flags.app import NOT_ALL_CHECKED, add_app, stacks_of
from decision_cli.plan.findings import Finding, Level
from decision_cli.plan.planning import against_account, against_assembly
from decision_cli.plan.report import ACCEPTABLE, as_markdown, as_text, in_order
from decision_client import ConfigurationError, EndpointError
from decision_client.connections.aws import aws_session

_WITHOUT_ACCOUNT = "or compare with an earlier `cdk synth` by --against DIR"


def configure(parser: argparse.ArgumentParser) -> None:
    add_app(parser)
    parser.add_argument(
        "--against",
        type=Path,
        metavar="DIR",
        help="compare with this assembly, which needs no account (default: what is deployed)",
    )
    parser.add_argument(
        "--accept",
        action="append",
        default=[],
        choices=list(map(str, ACCEPTABLE)),
        help="still show the findings on this topic, but let them pass; may be repeated",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--markdown", action="store_true", help="print it for a pull request")
    output.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.epilog = (
        "Exit status: 0 if there is no reason to stop, 1 if data is lost, callers break or quality "
        "falls, 3 if none of that is known but not all could be checked, 2 for a wrong flag or app."
    )


def run(arguments: argparse.Namespace) -> int:
    findings = in_order(
        [
            replace(each, level=Level.ACCEPTED)
            if each.topic in arguments.accept and each.level is not Level.NOTE
            else each
            for each in _findings(arguments)
        ]
    )
    if arguments.json:
        print(json.dumps(list(map(asdict, findings)), indent=2))
    else:
        print((as_markdown if arguments.markdown else as_text)(findings))
    levels = {each.level for each in findings}
    return 1 if Level.STOP in levels else NOT_ALL_CHECKED if Level.UNKNOWN in levels else 0


def _findings(arguments: argparse.Namespace) -> Iterator[Finding]:
    if arguments.against:
        earlier, stacks = read_assembly(arguments.against), stacks_of(arguments, arguments.region)
        return against_assembly(earlier, stacks, arguments.stacks)
    session = aws_session(arguments.profile)
    if not (region := arguments.region or session.region_name):
        raise ConfigurationError(f"no region is set; give --region, {_WITHOUT_ACCOUNT}")
    try:
        caller = Account.sign_in(session, region, arguments.profile)
    except EndpointError as error:  # whose status, 1, would read as a verdict on the change
        raise ConfigurationError(f"{error}; {_WITHOUT_ACCOUNT}") from error
    return against_account(caller, matching(stacks_of(arguments, region), arguments.stacks))
