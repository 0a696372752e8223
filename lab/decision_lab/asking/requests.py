"""Sends the requests of a long run, which outlasts a failed request but not an outage."""

import math
import time
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from decision_client import DecisionClient, EndpointError, UnavailableError, map_in_order
from decision_client.errors import ENDPOINT_WIDE_ERRORS

Key = TypeVar("Key")
Request = Mapping[str, Any]

#: How the `InferenceId` of a run's requests starts. SageMaker keeps it in the captured record.
OWN_REQUEST = "decisions-command-"
#: This many unanswered requests in a row may be an outage.
_OUTAGE_FAILURES = 4
_UNREACHABLE = (UnavailableError.code, "connection_failed")


@dataclass(frozen=True)
class Outcome:
    request: Request
    reply: dict[str, Any] | EndpointError
    seconds: float


def ask_each(
    client: DecisionClient,
    requests: Iterable[tuple[Key, Request]],
    *,
    concurrency: int,
    answered_before: Request | None = None,
) -> Generator[tuple[Key, Outcome], None, None]:
    """In order. An error that would fail every later request is raised."""
    good, unreachable = answered_before, 0
    outcomes = map_in_order(
        lambda keyed: (keyed[0], _ask(client, keyed[1])), requests, concurrency=concurrency
    )
    with closing(outcomes):
        for key, outcome in outcomes:
            yield key, outcome
            if not isinstance(error := outcome.reply, EndpointError):
                good, unreachable = outcome.request, 0
                continue
            unreachable = unreachable + 1 if error.code in _UNREACHABLE else 0
            if unreachable == _OUTAGE_FAILURES:
                # A request that was answered before tells an outage from those that always fail.
                if good is None or isinstance(_ask(client, good).reply, EndpointError):
                    raise UnavailableError(f"{error}\nThe same command resumes the run.")
                unreachable = 0


def _ask(client: DecisionClient, request: Request) -> Outcome:
    started = time.monotonic()
    reply: dict[str, Any] | EndpointError
    try:
        reply = client.invoke(request)
    except ENDPOINT_WIDE_ERRORS:
        raise
    except EndpointError as error:
        reply = error
    return Outcome(request, reply, round(time.monotonic() - started, 6))


def answered_by_another(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether two answers to one request show another model, prompt or calibration."""

    def moved(name: str) -> float:
        pairs = zip(old[name] or (), new[name] or (), strict=False)
        return max((abs(before - after) for before, after in pairs), default=math.inf)

    if len({each.get("answered_by") or "model" for each in (old, new)}) > 1:
        return False  # A fallback may be busy one time and not the next.
    hashes = {each.get("calibration_hash") for each in (old, new)}
    if len(hashes) > 1 and None not in hashes:  # an older runtime gives none
        return True
    recalibrated = moved("raw_probabilities") < 1e-5 and moved("probabilities") > 1e-3
    return recalibrated or any(
        new[name] != old[name] for name in ("model", "scoring", "calibrated")
    )
