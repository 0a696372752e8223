"""The flags that name a CDK app and its stacks."""

import argparse
import tempfile
from pathlib import Path

from decision_cli.app.assembly import Stack, read_assembly, synthesize
from decision_cli.flags.endpoint import add_account

#: The exit status when nothing is known to be wrong.
NOT_ALL_CHECKED = 3


def add_app(parser: argparse.ArgumentParser) -> None:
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


def stacks_of(arguments: argparse.Namespace, region: str | None) -> list[Stack]:
    """Every stack of the app."""
    if arguments.assembly:
        return read_assembly(arguments.assembly)
    # Not into cdk.out, which a deploy or a reviewer may be using.
    with tempfile.TemporaryDirectory(prefix="decisions-") as folder:
        synthesize(Path(folder), arguments.context, arguments.profile, region)
        return read_assembly(Path(folder))
