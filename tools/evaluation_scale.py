"""Measures the time and memory of the evaluation commands on 10,000 and 100,000 rows.

python -m tools.evaluation_scale

A stand-in answers in place of the HTTP call, so that the figures are those of our own code.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from decision_cli import main as cli
from decision_client import Reply
from decision_client.connections.url import UrlConnection
from decision_lab.text import aligned

URL = "http://127.0.0.1:8080"  # never called
SIZES = (10_000, 100_000)
TEAMS = ("account", "billing", "returns", "shipping")
SCORING = {"model_sha256": "0", "prompt_version": "v", "instruction_sha256": None, "orders": 1}


def answer(_connection: UrlConnection, body: bytes, _content_type: str) -> Reply:
    state = json.loads(body)["state"]
    chance = random.Random(state)
    weights = {team: (chance.random() + 0.5 * state.startswith(team)) ** 12 for team in TEAMS}
    probabilities = {team: weight / sum(weights.values()) for team, weight in weights.items()}
    decision = {"probabilities": probabilities, "question_hash": "0"}
    reply = {"answers": {"decision": decision}, "scoring": SCORING}
    return Reply(json.dumps(reply).encode())


def cost_of(arguments: list[str], folder: str) -> tuple[float, float]:
    """CPU seconds, which other work on the machine barely moves, and peak megabytes."""
    command = [sys.executable, __file__, *arguments]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"decisions {arguments[0]} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, megabytes


def measure(rows: int) -> dict[str, tuple[float, float]]:
    commands = {
        "evaluate": ["cases.csv", "--url", URL, "--out", "run", "--question", "Which team?"],
        "report": ["run"],
        "compare": ["run", "run", "--out", "comparison"],
        "calibrate": ["run", "--target-accuracy", "0.9"],
    }
    with tempfile.TemporaryDirectory() as folder, Path(folder, "cases.csv").open("w") as file:
        file.write("text,label\n")
        for number in range(rows):
            team = TEAMS[number % len(TEAMS)]
            file.write(f"{team} ticket {number} {'and some more words ' * 10},{team}\n")
        file.flush()
        return {name: cost_of([name, *rest], folder) for name, rest in commands.items()}


def main() -> None:
    if arguments := sys.argv[1:]:
        with patch.object(UrlConnection, "send", answer):
            sys.exit(cli.main(arguments))
    runs = [measure(rows) for rows in SIZES]
    table = [["", *(f"{rows:,} rows" for rows in SIZES), "Time", "Memory"]]
    for name in runs[0]:
        costs = [run[name] for run in runs]
        growth = (f"{large / small:.1f}x" for small, large in zip(*costs, strict=True))
        table.append([name, *(f"{seconds:.1f} s, {mb:.0f} MB" for seconds, mb in costs), *growth])
    print(aligned(table))


if __name__ == "__main__":
    main()
