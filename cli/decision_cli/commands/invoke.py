"""Ask an endpoint about one state, or send it a request from a file."""

import argparse
import json
from pathlib import Path
from typing import Any

from decision_cli.flags.endpoint import add_target, client_for
from decision_cli.flags.tables import (
    add_encoding_flag,
    add_question_flags,
    asks_questions,
    described_options,
    has_options,
)
from decision_cli.responses import describe_response
from decision_client import InvalidRequestError, load_questions
from decision_client.questions import Choice, Question, Score, YesNo, request_body, request_options
from decision_lab.files.io import read_json_object, read_text


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--state", metavar="TEXT", help="what the question is about")
    source.add_argument("--state-file", metavar="FILE", help="the same from a file, or - for stdin")
    source.add_argument(
        "--request", metavar="FILE", help="a whole JSON request in any format, or - for stdin"
    )
    add_encoding_flag(parser)
    add_question_flags(parser)
    parser.add_argument(
        "--image", action="append", type=Path, metavar="FILE", help="a PNG or JPEG; repeat it"
    )
    parser.add_argument("--orders", type=int, metavar="N", help="average over N option orders")
    parser.add_argument("--json", action="store_true", help="print the response, not bars")


def run(arguments: argparse.Namespace) -> int:
    body, options = _body(arguments), request_options(arguments.image or (), arguments.orders)
    if "images" in options and body.get("images"):
        raise InvalidRequestError("the request has images already; leave out --image")
    with client_for(arguments) as client:
        response = client.invoke(body | options)
    print(json.dumps(response, indent=2) if arguments.json else describe_response(body, response))
    return 0


def _body(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.request is not None:
        if arguments.question or arguments.questions or has_options(arguments):
            raise InvalidRequestError(
                "a request holds its own questions; "
                "leave out --question, --questions, --option, --level and --yes-no"
            )
        return read_json_object(arguments.request, arguments.encoding)
    questions, file = _questions(arguments), arguments.state_file
    state = arguments.state if file is None else read_text(file, arguments.encoding).strip()
    return request_body(state, questions)


def _questions(arguments: argparse.Namespace) -> dict[str, Question[Any]]:
    if asks_questions(arguments) and arguments.questions:
        return dict(load_questions(arguments.questions))
    if not arguments.question:
        raise InvalidRequestError(
            "give a --question, or a --questions file, to ask about the state"
        )
    if arguments.level:
        return {"answer": Score(arguments.question, arguments.level)}
    if not arguments.option:
        return {"answer": YesNo(arguments.question)}
    return {"answer": Choice(arguments.question, described_options(arguments.option))}
