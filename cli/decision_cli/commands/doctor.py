"""Check before a deploy: credentials, bootstrap, quotas and releases. It changes nothing."""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from decision_cli.doctor.account import sign_in
from decision_cli.doctor.assembly import Stack, read_assembly, synthesize
from decision_cli.doctor.checkup import check
from decision_cli.doctor.findings import Finding, Status, command
from decision_cli.flags.endpoint import add_account
from decision_client.connections.aws import aws_session
from decision_lab.grouping import grouped
from decision_lab.text import printable

NOT_ALL_CHECKED = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "stacks", nargs="*", metavar="STACK", help="names or patterns (default: all)"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "-c",
        "--context",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="as for cdk deploy",
    )
    source.add_argument(
        "--assembly",
        type=Path,
        metavar="DIR",
        help="read this, such as cdk.out, and synthesize nothing",
    )
    add_account(parser)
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
    stacks = _stacks(arguments, region)
    environments = grouped(stacks, lambda s: (s.account or caller.id, s.region or caller.region))
    for (account, region), stacks in environments.items():
        place = f"aws://{account}/{region}: {', '.join(stack.id for stack in stacks)}"
        yield from ((place, finding) for finding in check(caller, account, region, stacks))


def _stacks(arguments: argparse.Namespace, region: str) -> list[Stack]:
    if arguments.assembly:
        return read_assembly(arguments.assembly, arguments.stacks)
    # Not into cdk.out, which a deploy or a reviewer may be using.
    with tempfile.TemporaryDirectory(prefix="decisions-doctor-") as folder:
        synthesize(Path(folder), arguments.context, arguments.profile, region)
        return read_assembly(Path(folder), arguments.stacks)
