"""Serve a decision endpoint on this machine, with no AWS account."""

import argparse
import json
import os
import signal
import sys
from pathlib import Path

from decision_cli.serving.endpoint import calibration_setting, local_endpoint
from decision_cli.serving.host import KEY_VARIABLE, Host, tls_context
from decision_core.names import Env
from decision_lab.errors import BadInputError, LocalError
from decision_lab.local.models import DEFAULT_MODEL


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        help="a name from `decisions models`, or the path of a GGUF (default: %(default)s)",
    )
    parser.add_argument(
        "--accept-licence",
        metavar="LICENCE",
        help="the model's licence, where that forbids commercial use",
    )
    parser.add_argument(
        "--calibration", type=Path, metavar="FILE", help="serve a file from `decisions calibrate`"
    )
    parser.add_argument(
        "--fallback", metavar="MODEL", help="a second model, for what the first cannot answer"
    )
    parser.add_argument(
        "--fallback-when-unsure",
        action="store_true",
        help="ask the fallback too where an answer would need review",
    )
    parser.add_argument(
        "--fallback-calibration", type=Path, metavar="FILE", help="the fallback's own calibration"
    )
    parser.add_argument("--port", type=int, default=8080, help="0 picks a free one (default: 8080)")
    parser.add_argument("--verbose", action="store_true", help="print the runtime's whole log")
    others = parser.add_argument_group("serving other machines")
    others.add_argument(
        "--host",
        metavar="ADDRESS",
        help=f"listen here, such as 0.0.0.0, for callers that have the key in {KEY_VARIABLE}",
    )
    encryption = others.add_mutually_exclusive_group()
    encryption.add_argument(
        "--tls-cert", type=Path, metavar="FILE", help="serve HTTPS with this PEM certificate chain"
    )
    encryption.add_argument(
        "--no-tls", action="store_true", help="serve plain HTTP, to a proxy that adds TLS"
    )
    others.add_argument(
        "--tls-key", type=Path, metavar="FILE", help="the private key, unless --tls-cert holds it"
    )
    parser.epilog = "SEMIF_* and SM_LLAMA_CPP_* variables apply as they do on SageMaker."


def run(arguments: argparse.Namespace) -> int:
    def show(record: dict[str, object]) -> None:
        troubled = record.get("level") in ("warning", "error") and record["event"] != "failed"
        if arguments.verbose or troubled:
            print(json.dumps(record), file=sys.stderr, flush=True)

    host = _host(arguments)
    signal.signal(signal.SIGTERM, _stop)
    with local_endpoint(
        arguments.model,
        fallback=arguments.fallback,
        port=arguments.port,
        host=host,
        settings=_settings(arguments),
        accept_licence=arguments.accept_licence,
        on_record=show,
    ) as endpoint:
        usage = (
            "Open that address in a browser to try questions.\n"
            "Use it as `decisions invoke --url`, or as boto3's endpoint_url. Ctrl-C stops."
        )
        if host:
            usage = f"Callers need the key in {KEY_VARIABLE}, except at GET /ping. Ctrl-C stops."
        beside = f" with the fallback {arguments.fallback}" if arguments.fallback else ""
        print(f"Serving {arguments.model}{beside} at {endpoint.url}\n{usage}", flush=True)
        if endpoint.runtime.process.wait():
            endpoint.runtime.stop()
            raise LocalError(f"the runtime stopped: {endpoint.runtime.error}")
    return 0


def _stop(*_signal: object) -> None:
    # A second signal would cut the draining short. Unlike SIG_IGN, no child inherits a handler.
    signal.signal(signal.SIGTERM, lambda *_: None)
    sys.exit(0)


def _host(arguments: argparse.Namespace) -> Host | None:
    if arguments.tls_key and not arguments.tls_cert:
        raise BadInputError("--tls-key needs a --tls-cert")
    if arguments.host is None:
        if arguments.tls_cert or arguments.no_tls:
            raise BadInputError("--tls-cert and --no-tls need a --host")
        return None
    tls = tls_context(arguments.tls_cert, arguments.tls_key) if arguments.tls_cert else None
    host = Host(arguments.host, os.environ.get(KEY_VARIABLE, "").strip(), tls)
    if not (tls or arguments.no_tls or host.is_loopback):
        raise BadInputError(
            "the key and the requests would cross the network unencrypted. Give --tls-cert and "
            "--tls-key (see docs/own-server.md), or --no-tls behind a proxy that adds TLS"
        )
    return host


def _settings(arguments: argparse.Namespace) -> dict[str, str]:
    if not arguments.fallback and (
        arguments.fallback_when_unsure or arguments.fallback_calibration
    ):
        raise BadInputError("--fallback-when-unsure and --fallback-calibration need a --fallback")
    return {
        **calibration_setting("--calibration", Env.CALIBRATION, arguments.calibration),
        **calibration_setting(
            "--fallback-calibration", Env.FALLBACK_CALIBRATION, arguments.fallback_calibration
        ),
        **({Env.FALLBACK_WHEN_UNSURE: "true"} if arguments.fallback_when_unsure else {}),
    }
