"""Serve a deployed endpoint on loopback, for any tool that takes a base URL."""

import argparse
import signal
import sys
import time
from contextlib import closing

from decision_cli.bars import printable
from decision_cli.commands.target import (
    ENDPOINT_HELP,
    add_connection_settings,
    connection_settings,
)
from decision_cli.installed import require
from decision_client.connections.sagemaker import SageMakerConnection
from decision_client.errors import EndpointError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--endpoint", required=True, metavar="NAME", help=ENDPOINT_HELP)
    add_connection_settings(parser)
    parser.add_argument("--port", type=int, default=8080, help="0 picks a free one (default: 8080)")
    parser.epilog = "While it runs, any program on this machine can call the endpoint as you."


def run(arguments: argparse.Namespace) -> int:
    require("the proxy", "install this package with its [proxy] extra", "aiohttp")
    from decision_cli.local.background import listen, serving
    from decision_cli.proxy import Proxy

    def report(error: EndpointError) -> None:
        print(printable(f"{error.status} {error}"), file=sys.stderr, flush=True)

    connection = SageMakerConnection(arguments.endpoint, **connection_settings(arguments))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        closing(connection),
        listen(arguments.port) as listener,
        serving(Proxy(connection, report).application(), listener) as url,
    ):
        print(f"Serving {connection.description} at {url}", flush=True)
        print(f"OpenAI clients take {url}/v1, and any key. Ctrl-C stops.", flush=True)
        while True:
            time.sleep(3600)
