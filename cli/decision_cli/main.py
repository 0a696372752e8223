"""The `decisions` command."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from decision_cli.terminal import say, showing_progress
from decision_client import (
    DecisionError,
    EndpointError,
    EndpointWarning,
    InvalidRequestError,
    __version__,
)
from decision_lab.errors import BatchError
from decision_lab.text import printable_lines

#: The modules of `decision_cli.commands`, in the order of the help.
_COMMANDS = (
    "local invoke predict evaluate report compare calibrate train captures batch publish release "
    "doctor plan status logs models proxy"
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="decisions", description="Work with decision endpoints.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in _COMMANDS.split():
        module = import_module(f"decision_cli.commands.{name}")
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """The status is 2 if the user must change something, and 1 if the endpoint failed."""
    arguments = build_parser().parse_args(argv)
    command = import_module(f"decision_cli.commands.{arguments.command}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with showing_progress(), warnings.catch_warnings(action="always", category=EndpointWarning):
            warnings.showwarning = _show_warning
            status = int(command.run(arguments))
        sys.stdout.flush()
    except DecisionError as error:
        print(f"decisions {arguments.command}: {printable_lines(str(error))}", file=sys.stderr)
        failed = isinstance(error, EndpointError | BatchError)
        return 1 if failed and not isinstance(error, InvalidRequestError) else 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # `| head` has left. Without this, Python complains again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status


def _show_warning(message: Warning | str, *_place: object, **_more: object) -> None:
    say(f"warning: {message}")
