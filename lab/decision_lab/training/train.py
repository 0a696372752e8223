"""From labelled cases to a calibrated classifier, and its answers to cases that it did not see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from decision_core.calibration_methods import Identity
from decision_core.classifier import Classifier, TrainedQuestion
from decision_lab.calibration.calibrate import Fit, Served, fit_each
from decision_lab.calibration.targets import Target
from decision_lab.cases.case import Case, Label
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import clustered, own_group, part_copies
from decision_lab.evaluation.predictions import Prediction
from decision_lab.grouping import grouped
from decision_lab.progress import log, progress_bar
from decision_lab.training.cautions import giveaways, scarce_options, too_long
from decision_lab.training.embedding import embed_all
from decision_lab.training.encoders import find_encoder, suited_encoder
from decision_lab.training.experts import Examples, fit_idf
from decision_lab.training.familiarity import find_familiar
from decision_lab.training.fields import Schema, infer_schema
from decision_lab.training.learning import STEPS, Learned, assign_folds, learn
from decision_lab.training.lessons import FEWEST_CASES, Lesson
from decision_runtime.errors import InvalidRequest
from decision_runtime.trained.embedder import PROBE
from decision_runtime.trained.heads import Array, Features, Head, Heads
from decision_runtime.trained.states import State, StateReader

# With fewer different values, a text is a setting that later requests will have too.
_FEWEST_QUERIES = 50


@dataclass(frozen=True, kw_only=True)
class Trained:
    classifier: Classifier
    encoder_file: Path
    fits: Sequence[Fit]
    predictions: Sequence[Prediction]
    """Each is from a head that did not learn from its case."""
    curve: Sequence[dict[str, float]]
    notes: Sequence[str]


def read_states(cases: Sequence[Case], types: Mapping[str, str]) -> tuple[Schema, list[State]]:
    usual = [c for c in cases if not c.labels or any(x.expected in x.options for x in c.labels)]
    schema = infer_schema([case.state for case in usual], types)
    reader = StateReader(schema.fields, schema.left_out)

    def read(case: Case) -> State:
        try:
            return reader.read(case.state)
        except InvalidRequest:  # It has only fields that were left out.
            return reader.read({schema.fields[0].name: None})

    return schema, list(map(read, cases))


def choose_encoder(states: Sequence[State]) -> str:
    if not (texts := [text for state in states for text in state.texts]):
        return "english"
    name = suited_encoder(texts)
    which = "The texts are in English" if name == "english" else "Not all texts are in English"
    log.info(f"{which}, so the encoder is {name}. To choose another, give --encoder.")
    return name


# The matrices are small, so more threads gain little, and on a busy machine they lose much.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def train(
    cases: Sequence[Case],
    lessons: Sequence[Lesson],
    target: Target | None = None,
    encoder_name: str | None = None,
    types: Mapping[str, str] | None = None,
) -> Trained:
    blanks = checked_blanks(cases, lessons, target)
    schema, states = read_states(cases, types or {})
    notes = schema.notes
    if schema.fields[0].name is not None:
        log.info(schema.describe())
    on_topic = sorted({row for lesson in lessons for row in lesson.rows})
    encoder, file = find_encoder(encoder_name or choose_encoder([states[at] for at in on_topic]))
    texts, width = [text for state in states for text in state.texts], len(states[0].texts)
    embedded, tokens = embed_all(file, encoder.part_tokens, [PROBE, *texts])
    notes += too_long(cases, tokens[1:].reshape(len(cases), width).sum(axis=1))
    vectors = embedded[1:].reshape(len(cases), width, embedded.shape[1])
    idf = fit_idf(text for at in on_topic for text in states[at].texts) if width > 1 else None
    features = Features.of(states, idf).with_vectors(vectors)
    finest = max(lessons, key=lambda lesson: len(lesson.options))
    classes = np.full(len(cases), -1)
    classes[finest.rows] = _targets(finest).argmax(axis=1)
    familiar, far_if_new = find_familiar(vectors[on_topic], classes[on_topic])
    is_far = dict(zip(on_topic, far_if_new.tolist(), strict=True))

    def is_unfamiliar(row: int, *, as_served: bool) -> bool:
        far = any(familiar.far(vectors[row])) if as_served else is_far[row]
        return far or bool(states[row].problems)

    learned: list[Learned] = []
    answers: list[Prediction] = []
    evidence: list[Prediction] = []
    served: dict[tuple[str | None, str], Sequence[float]] = {}
    with progress_bar("Fitting", STEPS * len(lessons), "steps") as progress:
        for at, (lesson, blank) in enumerate(zip(lessons, blanks, strict=True)):
            examples = Examples(features.take(np.array(lesson.rows)), _targets(lesson))
            folds, copies = _folds(blank, examples, [states[row].texts for row in lesson.rows])
            notes += scarce_options(lesson, examples)
            notes += giveaways(lesson, examples, states[0], folds)
            learned.append(learn(examples, folds, progress.update, copies))
            head = learned[-1].head
            served |= _recurring(blank, head, examples.features)
            held_out = learned[-1].held_out.tolist()
            for each, raw, row in zip(blank, held_out, lesson.rows, strict=True):
                answer = replace(each, probabilities=raw)
                answers.append(replace(answer, unfamiliar=is_unfamiliar(row, as_served=False)))
                recurs = (each.question_hash, each.state_hash) in served
                evidence.append(replace(answer, unfamiliar=is_unfamiliar(row, as_served=recurs)))
            for row, label in lesson.off_topic.items():
                answer = replace(
                    _blank(cases[row], label, lesson, at),
                    probabilities=head.probabilities(features.take(np.array([row])))[0].tolist(),
                    unfamiliar=is_unfamiliar(row, as_served=True),
                )
                answers.append(answer)
                evidence.append(answer)
    # The experts' shares have calibrated the heads. Only a promise about a class may need more.
    is_by_class = target is not None and bool(target.recall or target.precision)
    fits = fit_each(evidence, target, None if is_by_class else Identity.name, served)
    rules = {fit.rule.questions[0]: fit.rule for fit in fits}
    predictions = []
    for answer in answers:
        probabilities, unsure = rules[str(answer.question_hash)].apply(answer.probabilities or ())
        predictions.append(
            replace(
                answer,
                probabilities=probabilities,
                raw_probabilities=answer.probabilities,
                calibrated=True,
                needs_review=unsure or answer.unfamiliar,
            )
        )
    questions = [
        TrainedQuestion(
            name=each.name,
            question=each.question,
            options=each.options,
            rule=rules[str(at)].to_json(),
        )
        for at, each in enumerate(lessons)
    ]
    arrays = Heads([each.head for each in learned], familiar, embedded[0], idf).pack()
    return Trained(
        classifier=Classifier(
            encoder=encoder,
            cases=len(on_topic),
            fields=schema.fields,
            left_out=schema.left_out,
            questions=questions,
            arrays=arrays,
        ),
        encoder_file=file.path,
        fits=fits,
        predictions=predictions,
        curve=_curve(learned),
        notes=notes,
    )


def checked_blanks(
    cases: Sequence[Case], lessons: Sequence[Lesson], target: Target | None
) -> list[list[Prediction]]:
    """Each lesson's unanswered cases. It refuses too few of them, or a target's mistyped option."""
    blanks = [_unanswered(lesson, at, cases) for at, lesson in enumerate(lessons)]
    if target:
        target.class_promises({str(at): each for at, each in enumerate(blanks)})
    return blanks


def _blank(case: Case, label: Label, lesson: Lesson, at: int) -> Prediction:
    label = replace(label, options=lesson.options)
    return Prediction.unanswered(case, label, "", question_hash=str(at))


def _unanswered(lesson: Lesson, at: int, cases: Sequence[Case]) -> list[Prediction]:
    blank = [
        _blank(cases[row], label, lesson, at)
        for row, label in zip(lesson.rows, lesson.labels, strict=True)
    ]
    if (distinct := len({each.group for each in clustered(blank)})) < FEWEST_CASES:
        raise BadInputError(
            f"{lesson.title} has {distinct} distinct cases, and training needs {FEWEST_CASES} or "
            "more; about ten of each class is a useful start"
        )
    return blank


def _folds(
    blank: Sequence[Prediction], examples: Examples, texts: Sequence[Sequence[str]]
) -> tuple[Array, list[int]]:
    """Each row's fold, and the rows that are copies of a text."""
    if not examples.features.vectors.size:
        # However wordy a category is, only its other rows can teach it.
        return assign_folds(list(map(own_group, blank)), examples.labels), []
    distinct, _ = part_copies(blank)
    groups = [each.group for each in clustered(blank)]
    # A query that comes with several candidates stays in one fold, since later ones will be new.
    by_field = [each for each in zip(*texts, strict=True) if len(set(each)) >= _FEWEST_QUERIES]
    queries = min(by_field, key=lambda each: len(set(each)), default=groups)
    if len(texts[0]) > 1 and 2 * len(set(queries)) <= len(set(groups)):
        query_of = dict(zip(groups, queries, strict=True))
        groups = [query_of[group] or group for group in groups]
    folds = assign_folds(groups, examples.labels)
    return folds, [row for row in range(len(blank)) if row not in distinct]


def _recurring(blank: Sequence[Prediction], head: Head, features: Features) -> Served:
    states = grouped(range(len(blank)), lambda at: (blank[at].question_hash, blank[at].state_hash))
    return {
        state: head.probabilities(features.take(np.array(rows[:1])))[0].tolist()
        for state, rows in states.items()
        if len(rows) > 1
    }


def _targets(lesson: Lesson) -> Array:
    places = {option: at for at, option in enumerate(lesson.options)}
    targets = np.zeros((len(lesson.rows), len(places)))
    for row, target in zip(targets, lesson.targets, strict=True):
        row[[places[option] for option in target]] = list(target.values())
    return np.asarray(targets / targets.sum(axis=1, keepdims=True))


def _curve(learned: Sequence[Learned]) -> list[dict[str, float]]:
    totals = np.sum([each.curve for each in learned], axis=0).tolist()
    return [{"labels": labels, "accuracy": right / tested} for labels, right, tested in totals]
