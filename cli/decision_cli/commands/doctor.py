"""Check before a deploy: credentials, bootstrap, quotas and releases. It changes nothing."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from decision_cli.app.account import command
from decision_cli.app.assembly import matching
from decision_cli.doctor.checkup import check, sign_in
from decision_cli.doctor.findings import Finding, Status
from decision_cli.flags.app import NOT_ALL_CHECKED, add_app, stacks_of
from decision_client.connections.aws import aws_session
from decision_lab.grouping import grouped
from decision_lab.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_app(parser)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.epilog = (
        "Exit status: 0 if all is well, 1 if there is something to fix, "
        "3 if nothing is known to be wrong but not all could be checked, 2 for a wrong flag or app."
    )


def run(arguments: argparse.Namespace) -> int:
    found: list[tuple[str, Finding]] = []
    for place, finding in _findings(arguments):
        if not arguments.json:
            if place and place != found[-1][0]:
                print(f"\n{printable(place)}")
            print(printable(f"[{finding.status}] {finding.subject}: {finding.detail}"), flush=True)
            if finding.command:
                print(f"    {printable(finding.command)}")
        found.append((place, finding))
    counts = Counter(finding.status for _, finding in found)
    if arguments.json:
        print(
            json.dumps([{"where": place, **asdict(finding)} for place, finding in found], indent=2)
        )
    else:
        ok, fix, unknown = (counts[status] for status in Status)
        print(f"\n{ok} ok, {fix} to fix, {unknown} not checked.")
    return 1 if counts[Status.FIX] else NOT_ALL_CHECKED if counts[Status.UNKNOWN] else 0


def _findings(arguments: argparse.Namespace) -> Iterator[tuple[str, Finding]]:
    session = aws_session(arguments.profile)
    if not (region := arguments.region or session.region_name):
        fix = command(["aws", "configure", "set", "region", "us-east-1"], arguments.profile)
        yield "", Finding(Status.FIX, "Region", "none is set; give --region, or set yours", fix)
        return
    finding, caller = sign_in(session, region, arguments.profile)
    yield "", finding
    if caller is None:
        return
    stacks = matching(stacks_of(arguments, region), arguments.stacks)
    environments = grouped(stacks, lambda s: (s.account or caller.id, s.region or caller.region))
    for (account, region), stacks in environments.items():
        place = f"aws://{account}/{region}: {', '.join(stack.id for stack in stacks)}"
        yield from ((place, finding) for finding in check(caller, stacks))
