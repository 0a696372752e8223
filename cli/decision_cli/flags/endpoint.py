"""The flags that say which endpoint a command talks to."""

import argparse
import os
import uuid
from typing import Any
from urllib.parse import urlsplit

from decision_client import ConfigurationError, DecisionClient
from decision_client.connections import TIMEOUT_SECONDS, WAIT_SECONDS
from decision_client.connections.aws import aws_session
from decision_lab.asking.runner import OWN_REQUEST

ENDPOINT_HELP = "the name of a deployed SageMaker endpoint"
#: Not a flag, which other users of the machine and the shell's history would see.
KEY_VARIABLE = "DECISIONS_KEY"


def add_target(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    where = parser.add_mutually_exclusive_group(required=required)
    where.add_argument(
        "--url",
        help="a server such as `decisions local`: http://127.0.0.1:8080. "
        f"{KEY_VARIABLE}, if it is set, is sent as a bearer token",
    )
    where.add_argument("--endpoint", metavar="NAME", help=ENDPOINT_HELP)
    add_connection_settings(parser)


def add_account(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--region", help="the AWS region (default: the one that cdk deploy uses)")
    parser.add_argument("--profile", help="the AWS profile to sign with")


def add_connection_settings(parser: argparse.ArgumentParser) -> None:
    add_account(parser)
    parser.add_argument(
        "--timeout",
        type=float,
        default=TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="how long to wait for one answer (default: %(default).0f)",
    )
    idle = parser.add_argument_group("endpoints that scale to zero")
    idle.add_argument(
        "--wait",
        type=float,
        default=WAIT_SECONDS,
        metavar="SECONDS",
        help="how long to wait for an instance to start (default: %(default).0f)",
    )
    idle.add_argument(
        "--inference-component",
        metavar="NAME",
        help="default: the endpoint's name, if SageMaker asks for a component",
    )
    idle.add_argument(
        "--asynchronous",
        action="store_true",
        help="queue requests, without trying a real-time call first",
    )
    idle.add_argument(
        "--async-input",
        metavar="S3_URI",
        help="the stack's AsyncInput output, for requests over 128,000 bytes",
    )


def connection_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "region": arguments.region,
        "profile": arguments.profile,
        "timeout_seconds": arguments.timeout,
        "wait_seconds": arguments.wait,
        "inference_component": arguments.inference_component,
        "asynchronous": arguments.asynchronous,
        "async_input": arguments.async_input,
    }


def client_for(arguments: argparse.Namespace) -> DecisionClient:
    return _client(arguments, connection_settings(arguments))


def own_client(arguments: argparse.Namespace) -> DecisionClient:
    """Its requests are marked in an endpoint's captures, so that they are not taken for traffic."""

    def mark(params: dict[str, Any], **_: object) -> None:
        params["InferenceId"] = f"{OWN_REQUEST}{uuid.uuid4()}"

    if not arguments.endpoint:
        return client_for(arguments)
    session = aws_session(arguments.profile)
    session.events.register("provide-client-params.sagemaker-runtime.InvokeEndpoint", mark)
    return _client(
        arguments, connection_settings(arguments) | {"profile": None, "session": session}
    )


def _client(arguments: argparse.Namespace, settings: dict[str, Any]) -> DecisionClient:
    key = (arguments.url and os.environ.get(KEY_VARIABLE, "").strip()) or None
    try:
        return DecisionClient(arguments.endpoint, url=arguments.url, api_key=key, **settings)
    except ConfigurationError as error:
        raise ConfigurationError(str(error).replace("api_key", KEY_VARIABLE)) from error


def aimed_at(arguments: argparse.Namespace, place: str) -> argparse.Namespace:
    """For a command's second target, which is given as a name or a URL."""
    url, endpoint = (place, None) if "://" in place else (None, place)
    # The account may be named for the sake of the first, and a URL would refuse it.
    account = {"region": None, "profile": None} if url else {}
    return argparse.Namespace(**vars(arguments) | account | {"url": url, "endpoint": endpoint})


def target_name(arguments: argparse.Namespace) -> str:
    """The endpoint's name, or its URL without any secrets."""
    if arguments.endpoint:
        return str(arguments.endpoint)
    parts = urlsplit(arguments.url.strip())
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")
