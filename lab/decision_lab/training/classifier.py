"""From labelled cases to a calibrated classifier, and its answers to cases that it did not see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from decision_core.calibration import Rule
from decision_core.calibration_methods import Identity
from decision_core.classifier import Classifier, Encoder, TrainedQuestion
from decision_core.model_file import ModelFile
from decision_lab.calibration.rules import Fit, Served, fit_each
from decision_lab.calibration.targets import Target
from decision_lab.cases.case import Case
from decision_lab.evaluation.evidence import clustered, own_group, separate_copies
from decision_lab.evaluation.predictions import Prediction
from decision_lab.grouping import grouped
from decision_lab.progress import log, progress_bar
from decision_lab.training.cautions import leaking_fields, scarce_options, too_long
from decision_lab.training.datasets import Dataset, datasets_of
from decision_lab.training.embedding import embed_all
from decision_lab.training.encoders import find_encoder, suited_encoder
from decision_lab.training.ensemble import STEPS, CrossValidated, assign_folds, fit_ensemble
from decision_lab.training.estimators import LabelledFeatures, fit_idf
from decision_lab.training.fields import Schema, infer_schema
from decision_lab.training.novelty import fit_novelty_detector
from decision_runtime.errors import InvalidRequest
from decision_runtime.trained.embedder import PROBE
from decision_runtime.trained.heads import Array, Ensemble, Features, Heads, Idf, NoveltyDetector
from decision_runtime.trained.states import State, StateReader

# With fewer different values, a text is a setting that later requests will have too.
_FEWEST_QUERIES = 50


@dataclass(frozen=True, kw_only=True)
class TrainedClassifier:
    classifier: Classifier
    encoder_file: Path
    fits: Sequence[Fit]
    """Each question's calibration."""
    predictions: Sequence[Prediction]
    """Each is from an ensemble that did not learn from its case."""
    curve: Sequence[dict[str, float]]
    notes: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class _Encoded:
    """All the cases, as the estimators read them."""

    states: Sequence[State]
    vectors: Array
    """The embeddings, with the shape (cases, text fields, dimensions)."""
    tokens: Array
    probe: Array
    idf: Idf | None
    features: Features
    novelty: NoveltyDetector
    far_if_new: Mapping[int, bool]
    """For each on-topic row, whether it would be flagged had it not been learned from."""

    def is_unfamiliar(self, row: int, *, as_served: bool) -> bool:
        far = any(self.novelty.far(self.vectors[row])) if as_served else self.far_if_new[row]
        return far or bool(self.states[row].problems)


@dataclass(frozen=True, kw_only=True)
class _FittedQuestion:
    validated: CrossValidated
    held_out: Sequence[Prediction]
    evidence: Sequence[Prediction]
    """The same answers for calibration, where a repeated state is flagged as it will be served."""
    served: Served
    notes: Sequence[str]


# The matrices are small, so more threads gain little, and on a busy machine they lose much.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def train_classifier(
    cases: Sequence[Case], target: Target | None, encoder_name: str | None, types: Mapping[str, str]
) -> TrainedClassifier:
    schema, states = read_states(cases, types)
    cases = [replace(case, group=case.group or schema.group_of(case.state)) for case in cases]
    datasets = datasets_of(cases, target)
    if schema.fields[0].name is not None:
        log.info(schema.describe())
    encoder, file = find_encoder(encoder_name or choose_encoder(states, datasets))
    encoded = _encode(states, datasets, file, encoder)
    with progress_bar("Fitting", STEPS * len(datasets), "steps") as progress:
        fitted = [_fit_question(each, encoded, progress.update) for each in datasets]
    fits = _calibrate(fitted, target)
    rules = {fit.rule.questions[0]: fit.rule for fit in fits}
    questions = [
        TrainedQuestion(
            name=each.name,
            question=each.question,
            options=each.options,
            rule=rules[each.key].to_json(),
        )
        for each in datasets
    ]
    ensembles = [each.validated.ensemble for each in fitted]
    return TrainedClassifier(
        classifier=Classifier(
            encoder=encoder,
            cases=len(_on_topic_rows(datasets)),
            fields=schema.fields,
            left_out=schema.left_out,
            constants=schema.constants,
            questions=questions,
            arrays=Heads(ensembles, encoded.novelty, encoded.probe, encoded.idf).pack(),
        ),
        encoder_file=file.path,
        fits=fits,
        predictions=[_calibrated(answer, rules) for each in fitted for answer in each.held_out],
        curve=_curve([each.validated for each in fitted]),
        notes=[
            *schema.notes,
            *too_long(cases, encoded.tokens),
            *(note for each in fitted for note in each.notes),
        ],
    )


