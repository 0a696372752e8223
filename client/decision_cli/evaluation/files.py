"""A run's files, written so that an interruption never leaves half of one."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from decision_client.errors import ConfigurationError

PREDICTIONS, METRICS, REPORT = "predictions.jsonl", "metrics.json", "report.html"
#: Answers to cases that the latest run left out. They were paid for, and may be wanted again.
UNUSED = "unused.jsonl"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}") from error


def write_whole(path: Path, parts: Iterable[str]) -> None:
    draft = path.parent / f".{path.name}.part"
    with writing(path):
        try:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
                stream.writelines(parts)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_whole(path, [json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False), "\n"])
