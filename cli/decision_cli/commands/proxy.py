"""Serve a deployed endpoint on loopback, for any tool that takes a base URL."""

import argparse
import signal
import sys
import time
from contextlib import closing

from decision_cli.flags.endpoint import ENDPOINT_HELP, add_connection_settings, connection_settings
from decision_cli.terminal import say
from decision_client.connections import ConnectionOptions
from decision_client.connections.sagemaker import SageMakerConnection
from decision_lab.installed import require


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--endpoint", required=True, metavar="NAME", help=ENDPOINT_HELP)
    add_connection_settings(parser)
    parser.add_argument("--port", type=int, default=8080, help="0 picks a free one (default: 8080)")
    parser.epilog = "While it runs, any program on this machine can call the endpoint as you."


def run(arguments: argparse.Namespace) -> int:
    require("the proxy", "proxy", "aiohttp")
    from decision_cli.serving.background import listen, serving
    from decision_cli.serving.proxy import Proxy

    settings = connection_settings(arguments)
    connection = SageMakerConnection(arguments.endpoint, ConnectionOptions(**settings))
    names = {name: value for name, value in settings.items() if isinstance(value, str)}
    proxy = Proxy(connection, lambda error: say(f"{error.status} {error}"), names)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        closing(connection),
        listen(arguments.port) as listener,
        serving(proxy.application(), listener) as url,
    ):
        print(f"Serving {connection.description} at {url}", flush=True)
        print("Open that address in a browser to try questions.")
        print(f"OpenAI clients take {url}/v1, and any key. Ctrl-C stops.", flush=True)
        while True:
            time.sleep(3600)
