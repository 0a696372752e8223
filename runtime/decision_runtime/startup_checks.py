"""Decisions with known answers, which a new instance must get right before it takes traffic."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from decision_core.errors import StartupError
from decision_core.names import Env
from decision_runtime.api import semif
from decision_runtime.api.images import Images
from decision_runtime.api.validation import Strict, validate
from decision_runtime.errors import InvalidRequest
from decision_runtime.logs import log
from decision_runtime.routing import Models
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage


class Expectation(Strict):
    expected: str
    min_probability: Annotated[float, Field(ge=0, le=1)] = 0


async def run_checks(checks: Sequence[Any], settings: ServerSettings, models: Models) -> None:
    """Each check is a SemIf decision, plus an Expectation's fields."""
    failures = []
    for index, check in enumerate(checks):
        try:
            failures += await _run(check, settings, models)
        except InvalidRequest as error:
            failures.append(f"{Env.CHECKS}[{index}] cannot be asked: {error}")
    if failures:
        raise StartupError(
            f"{len(failures)} of {len(checks)} deploy checks failed: {'; '.join(failures)}"
        )
    if checks:
        log("checks_passed", count=len(checks))


async def _run(check: Any, settings: ServerSettings, models: Models) -> list[str]:
    wanted = validate(Expectation, check)
    job = semif.job_for(semif.parse({"decision": check}, 1), Images({}, {}), models, settings)
    [question], [answer] = job.questions, await models.decide(job, Usage())
    by_id = dict(zip((o.key for o in question.options), answer.verdict.probabilities, strict=True))
    if wanted.expected not in by_id:
        raise InvalidRequest(f"expected ({wanted.expected!r}) is not the id of an option")
    chosen, probability = max(by_id, key=by_id.__getitem__), by_id[wanted.expected]
    if chosen != wanted.expected:
        return [
            f"{question.key!r} expected {wanted.expected!r} ({probability:.3f}), "
            f"but the {answer.answered_by} chose {chosen!r} ({by_id[chosen]:.3f})"
        ]
    if probability < wanted.min_probability:
        return [
            f"{question.key!r} gave {chosen!r} a probability of {probability:.3f}, "
            f"below its min_probability of {wanted.min_probability}"
        ]
    return []
