"""Sends each question to the first model or to the fallback, and gathers their answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from decision_core.calibration import Scoring
from decision_core.names import Role
from decision_core.questions import Question
from decision_runtime.concurrency import run_all
from decision_runtime.errors import RequestError
from decision_runtime.fallback import Fallback
from decision_runtime.job import Job, Ranking, Verdict
from decision_runtime.logs import about_engine
from decision_runtime.model import Ability, LoadedModel, not_calibrated
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage

# A second opinion is given up early enough for the first to be returned in its place.
_SHARE_OF_DEADLINE_WHEN_UNSURE = 0.9


@dataclass(frozen=True)
class RoutedVerdict:
    """A verdict, and the model that gave it."""

    verdict: Verdict
    answered_by: Role
    model: LoadedModel
    scoring: Scoring
    mean_tokens: int
    """The mean input tokens of the questions that this model answered in the request."""

    def flags(self) -> dict[str, object]:
        return self.verdict.flags() | {"answered_by": self.answered_by}


class Models:
    """The container's models, as one request sees them."""

    def __init__(
        self, first: LoadedModel, fallback: Fallback | None, settings: ServerSettings
    ) -> None:
        self._first = first
        self._fallback = fallback
        self._settings = settings
        self.by_role = {Role.MODEL: first}
        """For their names and limits. A fallback is here even while it restarts."""
        last = first
        if fallback:
            last = self.by_role[Role.FALLBACK] = fallback.supervisor.latest
        self.name = first.name
        self.max_tokens = max(first.max_tokens, last.max_tokens)
        self.default_orders = max(first.default_orders, last.default_orders)

    @contextmanager
    def for_chat(self, usage: Usage, *, images: bool) -> Iterator[tuple[Role, LoadedModel]]:
        wanted: list[Ability] = ["chat with images", "chat"] if images else ["chat"]
        if self._fallback and any(map(self._only_fallback_takes, wanted)):
            usage.move_to_fallback()
            with self._fallback.asked() as model:
                yield Role.FALLBACK, model
        else:
            yield Role.MODEL, self._first

    async def decide(self, job: Job, usage: Usage) -> list[RoutedVerdict]:
        """In the order of the job's questions."""
        if not (fallback := self._fallback):
            return await self._ask_first(job, usage)
        own: list[Question] = []
        passed_on: list[Question] = []
        for question in job.questions:
            (passed_on if self._passes_on(job, question) else own).append(question)
        parts = []
        if passed_on:
            usage.move_to_fallback()
            seconds = self._settings.deadline_seconds
            parts.append(self._ask_fallback(fallback, job, passed_on, usage, seconds))
        if own:
            parts.append(self._ask_first_then_fallback(fallback, job, own, usage))
        else:
            usage.release_turn()
        by_key = {key: each for part in await run_all(parts) for key, each in part.items()}
        answers = [self._guarded(each, by_key[each.key], usage) for each in job.questions]
        # A decision that both models made counts once.
        usage.top_probabilities = [max(each.verdict.probabilities) for each in answers]
        usage.reviews = sum(each.verdict.needs_review for each in answers)
        usage.fallbacks = sum(each.answered_by is Role.FALLBACK for each in answers)
        return answers

    async def rank(self, ranking: Ranking, usage: Usage) -> tuple[Role, LoadedModel, list[float]]:
        """One model scores all the candidates, since two models' scores cannot be compared."""
        usage.rankings = 1
        wanted: Ability = "ranking by a criterion" if ranking.criterion else "ranking"
        if not (self._fallback and self._only_fallback_takes(wanted)):
            usage.fallbacks = 0 if self._fallback else None
            return Role.MODEL, self._first, await self._first.rank(ranking, usage)
        usage.move_to_fallback()
        usage.release_turn()
        usage.fallbacks, seconds = 1, self._settings.deadline_seconds
        with usage.part() as part:
            scores = await self._fallback.ask(lambda it: it.rank(ranking, part), part, seconds)
        return Role.FALLBACK, self.by_role[Role.FALLBACK], scores

    def _guarded(self, question: Question, answer: RoutedVerdict, usage: Usage) -> RoutedVerdict:
        """Flags an uncalibrated answer that would bypass a threshold or a trained question."""
        verdict = answer.verdict
        if verdict.calibrated:
            return answer
        key = verdict.question_hash
        if meant := self._first.near_miss(question):
            cause = f"it resembles {meant}; ask that one, or train the model on this one"
            usage.warn([not_calibrated(question, key, cause)])
        elif not any(model.has_threshold for model in self.by_role.values()):
            return answer
        elif not any(key in warning for warning in usage.warnings):
            cause = f"the {answer.answered_by} answered it, and has no calibration; give it one"
            usage.warn([not_calibrated(question, key, cause)])
        return replace(answer, verdict=replace(verdict, needs_review=True))

    def _only_fallback_takes(self, ability: Ability) -> bool:
        first, second = (model.abilities for model in self.by_role.values())
        return ability in second - first

    def _passes_on(self, job: Job, question: Question) -> bool:
        if job.images:
            return self._only_fallback_takes("decision with images")
        # If neither knows it, the first model's refusal lists what it does know.
        return not self._first.knows(question) and self.by_role[Role.FALLBACK].knows(question)

    async def _ask_first(self, job: Job, usage: Usage) -> list[RoutedVerdict]:
        verdicts = await self._first.decide(_fitted_to(self._first, job), usage)
        return await _routed(verdicts, Role.MODEL, self._first, job, usage.input_tokens)

    async def _ask_first_then_fallback(
        self, fallback: Fallback, job: Job, questions: Sequence[Question], usage: Usage
    ) -> dict[str, RoutedVerdict]:
        with about_engine(Role.MODEL), usage.part() as part:
            part.release_turn = usage.release_turn
            given = await self._ask_first(replace(job, questions=questions), part)
            warnings, part.warnings = part.warnings, []
        usage.first_model_seconds = usage.elapsed
        usage.release_turn()
        answers = dict(zip((each.key for each in questions), given, strict=True))
        second = self.by_role[Role.FALLBACK]
        unsure = [q for q in questions if _is_unsure(answers[q.key].verdict) and second.knows(q)]
        if unsure and self._settings.fallback_when_unsure:
            seconds = self._settings.deadline_seconds * _SHARE_OF_DEADLINE_WHEN_UNSURE
            with suppress(RequestError):  # the first model's answers stand, and stay flagged
                usage.move_to_fallback()
                better = await self._ask_fallback(fallback, job, unsure, usage, seconds)
                # A warning about the first model's calibration would mislead beside these answers.
                replaced = [answers[key].verdict.question_hash for key in better]
                warnings = [note for note in warnings if not any(key in note for key in replaced)]
                answers |= better
        usage.warn(warnings)
        return answers

    async def _ask_fallback(
        self,
        fallback: Fallback,
        job: Job,
        questions: Sequence[Question],
        usage: Usage,
        seconds: float,
    ) -> dict[str, RoutedVerdict]:
        model = self.by_role[Role.FALLBACK]
        job = _fitted_to(model, replace(job, questions=questions))
        with usage.part() as part:
            verdicts = await fallback.ask(lambda it: it.decide(job, part), part, seconds)
        answers = await _routed(verdicts, Role.FALLBACK, model, job, part.input_tokens)
        return dict(zip((each.key for each in questions), answers, strict=True))


def _is_unsure(verdict: Verdict) -> bool:
    """Whether to ask the fallback. It cannot help if the likely answer was not offered."""
    return verdict.needs_review and not verdict.omits_much


def _fitted_to(model: LoadedModel, job: Job) -> Job:
    return job if job.max_tokens <= model.max_tokens else replace(job, max_tokens=model.max_tokens)


async def _routed(
    verdicts: Sequence[Verdict], role: Role, model: LoadedModel, job: Job, tokens: int
) -> list[RoutedVerdict]:
    scoring = await model.scoring(job.orders)
    return [RoutedVerdict(each, role, model, scoring, tokens // len(verdicts)) for each in verdicts]
