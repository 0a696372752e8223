"""Asks an endpoint about labelled cases, with a run's folder as the runner's `Store`."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from decision_client import Answer, ConfigurationError, DecisionClient
from decision_lab.asking.answers import Failure, stored_fields
from decision_lab.asking.runner import Outcome, StoredSample, Task, run
from decision_lab.cases.case import Case, digest
from decision_lab.evaluation.predictions import (
    METRICS,
    PREDICTIONS,
    REPORT,
    UNUSED,
    Prediction,
    read_predictions,
    write_predictions,
)
from decision_lab.files.io import writing
from decision_lab.grouping import grouped
from decision_lab.progress import log

_FIELDS_KEPT_ON_RESUME = (
    *("probabilities", "raw_probabilities", "calibrated", "needs_review", "unfamiliar"),
    *("question_hash", "calibration_hash", "scoring", "model", "answered_by"),
    *("seconds", "run_seconds"),
)


def ask_cases(
    client: DecisionClient,
    cases: Sequence[Case],
    folder: Path,
    *,
    concurrency: int = 4,
    orders: int | None = None,
    instance_types: str | None = None,
    target: str | None = None,
) -> list[Prediction]:
    """A prediction for each label. Cases that `folder` has answers to are not asked again.

    `target` names what answered, in place of the client's own name for it.
    """
    store = _RunFolder(folder, cases, orders, target or client.target, instance_types)
    with run(client, store.opened(), lock=folder / PREDICTIONS, concurrency=concurrency):
        return store.predictions()


@contextmanager
def working_folder(folder: Path | None) -> Iterator[Path]:
    """The run's own folder, or a temporary one if nothing is to be kept."""
    with nullcontext(folder) if folder else tempfile.TemporaryDirectory() as place:
        try:
            yield Path(place)
        except KeyboardInterrupt:
            if folder:
                log.info("Stopped. The same command resumes the run.")
            raise


class _RunFolder:
    unit = "cases"

    def __init__(
        self,
        path: Path,
        cases: Sequence[Case],
        orders: int | None,
        target: str,
        instance_types: str | None,
    ) -> None:
        self.path, self._cases, self._orders = path, cases, orders
        self._target, self._instance_types = target, instance_types
        self.total, self.done = len(cases), 0
        self.sample: StoredSample | None = None
        self._by_case = list(self._unanswered())
        self._unused: list[Prediction] = []

    @contextmanager
    def opened(self) -> Iterator["_RunFolder"]:
        """Takes over the stored answers to the same requests."""
        files = [file for name in (UNUSED, PREDICTIONS) if (file := self.path / name).exists()]
        stored = [old for file in files for old in read_predictions(file) if not old.failed]
        earlier = grouped(reversed(stored), lambda old: (old.request_hash, old.key))
        for index, blanks in enumerate(self._by_case):
            matches = [earlier.get((blank.request_hash, blank.key), []) for blank in blanks]
            if all(matches):
                kept = self._by_case[index] = list(map(_resumed, blanks, map(list.pop, matches)))
                self.sample = self.sample or StoredSample(
                    self._task(index), list(map(asdict, kept))
                )
                self.done += 1
        self._unused = [old for rest in earlier.values() for old in rest]
        if stored and (other := self._other_run(stored)):
            raise ConfigurationError(
                f"{self.path} holds a run on {other}; choose another --out, or delete that folder"
            )
        yield self

    def waiting(self) -> Iterator[Task]:
        return (self._task(at) for at, own in enumerate(self._by_case) if own[0].failed)

    @contextmanager
    def recording(self) -> Iterator[Callable[[Outcome], None]]:
        path = self.path / PREDICTIONS
        if self._unused:
            write_predictions(self.path / UNUSED, self._unused)
        write_predictions(path, (each for each in self.predictions() if not each.failed))
        for outdated in (METRICS, REPORT) if self._unused else (METRICS, REPORT, UNUSED):
            (self.path / outdated).unlink(missing_ok=True)
        last = time.monotonic()

        def record(outcome: Outcome) -> None:
            nonlocal last
            own, now = self._by_case[outcome.task.key], time.monotonic()
            share, last = round((now - last) / len(own), 7), now
            own[:] = [
                replace(blank, seconds=outcome.seconds, run_seconds=share, **_fields(answer))
                for blank, answer in zip(own, outcome.answers, strict=True)
            ]
            file.writelines(prediction.to_line() for prediction in own)
            file.flush()

        with writing(path), path.open("a", encoding="utf-8", newline="") as file:
            yield record
        if self.done:
            write_predictions(path, self.predictions())  # back into the cases' order

    def predictions(self) -> list[Prediction]:
        return [prediction for own in self._by_case for prediction in own]

    def _request(self, case: Case) -> dict[str, Any]:
        return {**case.request, **({"orders": self._orders} if self._orders else {})}

    def _task(self, index: int) -> Task:
        case = self._cases[index]
        return Task(self._request(case), [(each.key, each.options) for each in case.labels], index)

    def _unanswered(self) -> Iterator[list[Prediction]]:
        repeats: Counter[str] = Counter()
        source = {"target": self._target, "instance_types": self._instance_types}
        for case in self._cases:
            request = self._request(case)
            if "decision" in request:  # its id has no part in the answer
                request["decision"] = request["decision"] | {"id": ""}
            repeats[request_hash := digest(request)] += 1
            yield [
                Prediction.unanswered(case, label, request_hash, repeats[request_hash], **source)
                for label in case.labels
            ]

    def _other_run(self, stored: Sequence[Prediction]) -> str | None:
        """What the stored answers belong to, if they cannot be part of this run."""
        if not self.done:
            return "other cases, another question or other --orders"
        if stored[0].target != self._target:
            return stored[0].target or "another model"
        # On other instances, the latency and the cost would be another machine's.
        types = {each.instance_types for each in stored} - {None, self._instance_types}
        return types.pop() if types and self._instance_types else None


def _resumed(blank: Prediction, old: Prediction) -> Prediction:
    return replace(blank, **{name: getattr(old, name) for name in _FIELDS_KEPT_ON_RESUME})


def _fields(answer: Answer | Failure) -> dict[str, Any]:
    if isinstance(answer, Failure):
        return {"error": answer.message, "error_code": answer.code}
    return stored_fields(answer)