def read_states(cases: Sequence[Case], types: Mapping[str, str]) -> tuple[Schema, list[State]]:
    on_topic = [c for c in cases if not c.labels or not all(x.off_topic for x in c.labels)]
    schema = infer_schema([case.state for case in on_topic], types)
    reader = StateReader(schema.fields, schema.left_out)

    def read(case: Case) -> State:
        try:
            return reader.read(case.state)
        except InvalidRequest:  # It has only fields that were left out.
            return reader.read({schema.fields[0].name: None})

    return schema, list(map(read, cases))


def choose_encoder(states: Sequence[State], datasets: Sequence[Dataset]) -> str:
    if not (texts := [text for row in _on_topic_rows(datasets) for text in states[row].texts]):
        return "english"
    name = suited_encoder(texts)
    which = "The texts are in English" if name == "english" else "Not all texts are in English"
    log.info(f"{which}, so the encoder is {name}. To choose another, give --encoder.")
    return name


def _on_topic_rows(datasets: Sequence[Dataset]) -> list[int]:
    return sorted({row for dataset in datasets for row in dataset.rows})


def _encode(
    states: Sequence[State], datasets: Sequence[Dataset], file: ModelFile, encoder: Encoder
) -> _Encoded:
    on_topic, shape = _on_topic_rows(datasets), (len(states), len(states[0].texts))
    texts = [text for state in states for text in state.texts]
    embedded, tokens = embed_all(file, encoder, [PROBE, *texts])
    vectors = embedded[1:].reshape(*shape, embedded.shape[1])
    idf = fit_idf(text for row in on_topic for text in states[row].texts) if shape[1] > 1 else None
    finest = max(datasets, key=lambda dataset: len(dataset.options))
    classes = np.full(len(states), -1)
    classes[finest.rows] = _targets(finest).argmax(axis=1)
    novelty, far_if_new = fit_novelty_detector(vectors[on_topic], classes[on_topic])
    return _Encoded(
        states=states,
        vectors=vectors,
        tokens=tokens[1:].reshape(shape).sum(axis=1),
        probe=embedded[0],
        idf=idf,
        features=Features.of(states, idf).with_vectors(vectors),
        novelty=novelty,
        far_if_new=dict(zip(on_topic, far_if_new.tolist(), strict=True)),
    )


