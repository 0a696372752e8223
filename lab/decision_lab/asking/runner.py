"""The one loop behind `evaluate`, `predict`, a training's teacher and `captures replay`.

They differ only in their `Store`, which knows what is to be asked and keeps the answers.
"""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from decision_client import (
    Answer,
    ConfigurationError,
    DecisionClient,
    EndpointError,
    ServerError,
    UnavailableError,
    map_in_order,
)
from decision_client.connections.sagemaker import inference_prefix
from decision_client.errors import ENDPOINT_WIDE_ERRORS
from decision_lab.asking.answers import Expected, Failure, Reply, read_answers, stored_fields
from decision_lab.files.lock import sole_writer
from decision_lab.progress import log, progress_bar

#: The start of the `InferenceId` of a run's requests, by which captures tell them from traffic.
OWN_REQUEST = "decisions-command-"
#: This many unanswered requests in a row may be an outage.
_OUTAGE_FAILURES = 4
_UNREACHABLE = (UnavailableError.code, "connection_failed")


@dataclass(frozen=True)
class Task:
    """One request of a run."""

    request: Mapping[str, Any]
    expected: Expected | int
    """The questions, or how many candidates there are to score."""
    key: Any = None
    """Tells the store where the answers belong."""
    rows: int = 1
    """How many of the store's `total` it stands for."""


@dataclass(frozen=True)
class Outcome:
    task: Task
    reply: Reply | EndpointError
    answers: Sequence[Answer | Failure]
    seconds: float


class StoredSample(NamedTuple):
    """A task that an earlier run finished, with the `stored_fields` of its answers."""

    task: Task
    answers: Sequence[Mapping[str, Any]]


class Store(Protocol):
    """Opening one loses no answer, so that a run that is refused leaves them all as they were."""

    path: Path
    unit: str
    """What `total` and `done` count, such as "rows"."""
    total: int
    done: int
    sample: StoredSample | None

    def waiting(self) -> Iterable[Task]:
        """The tasks that have no answer yet, or that failed last time."""

    def recording(self) -> AbstractContextManager[Callable[[Outcome], None]]:
        """Gives a function that puts each outcome on disk at once."""


StoreT = TypeVar("StoreT", bound=Store)


@contextmanager
def run(
    client: DecisionClient, store: AbstractContextManager[StoreT], *, lock: Path, concurrency: int
) -> Iterator[StoreT]:
    """Locks, opens the store and asks what is waiting. Both stay held until the block ends.

    A request that fails is recorded, and the run goes on. An outage, or an error that would fail
    every request, is raised, and the next run resumes from there.
    """
    with sole_writer(lock), store as opened:
        if opened.sample:
            _require_same_model(client, opened.sample, opened.path)
            log.info(f"Keeping the earlier answers to {opened.done:,} {opened.unit}.")
        failed, answered = 0, opened.sample.task if opened.sample else None
        with (
            opened.recording() as record,
            progress_bar("Asking", opened.total, opened.unit, opened.done) as progress,
            closing(_outcomes(client, opened.waiting(), concurrency, answered)) as outcomes,
        ):
            for outcome in outcomes:
                record(outcome)
                if any(isinstance(answer, Failure) for answer in outcome.answers):
                    failed += outcome.task.rows
                    progress.set_postfix_str(f"{failed:,} failed", refresh=False)
                progress.update(outcome.task.rows)
        yield opened


def _outcomes(
    client: DecisionClient, tasks: Iterable[Task], concurrency: int, answered: Task | None
) -> Generator[Outcome, None, None]:
    unreachable = 0
    with closing(map_in_order(partial(_ask, client), tasks, concurrency=concurrency)) as outcomes:
        for outcome in outcomes:
            yield outcome
            if not isinstance(error := outcome.reply, EndpointError):
                answered, unreachable = outcome.task, 0
                continue
            unreachable = unreachable + 1 if error.code in _UNREACHABLE else 0
            if unreachable == _OUTAGE_FAILURES:
                # It is an outage only if a request that was answered before now fails too.
                if answered is None or isinstance(_ask(client, answered).reply, EndpointError):
                    raise UnavailableError(
                        f"{error}\nThe same command resumes a run with an --out."
                    )
                unreachable = 0


def _invoke(client: DecisionClient, task: Task) -> Reply:
    token = inference_prefix.set(OWN_REQUEST)
    try:
        return client.invoke(task.request)
    finally:
        inference_prefix.reset(token)


def _ask(client: DecisionClient, task: Task) -> Outcome:
    started = time.monotonic()
    reply: Reply | EndpointError
    try:
        reply = _invoke(client, task)
    except ENDPOINT_WIDE_ERRORS:
        raise
    except EndpointError as error:
        reply = error
    seconds = round(time.monotonic() - started, 6)
    return Outcome(task, reply, read_answers(reply, task.expected), seconds)


def _require_same_model(client: DecisionClient, sample: StoredSample, path: Path) -> None:
    """The same name may serve another model by now, and their answers must not be mixed."""
    answers = read_answers(_invoke(client, sample.task), sample.task.expected)
    for old, new in zip(sample.answers, answers, strict=True):
        if isinstance(new, Failure):
            raise ServerError(new.message, code=new.code)
        if _is_from_another_model(old, stored_fields(new)):
            raise ConfigurationError(
                f"{path} holds answers from another model, prompt or calibration; "
                "delete it to start again, or choose another --out"
            )


def _is_from_another_model(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    def moved(name: str) -> float:
        pairs = zip(old[name] or (), new[name] or (), strict=False)
        return max((abs(before - after) for before, after in pairs), default=math.inf)

    if len({each.get("answered_by") or "model" for each in (old, new)}) > 1:
        return False  # A fallback may be busy one time and not the next.
    hashes = {each.get("calibration_hash") for each in (old, new)}
    if len(hashes) > 1 and None not in hashes:  # answers that 0.1.0 stored have none
        return True
    recalibrated = moved("raw_probabilities") < 1e-5 and moved("probabilities") > 1e-3
    return recalibrated or any(
        new[name] != old[name] for name in ("model", "scoring", "calibrated")
    )
