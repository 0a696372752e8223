"""Asks an endpoint about any number of states, and carries on where an earlier run stopped."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from decision_client import ConfigurationError, DecisionClient
from decision_lab.asking.journal import Journal, open_journal
from decision_lab.asking.replies import read_answer
from decision_lab.asking.requests import answered_by_another, ask_each
from decision_lab.asking.verdicts import Asked, Failure, Result
from decision_lab.files.lock import sole_writer
from decision_lab.progress import log, progress_bar


def progress_file(out: Path) -> Path:
    return out.with_name(f"{out.name}.progress")


@dataclass(frozen=True, kw_only=True)
class Labeller:
    client: DecisionClient
    target: str
    """The endpoint's name or URL."""
    asked: Asked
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
        run = (self.target, asdict(self.asked))
        with (
            sole_writer(self.out),
            open_journal(self.progress_file, run, keep=self.keep) as journal,
        ):
            total = journal.expect(states)
            done = self._resume(journal)
            with progress_bar("Asking", total, "rows", done) as progress:
                self._ask(journal, progress)
            yield journal.result

    def _resume(self, journal: Journal) -> int:
        done, unused = journal.skip_answered()
        if sample := journal.sample():
            # The same name may serve another model by now, and old answers must not speak for it.
            reply = self.client.invoke(sample["request"])
            if any(map(answered_by_another, sample["answers"], self._answers(reply))):
                raise ConfigurationError(
                    f"{self.progress_file} holds answers from another model, prompt or "
                    "calibration; delete it to start again, or choose another --out"
                )
            changed = f"The input has changed: {unused:,} earlier answers fit no row. "
            log.info(f"{changed if unused else ''}Keeping the earlier answers to {done:,} rows.")
        elif journal.holds_other_runs():
            log.info(
                "The question, --orders or the endpoint has changed, so every row is asked again."
            )
        return done

    def _ask(self, journal: Journal, progress: "tqdm[Any]") -> None:
        sample = journal.sample()
        outcomes = ask_each(
            self.client,
            ((rows, self.asked.request(state)) for state, rows in journal.waiting()),
            concurrency=self.concurrency,
            answered_before=sample["request"] if sample else None,
        )
        with closing(outcomes):
            for rows, outcome in outcomes:
                result = self.asked.result(outcome.reply)
                failed = isinstance(result, Failure)
                if not sample and not failed and isinstance(outcome.reply, dict):
                    sample = {"request": outcome.request, "answers": self._answers(outcome.reply)}
                    journal.keep_sample(sample)
                journal.record(outcome.request["state"], result)
                progress.update(rows)

    def _answers(self, reply: Mapping[str, Any]) -> list[dict[str, Any]]:
        return [read_answer(reply, name, self.asked.options(name)) for name in self.asked.questions]