def _fit_question(
    dataset: Dataset, encoded: _Encoded, step: Callable[[], object]
) -> _FittedQuestion:
    examples = LabelledFeatures(encoded.features.take(np.array(dataset.rows)), _targets(dataset))
    texts = [encoded.states[row].texts for row in dataset.rows]
    folds, copies = _folds(dataset.unanswered, examples, texts)
    notes = [
        *scarce_options(dataset, examples),
        *leaking_fields(dataset, examples, encoded.states[0], folds),
    ]
    validated = fit_ensemble(examples, folds, step, copies)
    served = _recurring(dataset.unanswered, validated.ensemble, examples.features)

    def answer(row: int, unanswered: Prediction, raw: Array, *, as_served: bool) -> Prediction:
        unfamiliar = encoded.is_unfamiliar(row, as_served=as_served)
        return replace(unanswered, probabilities=raw.tolist(), unfamiliar=unfamiliar)

    held_out, evidence, off_topic = [], [], []
    for row, each, raw in zip(dataset.rows, dataset.unanswered, validated.held_out, strict=True):
        held_out.append(answer(row, each, raw, as_served=False))
        evidence.append(answer(row, each, raw, as_served=(dataset.key, each.state_hash) in served))
    for row, each in dataset.off_topic.items():  # the final model did not learn from these
        [raw] = validated.ensemble.probabilities(encoded.features.take(np.array([row])))
        off_topic.append(answer(row, each, raw, as_served=True))
    return _FittedQuestion(
        validated=validated,
        held_out=held_out + off_topic,
        evidence=evidence + off_topic,
        served=served,
        notes=notes,
    )


def _calibrate(fitted: Sequence[_FittedQuestion], target: Target | None) -> list[Fit]:
    evidence = [answer for each in fitted for answer in each.evidence]
    served = {state: answer for each in fitted for state, answer in each.served.items()}
    # The ensemble's weights already calibrate it. Only a promise about a class may need more.
    is_by_class = target is not None and bool(target.recall or target.precision)
    return fit_each(evidence, target, None if is_by_class else Identity.name, served)


def _calibrated(answer: Prediction, rules: Mapping[str, Rule]) -> Prediction:
    probabilities, unsure = rules[str(answer.question_hash)].apply(answer.probabilities or ())
    return replace(
        answer,
        probabilities=probabilities,
        raw_probabilities=answer.probabilities,
        calibrated=True,
        needs_review=unsure or answer.unfamiliar,
    )


def _folds(
    unanswered: Sequence[Prediction], examples: LabelledFeatures, texts: Sequence[Sequence[str]]
) -> tuple[Array, list[int]]:
    """Each row's fold, and the rows that are copies of a text."""
    if not examples.features.vectors.size:
        # With no text, equal states are not copies: a category is learned from its other rows.
        return assign_folds(list(map(own_group, unanswered)), examples.labels), []
    distinct, _ = separate_copies(unanswered)
    groups = [each.group for each in clustered(unanswered)]
    # A query that comes with several candidates stays in one fold, since later ones will be new.
    by_field = [each for each in zip(*texts, strict=True) if len(set(each)) >= _FEWEST_QUERIES]
    queries = min(by_field, key=lambda each: len(set(each)), default=groups)
    if len(texts[0]) > 1 and 2 * len(set(queries)) <= len(set(groups)):
        query_of = dict(zip(groups, queries, strict=True))
        groups = [query_of[group] or group for group in groups]
    folds = assign_folds(groups, examples.labels)
    return folds, [row for row in range(len(unanswered)) if row not in distinct]


def _recurring(unanswered: Sequence[Prediction], ensemble: Ensemble, features: Features) -> Served:
    """The final model's answers to the states that repeat, which requests will repeat too."""
    states = grouped(
        range(len(unanswered)), lambda at: (unanswered[at].question_hash, unanswered[at].state_hash)
    )
    return {
        state: ensemble.probabilities(features.take(np.array(rows[:1])))[0].tolist()
        for state, rows in states.items()
        if len(rows) > 1
    }


def _targets(dataset: Dataset) -> Array:
    places = {option: at for at, option in enumerate(dataset.options)}
    targets = np.zeros((len(dataset.rows), len(places)))
    for row, target in zip(targets, dataset.targets, strict=True):
        row[[places[option] for option in target]] = list(target.values())
    return np.asarray(targets / targets.sum(axis=1, keepdims=True))


def _curve(fitted: Sequence[CrossValidated]) -> list[dict[str, float]]:
    totals = np.sum([each.curve for each in fitted], axis=0).tolist()
    return [{"labels": labels, "accuracy": right / tested} for labels, right, tested in totals]
