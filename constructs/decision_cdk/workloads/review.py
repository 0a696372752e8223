"""What a reviewer is told of a container's models: who answers each question, and how well."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

from decision_cdk._validation import Problems
from decision_cdk.artifacts import Model
from decision_cdk.workloads.question_file import read_questions
from decision_cdk.workloads.question_rules import route
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.served import Served, served_models
from decision_core.calibration import Rule
from decision_core.calibration_methods import Bias, is_number
from decision_core.provisioning.evidence import (
    FEWEST_CASES,
    Evidence,
    Measured,
    Promise,
    Source,
    read_evidence,
)
from decision_core.provisioning.summary import ModelSummary, NamedQuestion, QuestionSummary
from decision_core.questions import Question, bare

_EVALUATE = "run `decisions evaluate` on what is deployed, and name that run in evaluation"


class Row(NamedTuple):
    model: Served
    asked: NamedQuestion | None
    """None for a ranking."""
    summary: QuestionSummary


@dataclass(frozen=True)
class Review:
    served: Sequence[Served]
    questions: Sequence[NamedQuestion] | None
    """What callers ask."""
    rows: Sequence[Row]
    min_accuracy: float | None

    @property
    def models(self) -> list[ModelSummary]:
        return [
            replace(each.summary, questions=[row.summary for row in self.rows if row.model is each])
            for each in self.served
        ]

    @property
    def unlisted(self) -> dict[str, Any]:
        """The callers' questions that no model's own file lists."""
        rows = (row for row in self.rows if row.model.model.kind.is_language_model)
        return {r.asked.name: r.asked.question for r in rows if r.asked and self.questions}


def review_models(problems: Problems, settings: RuntimeSettings, models: Sequence[Model]) -> Review:
    served = served_models(Problems(), settings, models)  # `check_models` reports a calibration
    questions = read_questions(problems, settings.questions)
    run = _read_run(problems, settings.evaluation, served)
    if settings.questions is None:
        subjects = _known_questions(served, run or ())
    else:
        routes = route(problems, served, questions) if questions else []
        subjects = [(model, each, model.hashes(each.asked)) for model, each in routes]
    rows = [
        Row(model, named, _summary(problems, served, run or (), model, named, hashes))
        for model, named, hashes in subjects
    ]
    rows += [
        Row(model, None, QuestionSummary(name=each.name, wording="", evidence=each.evidence))
        for each in run or ()
        if each.question is None and (model := _first_source(served, each)[0])
    ]
    # A wrong run, or a question that would be refused, is the cause of any missing figure.
    if run is not None and (rows or settings.questions is None):
        _check_floor(problems, settings.min_accuracy, rows, served)
        if run and not any(
            r.summary.evidence and r.summary.evidence.source == "evaluation" for r in rows
        ):
            problems.add(
                f"evaluation has none of the questions, as the model that answers them is asked; "
                f"{_EVALUATE}"
            )
    return Review(served, questions, rows, settings.min_accuracy)


def _read_run(problems: Problems, path: object, served: Sequence[Served]) -> list[Measured] | None:
    """Empty without the prop, and None if it is wrong."""
    if path is None:
        return []
    if not isinstance(path, str | PathLike):
        problems.add(f"evaluation ({path!r}) is not valid; pass the path of a run")
        return None
    try:
        run = read_evidence(Path(path).expanduser())
        faults = [fault for each in run if (fault := _mismatch(served, each))]
    except ValueError as error:
        faults = [str(error)]
    for fault in dict.fromkeys(faults):
        problems.add(f"evaluation ({fspath(path)!r}) {fault}")
    return None if faults else run


def _model_of(served: Sequence[Served], source: Source) -> Served | None:
    return next((each for each in served if each.model.sha256 == source.scoring.model_sha256), None)


def _first_source(served: Sequence[Served], measured: Measured) -> tuple[Served | None, Source]:
    source = min(measured.sources, key=lambda each: each.is_fallback)
    return _model_of(served, source), source


def _mismatch(served: Sequence[Served], measured: Measured) -> str | None:
    """Why these figures are not of what is deployed."""
    if not measured.sources:
        return (
            "does not say which weights answered: its requests failed, or it is a training's "
            f"report, whose figures the model brings itself; remove it, or {_EVALUATE}"
        )
    is_pair = len({each.is_fallback for each in measured.sources}) > 1
    for source in measured.sources:
        if (model := _model_of(served, source)) is None:
            deployed = " and ".join(
                f"{each} has {each.model.sha256 or 'no known checksum'}" for each in served
            )
            return f"is of weights with SHA-256 {source.scoring.model_sha256}, and {deployed}"
        scoring = model.scoring(source.scoring) or source.scoring
        if measured.question is None:  # a ranking has no orders
            scoring = replace(scoring, orders=source.scoring.orders)
        if differences := source.scoring.differences(scoring, "run"):
            return f"does not apply here: {'; '.join(differences)}; {_EVALUATE}"
        if is_pair and not (
            model.settings.fallback_when_unsure and source.is_fallback == (model is not served[0])
        ):
            return f"has a fallback's second opinions, which this endpoint lacks; {_EVALUATE}"
        # Thresholds decide which model answers, so a pair needs the very same ones.
        allowed = [model.calibration_hash, *([] if is_pair else [None])]
        if measured.question and source.calibration_hash not in allowed:
            return f"was run with another {model.calibration_prop}; {_EVALUATE}"
        own = (each.held_out["evidence"] for each in model.trained if each.held_out)
        if any(each["cases_hash"] == measured.evidence.cases_hash for each in own):
            return f"is of the very cases that {model} learned from; remove it, or use new cases"
    return None


def _known_questions(
    served: Sequence[Served], run: Sequence[Measured]
) -> list[tuple[Served, NamedQuestion, dict[str, int]]]:
    """Without `questions=`: those of the run, of the calibrations and of the trained models."""
    found: dict[object, tuple[Served, NamedQuestion, dict[str, int]]] = {}

    def add(model: Served, named: NamedQuestion, key: str | None) -> None:
        asked = named.asked
        match, hashes = model.known.find(asked), model.hashes(asked)
        hashes = hashes if match or not key else {key: len(asked.options)}
        found.setdefault((model.role, match[0] if match else key), (model, named, hashes))

    for each in run:
        model, source = _first_source(served, each)
        if model and each.question:
            add(model, NamedQuestion(each.name, each.question), source.question_hash)
    for model in served:
        for rule in model.calibration.rules if model.calibration else ():
            # A question that is seldom asked may be a part of its case.
            answers = rule.for_readers.get("answers")
            if len(rule.questions) == 1 and isinstance(answers, int) and answers >= FEWEST_CASES:
                for key, question in rule.asked.items():
                    match = model.known.find(Question.of("", question))
                    name = model.named[match[0]].name if match else "calibrated"
                    add(model, NamedQuestion(name, bare(question)), key)
        for named in model.named:
            add(model, named, None)
    return list(found.values())


def _summary(
    problems: Problems,
    served: Sequence[Served],
    run: Sequence[Measured],
    model: Served,
    named: NamedQuestion,
    hashes: dict[str, int],
) -> QuestionSummary:
    """The figures that hold under the deployed calibration. Any other is left out."""
    asked, fitted = named.asked, model.rule_for(hashes)
    trained = model.trained_as(asked)
    own = Rule.from_json(trained.rule) if trained else None
    held_out = (trained and trained.held_out) or {}
    changes_answers = bool(fitted) and any(r and isinstance(r.method, Bias) for r in (fitted, own))
    evidence = Evidence(**held_out["evidence"]) if held_out and not changes_answers else None
    promises, automated = [], None
    if fitted and fitted.has_threshold:
        closed = fitted.passes_nothing
        if len(fitted.questions) == 1:  # or else its figures are of a mix of questions
            promises, automated = (
                Promise.proved_in(fitted),
                fitted.for_readers.get("automated_share"),
            )
    elif fitted or (own and not model.calibration):
        closed = bool(own and own.passes_nothing)
        promises = [] if changes_answers else [Promise(**p) for p in held_out.get("promises", ())]
        automated = None if fitted else held_out.get("automated")
    else:  # The runtime lets no uncalibrated answer slip past a threshold or a trained question.
        is_near = model is not served[0] and served[0].known.near_miss(asked)
        closed = bool(is_near) or any(each.has_threshold for each in served)
    if measured := _measured_for(served, run, model, asked, hashes):
        evidence = measured.evidence
        if _first_source(served, measured)[1].calibration_hash == model.calibration_hash:
            automated = measured.automated
        elif changes_answers:
            problems.add(
                f"evaluation was run without {model.calibration_prop}, which changes answers to "
                f"question {named.name!r}; {_EVALUATE}"
            )
    match = model.known.find(asked)
    whole = model.named[match[0]].options if match else []
    left_out = [name for at, name in enumerate(whole) if match and at not in match[1]]
    is_own_rule = fitted and fitted.has_threshold and next(iter(hashes)) in fitted.questions
    promises = [] if closed else promises
    return QuestionSummary(
        name=named.name,
        wording=named.wording,
        evidence=evidence,
        promises=promises,
        automated=0.0 if closed else automated if is_number(automated) else None,
        flags_everything=closed,
        left_out=left_out,
        is_weakened=bool(left_out and not is_own_rule)
        and any(each.measure == "accuracy" for each in promises),
    )


def _measured_for(
    served: Sequence[Served],
    run: Sequence[Measured],
    model: Served,
    asked: Question,
    hashes: dict[str, int],
) -> Measured | None:
    """A trained model's run may have offered more options than callers do, or another order."""
    match, found = model.known.find(asked), []
    for each in run:
        answering, source = _first_source(served, each)
        if answering is not model or each.question is None:
            continue
        other = model.known.find(Question.of("", each.question))
        is_within = match and other and match[0] == other[0] and {*match[1]} <= {*other[1]}
        if is_within or source.question_hash in hashes:
            found.append((len(other[1]) if other else 0, -each.evidence.cases, each))
    return min(found, key=lambda each: each[:2])[2] if found else None


