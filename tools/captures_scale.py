"""Measures the time and memory of `decisions captures` on 10,000 and 100,000 requests.

python -m tools.captures_scale

Every request has a shadow's copy, so there are twice as many records. They are in a local folder.
"""

import json
import random
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from decision_lab.captures.records import Record
from decision_lab.captures.traffic import CANDIDATE, PRODUCTION
from decision_lab.text import aligned
from tools.command_cost import SIZES, cost_of

TEAMS = ("billing", "shipping", "account", "other")
QUESTION = {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys(TEAMS)}
SCORING = {"model_sha256": "a" * 64, "instruction_sha256": "b" * 64, "orders": 1}
_START, _REQUESTS_IN_A_FILE = datetime(2026, 3, 1, tzinfo=UTC).timestamp(), 500


def record(number: int, variant: str, *, shares_ids: bool) -> Record:
    chance = random.Random(f"{number} {variant}")
    top = chance.choice(TEAMS) if chance.random() < 0.1 else TEAMS[number % len(TEAMS)]
    answer = {
        "probabilities": {team: 0.7 if team == top else 0.1 for team in TEAMS},
        "needs_review": chance.random() < 0.1,
    }
    request = {"state": f"ticket {number} {'some words ' * 18}", "questions": {"team": QUESTION}}
    reply = {"model": variant, "scoring": SCORING, "answers": {"team": answer}}
    return Record(
        event_id=f"{number:036}" if shares_ids else f"{variant}{number:026}",
        time=_START + number,
        request=json.dumps(request).encode(),
        reply=json.dumps(reply).encode(),
    )


def write_captures(folder: Path, size: int, *, shares_ids: bool) -> None:
    for variant in (PRODUCTION, CANDIDATE):
        for first in range(0, size, _REQUESTS_IN_A_FILE):
            hour = datetime.fromtimestamp(_START + first, UTC)
            path = folder / variant / f"{hour:%Y/%m/%d/%H}" / f"{first}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            numbers = range(first, first + _REQUESTS_IN_A_FILE)
            lines = (record(n, variant, shares_ids=shares_ids).to_line() for n in numbers)
            path.write_text("".join(lines))


def main() -> None:
    table = [["Command", "Joined by", "Requests", "Seconds", "CPU seconds", "MB"]]
    for joined_by in ("event id", "content"):
        for size in SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                folder, sheet = Path(scratch, "router"), Path(scratch, "review.xlsx")
                write_captures(folder, size, shares_ids=joined_by == "event id")
                for action in (["compare", "--min-agreement=0.8"], ["export", f"--out={sheet}"]):
                    costs = cost_of("captures", *action, folder, output=subprocess.DEVNULL)
                    table.append([action[0], joined_by, f"{size:,}", *(f"{c:.1f}" for c in costs)])
    print(aligned(table))


if __name__ == "__main__":
    main()
