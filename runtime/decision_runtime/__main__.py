"""`python -m decision_runtime serve`, the container's entry point."""

import argparse
import asyncio
import os
import sys

from decision_core.errors import StartupError
from decision_runtime.engine.command import check_engine
from decision_runtime.logs import log
from decision_runtime.serve import serve
from decision_runtime.settings import read_settings


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m decision_runtime")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", help="answer decisions; settings come from SEMIF_* variables")
    commands.add_parser("check", help="fail unless the llama-server on PATH accepts our flags")
    command = parser.parse_args().command
    try:
        settings = read_settings(os.environ)
        if command == "check":
            log("engine_accepted", version=check_engine(settings.model))
        else:
            asyncio.run(serve(settings))
    except StartupError as error:
        log("failed", level="error", error=str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