def _check_floor(
    problems: Problems, floor: object, rows: Sequence[Row], served: Sequence[Served]
) -> None:
    if floor is None or not problems.check_known("min_accuracy", floor):
        return
    if not (is_number(floor) and isinstance(floor, int | float) and 0 < floor <= 1):
        problems.add(f"min_accuracy ({floor!r}) is not valid; use a share above 0, such as 0.9")
        return
    prop = f"min_accuracy ({floor:g})"
    # A fallback's figures say nothing of the model before it, unless that only ranks.
    first = next((each for each in served if not each.is_ranker), served[0])
    if not any(row.asked and row.model is first for row in rows):
        fix = "a ranking has no accuracy, so remove it" if first.is_ranker else _EVALUATE
        problems.add(f"{prop} cannot be checked, because {first} brings no figures; {fix}")
    for model, _, summary in (row for row in rows if row.asked):
        evidence, subject = summary.evidence, f"{model} on question {summary.name!r}"
        if evidence is None or evidence.measure != "accuracy":
            has = f"only {evidence}" if evidence else "no figures that hold as it is deployed"
            problems.add(f"{prop} cannot be checked for {subject}, which has {has}; {_EVALUATE}")
        elif evidence.value < floor:
            problems.add(
                f"{prop} is not met by {subject}, which has {evidence}; deploy a better model, or "
                "lower the floor"
            )
