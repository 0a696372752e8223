"""Checks that a decision endpoint's settings suit its model and any fallback."""

from collections.abc import Sequence
from dataclasses import replace

from aws_cdk import Annotations
from constructs import Construct

from decision_cdk._validation import Problems
from decision_cdk.artifacts import AwsContainer, Model
from decision_cdk.workloads.engine import EngineSettings
from decision_cdk.workloads.review import review_models
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.served import Served, served_models
from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.names import Layout
from decision_core.provisioning.catalogue import plain_name

_RANKER = "a ranker, which answers no question"
_PROMPT_PROPS = ("instruction", "layout", "cache_mib")
_QUESTION_LIMITS = ("max_questions", "max_request_tokens", "max_shared_decisions")


def check_models(problems: Problems, settings: RuntimeSettings, models: Sequence[Model]) -> None:
    served = served_models(problems, settings, models)
    _check_unused(problems, settings, models)
    for each in served:
        _check_model(problems, settings, each.role, each.model)
        if each.calibration and each.is_ranker:
            problems.add(f"{each.calibration_prop} has no effect on {each}, {_RANKER}; remove it")
        elif each.calibration:
            _check_calibration(problems, each, each.calibration.scoring)
    review_models(problems, settings, models)
    # A calibration that cannot be read is reported separately.
    if len(models) > 1 and (served[0].calibration or settings.calibration is None):
        _check_fallback_is_used(problems, settings, models, served[0].calibration)


def flags_reviews(model: Model, calibration: Calibration | None) -> bool:
    """A trained model flags a state that is unlike its training data."""
    return model.is_trained or (calibration is not None and calibration.has_threshold)


def warn_if_all_reviewed(
    scope: Construct, models: Sequence[Model], calibrations: Sequence[Calibration | None]
) -> None:
    """A calibration that missed its target has a threshold that no answer can reach."""
    props = ("calibration", "fallback_calibration")
    for prop, model, fitted in zip(props, models, calibrations, strict=False):
        replaced = fitted.rule_for if fitted else {}
        questions = model.classifier.questions if model.classifier else []
        trained = [Rule.from_json(each.rule) for each in questions]
        own = [rule for rule in trained if not replaced.keys() & set(rule.questions)]
        for where, rules in ((prop, list(replaced.values())), (model.source, own)):
            if closed := sum(rule.passes_nothing for rule in rules):
                Annotations.of(scope).add_warning_v2(
                    "decision-endpoints:reviews-everything",
                    f"Every answer to {closed} of the {len(rules)} questions in {where} will be "
                    "flagged for review, because no threshold met the target. Fit it again with "
                    "more labelled cases or a lower target.",
                )


def usable_by(settings: RuntimeSettings, models: Sequence[Model]) -> RuntimeSettings:
    """The settings without those that these models have no use for."""
    kinds = [model.kind for model in models]
    if any(kind.container is not AwsContainer.LLAMA_CPP for kind in kinds):
        return RuntimeSettings(
            accept_licence=settings.accept_licence,
            questions=settings.questions,
            evaluation=settings.evaluation,
            min_accuracy=settings.min_accuracy,
            calibration=settings.calibration,
            fallback=settings.fallback,
        )
    if not any(kind.builds_prompts for kind in kinds):
        settings = replace(settings, instruction=None, layout=Layout.STATE_FIRST, cache_mib=None)
    if not any(kind.is_language_model for kind in kinds):
        settings = replace(settings, orders=1, repeatable=False, engine=None)
    if any(model.is_ranker for model in models):
        settings = replace(settings, fallback_when_unsure=False)
    if all(model.is_ranker for model in models):
        settings = replace(
            settings, max_questions=None, max_request_tokens=None, max_shared_decisions=None
        )
    return settings


