"""What the examples share: their flags, and a local endpoint when none is named."""

import argparse
import sys
from collections.abc import Callable
from contextlib import ExitStack

from decision_cli.scripting import DEFAULT_MODEL, add_target, client_for, local_endpoint
from decision_client import DecisionClient, DecisionError


def run(
    example: Callable[[DecisionClient, float], None], description: str | None, threshold: float
) -> None:
    parser = argparse.ArgumentParser(description=description)
    add_target(parser, required=False)
    parser.add_argument(
        "--model", help=f"run this model here, without --url or --endpoint ({DEFAULT_MODEL})"
    )
    parser.add_argument(
        "--threshold",
        type=float,
        default=threshold,
        help="a person decides below this probability, and whatever a calibrated endpoint "
        "flags for review (default: %(default)s)",
    )
    arguments = parser.parse_args()
    named = arguments.url is not None or arguments.endpoint is not None
    if named and arguments.model:
        parser.error("an endpoint has its own model; leave out --model")
    if not 0 <= arguments.threshold <= 1:
        parser.error("--threshold must be from 0 to 1")
    try:
        with ExitStack() as stack:
            if not named:
                local = local_endpoint(arguments.model or DEFAULT_MODEL)
                arguments.url = stack.enter_context(local).url
            example(stack.enter_context(client_for(arguments)), arguments.threshold)
    except DecisionError as error:
        sys.exit(f"error: {error}")
