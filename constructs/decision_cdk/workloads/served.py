"""One model as it is deployed, and what the runtime would do with a question that it is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from decision_cdk._validation import Problems
from decision_cdk.artifacts import Model
from decision_cdk.artifacts.release import facts_of
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.classifier import TrainedQuestion
from decision_core.matching import KnownQuestions
from decision_core.names import TRAINED_PROMPT_VERSION, Layout, Role
from decision_core.provisioning.summary import CalibrationSummary, ModelSummary, NamedQuestion
from decision_core.questions import Question, as_text, bare, question_hash, unique_names
from decision_core.shown import (
    LETTERED,
    instruct_identity,
    native_identity,
    trained_identity,
    with_labels_indented,
)


@dataclass(frozen=True, eq=False)
class Served:
    role: Role
    model: Model
    calibration: Calibration | None
    settings: RuntimeSettings

    def __str__(self) -> str:
        return f"{self.role} ({self.model.source})"

    @property
    def calibration_prop(self) -> str:
        return "calibration" if self.role is Role.MODEL else "fallback_calibration"

    @property
    def calibration_hash(self) -> str | None:
        return self.calibration.short_hash() if self.calibration else None

    @cached_property
    def trained(self) -> list[TrainedQuestion]:
        return list(self.model.classifier.questions) if self.model.classifier else []

    @cached_property
    def known(self) -> KnownQuestions:
        return KnownQuestions(self.trained)

    @cached_property
    def named(self) -> list[NamedQuestion]:
        """The trained questions, by the names that the endpoint lists."""
        names = unique_names(each.name for each in self.trained)
        return [
            NamedQuestion(n, bare(q.question)) for n, q in zip(names, self.trained, strict=True)
        ]

    @property
    def has_threshold(self) -> bool:
        own = (Rule.from_json(each.rule).has_threshold for each in self.trained)
        return bool(self.calibration and self.calibration.has_threshold) or any(own)

    def why_not(self, asked: Question) -> str | None:
        """What keeps it from answering as asked, in words that follow the question's name."""
        if not self.model.kind.is_language_model:
            fault = self.known.why_not(asked)
            return "is a question, and a ranker answers none" if fault and self.is_ranker else fault
        # Only the container has the tokenizer, but no word or option's label is less than a token.
        texts = [as_text(asked.instructions), *(option.text for option in asked.options)]
        least, most = sum(len(text.split()) for text in texts), self.settings.max_tokens
        least += len(asked.options) if self.model.kind.builds_prompts else 0
        if isinstance(most, int) and least > most and len(asked.options) > 1:
            return f"has at least {least} tokens, and max_tokens is {most}"
        return None

    @property
    def is_ranker(self) -> bool:
        return self.model.is_ranker

    def trained_as(self, asked: Question) -> TrainedQuestion | None:
        return self.trained[match[0]] if (match := self.known.find(asked)) else None

    def hashes(self, asked: Question) -> dict[str, int]:
        """Each `question_hash` that a rule for it may have, with that rule's number of options."""
        kind, count = self.model.kind, len(asked.options)
        if kind.builds_prompts:
            return {question_hash(instruct_identity(asked)): count}
        if kind.is_language_model:
            # The two forms differ only for a text with a line that looks like an option.
            family = self.model.decision_type
            forms = {True: with_labels_indented(asked), False: asked}
            shown = [forms[family in LETTERED]] if family else forms.values()
            return {question_hash(native_identity(each)): count for each in shown}
        hashes = {question_hash(trained_identity(match := self.known.find(asked))): count}
        if match and (whole := len(self.trained[match[0]].options)) > count:
            hashes[question_hash(trained_identity((match[0], list(range(whole)))))] = whole
        return hashes

    def rule_for(self, hashes: dict[str, int]) -> Rule | None:
        """The rule of the calibration file."""
        rules = self.calibration.rule_for if self.calibration else {}
        key = next((each for each in hashes if each in rules), None)
        return rules[key] if key and rules[key].suits(hashes[key]) else None

    def scoring(self, like: Scoring) -> Scoring | None:
        """What the container would report. Where only it can know a part, that is `like`'s.

        None if the layout or the instruction is wrong, which is reported separately.
        """
        model, settings, version = self.model, self.settings, like.prompt_version
        sha256 = model.sha256 or like.model_sha256
        if model.is_ranker:
            return replace(like, model_sha256=sha256)
        if model.is_trained or (model.may_be_trained and version == TRAINED_PROMPT_VERSION):
            return Scoring.of_trained(sha256)
        if settings.layout not in list(Layout) or not isinstance(settings.instruction, str | None):
            return None
        return Scoring.of(
            model_sha256=sha256,
            native=not model.kind.builds_prompts,
            layout=(layout := Layout(settings.layout)),
            instruction=settings.instruction,
            orders=settings.orders,
            adjusted=version == layout.adjusted_prompt_version,  # it depends on the chat template
        )

    @property
    def summary(self) -> ModelSummary:
        """Without its questions' figures."""
        facts, is_unread, calibration = (
            facts_of(self.model),
            self.model._has_unknown_questions,
            None,
        )
        is_limited = not (self.model.kind.is_language_model or is_unread)
        if fitted := self.calibration:
            calibration = CalibrationSummary(
                hash=fitted.short_hash(),
                covers=list(fitted.rule_for),
                flags_everything=[
                    key for key, rule in fitted.rule_for.items() if rule.passes_nothing
                ],
            )
        return ModelSummary(
            role="model" if self.role is Role.MODEL else "fallback",
            source=facts.source,
            kind=facts.kind,
            sha256=self.model.sha256,
            limited_to=list(map(_undescribed, self.named)) if is_limited else None,
            unread=is_unread,
            calibration=calibration,
        )


def _undescribed(named: NamedQuestion) -> NamedQuestion:
    """A trained model knows a choice's options by their names, and a template has little room."""
    if named.type != "choice":
        return named
    return NamedQuestion(named.name, {**named.question, "criteria": dict.fromkeys(named.options)})


def served_models(
    problems: Problems, settings: RuntimeSettings, models: Sequence[Model]
) -> list[Served]:
    calibrations = settings.read_calibrations(problems)
    return [Served(*each, settings) for each in zip(Role, models, calibrations, strict=False)]
