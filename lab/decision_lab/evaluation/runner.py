"""Asks an endpoint about every case, and carries on where an earlier run stopped."""

import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError, DecisionClient, EndpointError
from decision_lab.asking.replies import ANSWER_FIELDS, read_answer
from decision_lab.asking.requests import answered_by_another, ask_each
from decision_lab.cases.case import Case, Label, digest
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
from decision_lab.files.lock import sole_writer
from decision_lab.grouping import grouped
from decision_lab.progress import log, progress_bar

_FIELDS_KEPT_ON_RESUME = (
    *ANSWER_FIELDS,
    *("probabilities", "raw_probabilities", "scoring", "model", "seconds", "run_seconds"),
    *("calibration_hash", "unfamiliar"),
)


@dataclass(frozen=True, kw_only=True)
class Runner:
    client: DecisionClient
    target: str
    folder: Path
    concurrency: int = 4
    orders: int | None = None
    instance_types: str | None = None

    def run(self, cases: Sequence[Case]) -> list[Prediction]:
        with sole_writer(self.folder / PREDICTIONS):
            return self._run(cases)

    def _run(self, cases: Sequence[Case]) -> list[Prediction]:
        path, spare_path = self.folder / PREDICTIONS, self.folder / UNUSED
        results = list(self._unanswered(cases))
        stored = [p for file in (spare_path, path) if file.exists() for p in read_predictions(file)]
        spare = self._resume(cases, results, [p for p in stored if not p.failed])
        waiting = [index for index, result in enumerate(results) if result[0].failed]
        if spare:
            write_predictions(spare_path, spare)
        write_predictions(path, (p for result in results for p in result if not p.failed))
        for outdated in (METRICS, REPORT) if spare else (METRICS, REPORT, UNUSED):
            (self.folder / outdated).unlink(missing_ok=True)
        with (
            writing(path),
            path.open("a", encoding="utf-8", newline="") as journal,
            progress_bar("Asking", len(cases), "cases", len(cases) - len(waiting)) as progress,
            closing(self._answers(cases, results, waiting)) as answers,
        ):
            for index, result in answers:
                results[index] = result
                journal.writelines(prediction.to_line() for prediction in result)
                journal.flush()
                progress.update()
        predictions = [prediction for result in results for prediction in result]
        if len(waiting) < len(cases):
            write_predictions(path, predictions)  # back into the cases' order
        return predictions

    def _request(self, case: Case) -> dict[str, Any]:
        return {**case.request, **({"orders": self.orders} if self.orders else {})}

    def _unanswered(self, cases: Sequence[Case]) -> Iterator[list[Prediction]]:
        repeats: Counter[str] = Counter()
        for case in cases:
            request = self._request(case)
            if "decision" in request:  # its id has no part in the answer
                request["decision"] = request["decision"] | {"id": ""}
            repeats[request_hash := digest(request)] += 1
            yield [
                Prediction.unanswered(
                    case,
                    label,
                    request_hash,
                    repeats[request_hash],
                    target=self.target,
                    instance_types=self.instance_types,
                )
                for label in case.labels
            ]

    def _resume(
        self, cases: Sequence[Case], results: list[list[Prediction]], stored: list[Prediction]
    ) -> list[Prediction]:
        """Fills `results` from stored answers to the same requests. Returns those left over."""
        earlier = grouped(reversed(stored), lambda old: (old.request_hash, old.key))
        kept = []
        for index, result in enumerate(results):
            matches = [earlier.get((blank.request_hash, blank.key), []) for blank in result]
            if all(matches):
                kept.append(index)
                results[index] = [
                    replace(blank, **{name: getattr(old, name) for name in _FIELDS_KEPT_ON_RESUME})
                    for blank, old in zip(result, (match.pop() for match in matches), strict=True)
                ]
        if stored and not kept:
            raise self._folder_holds("other cases, another question or other --orders")
        if stored and stored[0].target != self.target:
            raise self._folder_holds(stored[0].target)
        types = {each.instance_types for each in stored} - {None, self.instance_types}
        if types and self.instance_types:  # the latency and the cost would be another machine's
            raise self._folder_holds(str(types.pop()))
        if kept:
            # The same name may serve another model by now, and old answers must not speak for it.
            case, old = cases[kept[0]], results[kept[0]][0]
            new = read_answer(self.client.invoke(self._request(case)), old.key, old.options)
            if answered_by_another(asdict(old), new):
                raise self._folder_holds("another model, prompt or calibration")
            log.info(f"Keeping the earlier answers to {len(kept):,} cases.")
        return [prediction for rest in earlier.values() for prediction in rest]

    def _folder_holds(self, what: str) -> ConfigurationError:
        return ConfigurationError(
            f"{self.folder} holds a run on {what}; choose another --out, or delete that folder"
        )

    def _answers(
        self, cases: Sequence[Case], results: list[list[Prediction]], waiting: Sequence[int]
    ) -> Generator[tuple[int, list[Prediction]], None, None]:
        last = time.monotonic()
        good = next((i for i, result in enumerate(results) if not result[0].failed), None)
        outcomes = ask_each(
            self.client,
            ((index, self._request(cases[index])) for index in waiting),
            concurrency=self.concurrency,
            answered_before=None if good is None else self._request(cases[good]),
        )
        with closing(outcomes):
            for index, outcome in outcomes:
                labels, now = cases[index].labels, time.monotonic()
                share, last = round((now - last) / len(labels), 7), now
                times: dict[str, Any] = {"seconds": outcome.seconds, "run_seconds": share}
                answers = [_answer(outcome.reply, label) | times for label in labels]
                pairs = zip(results[index], answers, strict=True)
                yield index, [replace(blank, **answer) for blank, answer in pairs]


def _answer(reply: Mapping[str, Any] | EndpointError, label: Label) -> dict[str, Any]:
    if isinstance(reply, EndpointError):
        return _failure(reply)
    try:
        return read_answer(reply, label.key, label.options)
    except EndpointError as error:
        return _failure(error)


def _failure(error: EndpointError) -> dict[str, Any]:
    return {"error": str(error), "error_code": error.code}
