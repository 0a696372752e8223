"""Scores the candidates of any number of queries, with the scores kept in a journal."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

from decision_client import Answer, ConfigurationError, DecisionClient
from decision_client.ranking import rerank_body
from decision_lab.asking.answers import Failure, Timing
from decision_lab.asking.journal import Journal, open_journal
from decision_lab.asking.labeller import progress_file
from decision_lab.asking.runner import run
from decision_lab.cases.case import digest

#: A score does not depend on the other candidates, so a query may take several requests. They are
#: far below the limit, so that a language model on a CPU can answer each before its deadline.
CANDIDATES_PER_REQUEST = 20
_TWO_MODELS = Failure(
    "mixed_models", "two models scored its candidates, and their scores cannot be compared"
)


class Query(Protocol):
    @property
    def query(self) -> Any: ...

    @property
    def candidates(self) -> Sequence[Any]: ...


@dataclass(frozen=True, kw_only=True)
class Scores:
    """What an endpoint made of one query. Its times are sums over its requests."""

    scores: Sequence[float]
    """In the candidates' order."""
    model: str | None
    scoring: Mapping[str, Any] | None
    answered_by: str
    seconds: float
    run_seconds: float


@dataclass(frozen=True)
class _Ranker:
    """The journal's `Asked`, whose states are a query with some of its candidates."""

    unit: ClassVar[str] = "requests"
    settings: ClassVar[str] = "--criterion"

    criterion: str | None

    def request(self, state: Sequence[Any]) -> dict[str, Any]:
        query, candidates = state
        return rerank_body(query, candidates, None, self.criterion)

    def expected_of(self, request: Mapping[str, Any]) -> int:
        return len(request["documents"])

    def to_journal(self, answers: Sequence[Answer], timing: Timing) -> dict[str, Any]:
        source = {name: getattr(answers[0], name) for name in ("model", "scoring", "answered_by")}
        scores = [answer.probabilities["yes"] for answer in answers]
        return {"scores": scores, **source, **timing._asdict()}

    def from_journal(self, stored: dict[str, Any]) -> Scores:
        return Scores(**stored)


def check_settings(criterion: str | None, **for_questions: object) -> None:
    """Refuses any of `for_questions` that is given, by the name of its flag."""
    if criterion is not None and not (isinstance(criterion, str) and criterion.strip()):
        raise ConfigurationError('--criterion must be a text, such as "Would this shopper buy it?"')
    for name, value in for_questions.items():
        if value is not None:
            fix = "; say what to rank by with --criterion alone" if name == "question" else ""
            raise ConfigurationError(f"a ranking takes no --{name}{fix}")


@contextmanager
def score_queries(
    client: DecisionClient,
    queries: Sequence[Query],
    criterion: str | None,
    *,
    out: Path,
    concurrency: int,
    part_of: Path | None = None,
) -> Iterator[list[Scores | Failure]]:
    """One result for each query. `out` stays locked in the block, and the progress is beside it.

    The progress is removed after a run with no failure, unless it is `part_of` a run's folder.
    """
    parts = [list(_parts(query)) for query in queries]
    store = open_journal(
        progress_file(out),
        client.target,
        _Ranker(criterion),
        (state for own in parts for state in own),
        keep=part_of is not None,
        part_of=part_of,
    )
    with run(client, store, lock=out, concurrency=concurrency) as journal:
        yield [_joined(query, own, journal) for query, own in zip(queries, parts, strict=True)]


def _parts(query: Query) -> Iterator[tuple[Any, list[Any]]]:
    """Each candidate once, in an order that tells the endpoint nothing of the file's."""
    distinct = {digest([query.query, each]): each for each in query.candidates}
    shuffled = [distinct[key] for key in sorted(distinct)]
    for start in range(0, len(shuffled), CANDIDATES_PER_REQUEST):
        yield query.query, shuffled[start : start + CANDIDATES_PER_REQUEST]


def _joined(
    query: Query, parts: Sequence[tuple[Any, list[Any]]], journal: Journal[Scores]
) -> Scores | Failure:
    """A query fails as a whole, since no rank is known while a score is missing."""
    scored: list[Scores] = []
    by_candidate: dict[str, float] = {}
    for part in parts:
        if isinstance(result := journal.result(part), Failure):
            return result
        scored.append(result)
        by_candidate.update(zip(map(json.dumps, part[1]), result.scores, strict=True))
    if any((each.model, each.scoring) != (scored[0].model, scored[0].scoring) for each in scored):
        for part in parts:  # a fallback may have taken one of them
            journal.reject(part, _TWO_MODELS)
        return _TWO_MODELS
    return replace(
        scored[0],
        scores=[by_candidate[json.dumps(each)] for each in query.candidates],
        seconds=math.fsum(each.seconds for each in scored),
        run_seconds=math.fsum(each.run_seconds for each in scored),
    )