def _check_unused(problems: Problems, settings: RuntimeSettings, models: Sequence[Model]) -> None:
    """Refuse a setting that neither the model nor the fallback uses."""
    first, changed = models[0], settings.changed()
    where = f"model ({first.source}), {first.kind.title}"
    either = "".join(f", or on fallback ({each.source})" for each in models[1:])
    if all(model.is_ranker for model in models):
        for prop in (prop for prop in changed if prop in ("checks", *_QUESTION_LIMITS)):
            problems.add(f"{prop} cannot apply to model ({first.source}), {_RANKER}; remove it")
    if not any(model.kind.is_language_model for model in models):
        unused = [prop for prop in changed if prop in (*_PROMPT_PROPS, "orders", "repeatable")]
        for prop in (*unused, *_unused_by_an_encoder(settings.effective_engine)):
            problems.add(f"{prop} has no effect on {where}, which has no prompt{either}; remove it")
        return
    if not any(model.kind.builds_prompts for model in models):
        why = " whose prompts the engine builds" if first.kind.is_language_model else ""
        for prop in (prop for prop in changed if prop in _PROMPT_PROPS):
            problems.add(f"{prop} has no effect on {where}{why}{either}; remove it")
    asked = [model.facts for model in models if model.kind.is_language_model]
    sorting = [facts.title for facts in asked if facts and facts.decision_type == "clef"]
    if settings.orders != 1 and len(sorting) == len(asked):
        problems.add(
            f"orders ({settings.orders!r}) has no effect on {sorting[0]}, which sorts the "
            "options itself; remove it"
        )


def _unused_by_an_encoder(engine: EngineSettings) -> list[str]:
    unset = vars(EngineSettings(threads=engine.threads))
    return [f"engine.{name}" for name, value in vars(engine).items() if value != unset[name]]


def _check_model(problems: Problems, settings: RuntimeSettings, prop: str, model: Model) -> None:
    if model.projector_file and not model.kind.reads_images:
        problems.add(
            f"{prop} ({model.source}) has a projector, but only a native decision model decides "
            "on images; remove projector, or set native=True if it is one"
        )
    facts, max_tokens = model.facts, settings.max_tokens
    title, longest = (facts.title, facts.context_tokens) if facts else (model.source, None)
    # A ranker reads a longer candidate in parts.
    if longest and not model.is_ranker and isinstance(max_tokens, int) and max_tokens > longest:
        problems.add(
            f"max_tokens ({max_tokens}) is more than the context of {title}; use {longest} or less"
        )
    accepted = map(plain_name, str(settings.accept_licence).split(","))
    if model.forbids_commercial_use and plain_name(str(model.licence)) not in accepted:
        problems.add(
            f"{prop} ({title}) is licensed under {model.licence}, which forbids "
            f"commercial use; if yours is allowed, set accept_licence to {model.licence!r}"
        )


def _check_calibration(problems: Problems, model: Served, fitted: Scoring) -> None:
    """What only the container can know, it compares before it takes traffic."""
    if differences := fitted.differences(model.scoring(fitted) or fitted):
        problems.add(
            f"{model.calibration_prop} does not apply here: {'; '.join(differences)}. Use the "
            "model, layout, instruction and orders that it was fitted with, or run "
            "`decisions calibrate` again"
        )


def _check_beside_ranker(
    problems: Problems, settings: RuntimeSettings, first: Model, fallback: Model
) -> None:
    if settings.fallback_when_unsure:
        prop, ranker = ("model", first) if first.is_ranker else ("fallback", fallback)
        problems.add(
            f"fallback_when_unsure would never apply, because {prop} ({ranker.source}) is "
            f"{_RANKER}; remove it"
        )
    if fallback.is_ranker and not first.may_be_trained:
        fix = (
            "remove one" if first.is_ranker else "make the ranker the model, and this its fallback"
        )
        problems.add(
            f"fallback ({fallback.source}) would never be asked, because model ({first.source}) "
            f"ranks too; {fix}"
        )


def _check_fallback_is_used(
    problems: Problems,
    settings: RuntimeSettings,
    models: Sequence[Model],
    calibration: Calibration | None,
) -> None:
    first, fallback = models
    if first.sha256 and first.sha256 == fallback.sha256:
        problems.add(
            f"fallback ({fallback.source}) is the model itself; name another, or remove it"
        )
    elif first.is_ranker or fallback.is_ranker:
        _check_beside_ranker(problems, settings, first, fallback)
    elif first.may_be_trained:
        return
    elif settings.fallback_when_unsure:
        if not flags_reviews(first, calibration):
            problems.add(
                f"fallback_when_unsure would never apply, because model ({first.source}) flags no "
                "answer; give it a calibration with a threshold"
            )
    elif not (
        (fallback.kind.chats and not first.kind.chats)
        or (fallback.projector_file and not first.projector_file)
    ):
        problems.add(
            f"fallback ({fallback.source}) would never be asked, because model ({first.source}) "
            "answers every question; set fallback_when_unsure and give the model a calibration "
            "with a threshold, or remove fallback"
        )
