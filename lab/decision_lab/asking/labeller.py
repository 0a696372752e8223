"""Asks the same questions about any number of states, with the answers kept in a journal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from decision_client import DecisionClient
from decision_lab.asking.answers import QuestionSet, Result
from decision_lab.asking.journal import open_journal
from decision_lab.asking.runner import run


def progress_file(out: Path) -> Path:
    return out.with_name(f"{out.name}.progress")


@dataclass(frozen=True, kw_only=True)
class Labeller:
    client: DecisionClient
    asked: QuestionSet
    out: Path
    """What the answers are for. It is locked, and the progress is kept beside it."""
    concurrency: int = 4
    keep: bool = False
    """Leaves the progress file, for a caller whose own work may yet be interrupted."""

    @property
    def progress_file(self) -> Path:
        return progress_file(self.out)

    @contextmanager
    def label(self, states: Iterable[Any]) -> Iterator[Callable[[Any], Result]]:
        """Reads all the states, asks about them, and gives a way to look up each one's result.

        The progress file is removed once the block has ended well, unless a state failed.
        """
        target = self.client.target
        store = open_journal(self.progress_file, target, self.asked, states, keep=self.keep)
        with run(self.client, store, lock=self.out, concurrency=self.concurrency) as journal:
            yield journal.result
