"""A request to rank candidates, in Cohere's rerank format, and its typed reply."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

from decision_client.answers import invalid_response
from decision_client.errors import InvalidRequestError
from decision_client.questions import Content, require_list
from decision_client.values import python_value

CandidateT = TypeVar("CandidateT")


@dataclass(frozen=True, kw_only=True)
class Ranked(Generic[CandidateT]):
    index: int
    """The candidate's position among those that were given, counted from 0."""
    score: float
    """From 0 to 1. It does not depend on the other candidates, and is not calibrated."""
    candidate: CandidateT
    """The caller's own object."""


class Ranking(Sequence[Ranked[CandidateT]]):
    """The candidates, best first."""

    def __init__(
        self,
        response: Mapping[str, Any],
        request_id: str | None = None,
        *,
        candidates: Sequence[CandidateT],
        top_n: int | None = None,
    ) -> None:
        self.raw = response
        self.request_id = request_id
        try:
            self._ranked = _best_first(response["results"], candidates, top_n)
            self.model: str = response.get("model") or ""
            self.scoring: Mapping[str, Any] | None = response.get("scoring")
            self.answered_by: str = response.get("answered_by") or "model"
            self.input_tokens: int | None = (response.get("usage") or {}).get("input_tokens")
        except ValueError as error:
            raise invalid_response(str(error), request_id) from error
        except (AttributeError, KeyError, TypeError) as error:
            raise invalid_response(f"is not a ranking ({error!r})", request_id) from error

    @overload
    def __getitem__(self, place: int) -> Ranked[CandidateT]: ...

    @overload
    def __getitem__(self, place: slice) -> list[Ranked[CandidateT]]: ...

    def __getitem__(self, place: int | slice) -> Ranked[CandidateT] | list[Ranked[CandidateT]]:
        return self._ranked[place]

    def __len__(self) -> int:
        return len(self._ranked)

    def __repr__(self) -> str:
        return f"Ranking({self._ranked})"


def rerank_body(
    query: Content, candidates: Iterable[Any], top_n: int | None, criterion: str | None
) -> dict[str, Any]:
    """Reads `candidates` into the list `documents`."""
    require_list("candidates", candidates)
    if hasattr(candidates, "columns"):  # iterating over a data frame would rank its columns
        raise InvalidRequestError(
            "candidates must be a list, not a table; give one column, "
            'or the rows as in frame.to_dict("records")'
        )
    if isinstance(candidates, Mapping) or not isinstance(candidates, Iterable):
        raise InvalidRequestError("candidates must be a list, not one object")
    if (top_n := python_value(top_n)) is not None and not (type(top_n) is int and top_n >= 1):
        raise InvalidRequestError(f"top_n ({top_n!r}) must be a whole number, 1 or more")
    options = {"top_n": top_n, "criterion": criterion}
    given = {name: value for name, value in options.items() if value is not None}
    return {"query": query, "documents": list(candidates), **given}


def _best_first(
    results: Iterable[Mapping[str, Any]], candidates: Sequence[CandidateT], top_n: int | None
) -> list[Ranked[CandidateT]]:
    ranked: dict[int, Ranked[CandidateT]] = {}
    for result in results:
        index, score = result["index"], result["relevance_score"]
        if type(index) is not int or not 0 <= index < len(candidates):
            raise ValueError(f"ranks candidate {reprlib.repr(index)}, which was not sent")
        if index in ranked:
            raise ValueError(f"ranks candidate {index} twice")
        if type(score) not in (int, float) or not 0 <= score <= 1:
            raise ValueError(f"has the score {reprlib.repr(score)}, not a number from 0 to 1")
        ranked[index] = Ranked(index=index, score=float(score), candidate=candidates[index])
    wanted = min(top_n or len(candidates), len(candidates))
    if len(ranked) < wanted:
        raise ValueError(f"ranks {len(ranked)} candidates instead of {wanted}")
    # Stable, so that a tie that the endpoint broke with finer scores stays as it is.
    return sorted(ranked.values(), key=lambda each: -each.score)[:wanted]
