"""Ask an endpoint one question, or send it a request from a file."""

import argparse
import json
import sys
import warnings
from pathlib import Path
from typing import Any

from decision_cli.commands.target import add_target, client_for
from decision_cli.common.files import read_json_object, read_text
from decision_cli.common.responses import describe_response
from decision_cli.common.terminal import printable_lines
from decision_cli.evaluation.inputs.table_cases import described_options
from decision_client import EndpointWarning, InvalidRequestError
from decision_client.questions import Choice, Question, Score, YesNo, request_body, request_options


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--state", metavar="TEXT", help="what the question is about")
    source.add_argument("--state-file", metavar="FILE", help="the same from a file, or - for stdin")
    source.add_argument(
        "--request", metavar="FILE", help="a whole JSON request in any format, or - for stdin"
    )
    parser.add_argument("--question", metavar="TEXT", help="yes or no, without --option or --level")
    menu = parser.add_mutually_exclusive_group()
    menu.add_argument(
        "--option", action="append", metavar="NAME[=TEXT]", help="one option of a choice; repeat it"
    )
    menu.add_argument(
        "--level", action="append", metavar="TEXT", help="one level of a score; lowest first"
    )
    parser.add_argument(
        "--image", action="append", type=Path, metavar="FILE", help="a PNG or JPEG; repeat it"
    )
    parser.add_argument("--orders", type=int, metavar="N", help="average over N option orders")
    parser.add_argument("--json", action="store_true", help="print the response, not bars")


def run(arguments: argparse.Namespace) -> int:
    body, options = _body(arguments), request_options(arguments.image or (), arguments.orders)
    if "images" in options and body.get("images"):
        raise InvalidRequestError("the request has images already; leave out --image")
    with client_for(arguments) as client, warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", EndpointWarning)
        response = client.invoke(body | options)
    for note in notes:
        print(f"warning: {printable_lines(str(note.message))}", file=sys.stderr)
    print(json.dumps(response, indent=2) if arguments.json else describe_response(response))
    return 0


def _body(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.request is not None:
        if arguments.question or arguments.option or arguments.level:
            raise InvalidRequestError(
                "a request holds its own questions; leave out --question, --option and --level"
            )
        return read_json_object(arguments.request)
    question, file = _question(arguments), arguments.state_file
    state = arguments.state if file is None else read_text(file).strip()
    return request_body(state, {"answer": question})


def _question(arguments: argparse.Namespace) -> Question[Any]:
    if not arguments.question:
        raise InvalidRequestError("give a --question to ask about the state")
    if arguments.level:
        return Score(arguments.question, arguments.level)
    if not arguments.option:
        return YesNo(arguments.question)
    return Choice(arguments.question, described_options(arguments.option))
