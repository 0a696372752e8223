"""The flags that say which endpoint a command talks to."""

import argparse
import os
from pathlib import Path
from typing import Any

from decision_cli.serving.host import KEY_VARIABLE
from decision_cli.serving.model_client import model_client
from decision_client import ConfigurationError, DecisionClient
from decision_client.connections import TIMEOUT_SECONDS, WAIT_SECONDS

ENDPOINT_HELP = "the name of a deployed SageMaker endpoint"


def add_target(
    parser: argparse.ArgumentParser, *, required: bool = True, model: bool = True
) -> None:
    """`model` adds --model and --calibration."""
    where = parser.add_mutually_exclusive_group(required=required)
    where.add_argument(
        "--url",
        help="a server such as `decisions local`: http://127.0.0.1:8080. "
        f"{KEY_VARIABLE}, if it is set, is sent as a bearer token",
    )
    where.add_argument("--endpoint", metavar="NAME", help=ENDPOINT_HELP)
    if model:
        # Under names of their own, which `client_for` cannot mistake for a script's flags.
        where.add_argument(
            "--model",
            dest="local_model",
            metavar="MODEL",
            help="run this here, with no endpoint: a GGUF's path or a name from `decisions models`",
        )
        parser.add_argument(
            "--calibration",
            dest="local_calibration",
            type=Path,
            metavar="FILE",
            help="a file from `decisions calibrate`, for --model",
        )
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
    parser.add_argument(
        "--ca-bundle",
        metavar="FILE",
        help="your own server's certificate or authority, to trust in place of the public ones",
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
        help="the component to call (default: the endpoint's name, if SageMaker asks for one)",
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
        "ca_bundle": arguments.ca_bundle,
    }


def client_for(arguments: argparse.Namespace, target: str | None = None) -> DecisionClient:
    """A client for the flags of `add_target`, or for `target`: another endpoint's name or URL."""
    settings = connection_settings(arguments)
    if target is None:
        calibration = getattr(arguments, "local_calibration", None)
        if (model := getattr(arguments, "local_model", None)) is not None:
            _refuse_remote_settings(settings)
            return model_client(model, calibration, arguments.timeout)
        if calibration:
            raise ConfigurationError("--calibration goes with --model; an endpoint has its own")
        return _client(arguments.endpoint, arguments.url, settings)
    if "://" in target:
        # The account may be named for the command's other work, and a URL would refuse it.
        return _client(None, target, settings | {"region": None, "profile": None})
    return _client(target, None, settings)


def _refuse_remote_settings(settings: dict[str, Any]) -> None:
    given = [name for name, value in settings.items() if value and not name.endswith("_seconds")]
    if flags := ", ".join(f"--{name.replace('_', '-')}" for name in given):
        raise ConfigurationError(f"--model runs on this machine; leave out {flags}")


def _client(endpoint: str | None, url: str | None, settings: dict[str, Any]) -> DecisionClient:
    key = (url and os.environ.get(KEY_VARIABLE, "").strip()) or None
    try:
        return DecisionClient(endpoint, url=url, api_key=key, **settings)
    except ConfigurationError as error:
        raise ConfigurationError(str(error).replace("api_key", KEY_VARIABLE)) from error
