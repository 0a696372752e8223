"""The figures of each class: of one option of one question."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from decision_core.questions import loose_identity
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.scores import accuracy_interval, share_interval
from decision_lab.grouping import grouped

#: Up to this many questions each stand alone, however seldom they are asked.
_FEW_QUESTIONS = 12
#: A question that is asked less often than this says little about its classes.
FEWEST_DECISIONS = 10
_MOST_PAIRS = 10


def by_question(predictions: Sequence[Prediction]) -> list[list[Prediction]]:
    """Among many questions, those that are seldom asked are pooled if their options are alike."""
    questions = grouped(predictions, lambda p: (p.key, loose_identity(p.question_text, p.options)))
    if len(questions) <= _FEW_QUESTIONS:
        return list(questions.values())
    rare = (p for asked in questions.values() if len(asked) < FEWEST_DECISIONS for p in asked)
    pools = grouped(rare, lambda prediction: frozenset(prediction.options))
    return [*(a for a in questions.values() if len(a) >= FEWEST_DECISIONS), *pools.values()]


def recurring_questions(predictions: Sequence[Prediction]) -> list[list[Prediction]]:
    """The questions worth reporting. If each case has options of its own, there are none."""
    questions = by_question(predictions)
    few = len(questions) <= _FEW_QUESTIONS
    return [asked for asked in questions if few or len(asked) >= FEWEST_DECISIONS]


def key_and_wording(asked: Sequence[Prediction]) -> dict[str, str | None]:
    """The `key` and the `question` of these predictions. Each is None if they differ in it."""
    first = asked[0]
    same_key = all(p.key == first.key for p in asked)
    same_wording = len({p.loose_wording for p in asked}) == 1
    return {
        "key": first.key if same_key else None,
        "question": first.question_text if same_wording else None,
    }


def class_figures(asked: Sequence[Prediction]) -> dict[str, Any]:
    """The figures of one question and its classes, from its `clustered` predictions.

    A failure lowers its label's recall, and no option's precision.
    """
    labelled = grouped(asked, lambda prediction: prediction.expected)
    answered = grouped(asked, lambda prediction: prediction.predicted)
    reviewed = any(prediction.needs_review for prediction in asked)
    classes = [
        _one_class(option, labelled.get(option, []), answered.get(option, []), reviewed=reviewed)
        for option in dict.fromkeys(asked[0].options)
        if option in labelled or option in answered
    ]
    commonest = max(classes, key=lambda figures: figures["labelled"])
    return {
        **key_and_wording(asked),
        "count": len(asked),
        "distinct_cases": len({prediction.group for prediction in asked}),
        "accuracy": sum(figures["correct"] for figures in classes) / len(asked),
        "accuracy_interval": accuracy_interval(asked),
        "majority_label": commonest["option"],
        "majority_accuracy": commonest["labelled"] / len(asked),
        "macro_f1": math.fsum(figures["f1"] for figures in classes) / len(classes),
        "auc": _auc(asked),
        "classes": classes,
    }


def confusion(asked: Sequence[Prediction]) -> dict[str, Any]:
    """Rows are labels and columns are answers, both in the order of `options`."""
    options = list(dict.fromkeys(asked[0].options))
    counts = Counter((prediction.expected, prediction.predicted) for prediction in asked)
    mistakes = (
        {"label": label, "answer": answer, "count": count}
        for (label, answer), count in counts.most_common()
        if answer not in (label, None)
    )
    return {
        "most_confused": list(mistakes)[:_MOST_PAIRS],
        "confusion": {
            "options": options,
            "counts": [[counts.get((label, answer), 0) for answer in options] for label in options],
            "failed": [counts[label, None] for label in options],
        },
    }


def _one_class(
    option: str, labelled: Sequence[Prediction], answered: Sequence[Prediction], *, reviewed: bool
) -> dict[str, Any]:
    hits = [prediction for prediction in answered if prediction.expected == option]
    either = [*labelled, *(prediction for prediction in answered if prediction.expected != option)]
    return {
        "option": option,
        "labelled": len(labelled),
        "answered": len(answered),
        "correct": len(hits),
        "precision": len(hits) / len(answered) if answered else None,
        "precision_interval": share_interval(hits, answered) if answered else None,
        "recall": len(hits) / len(labelled) if labelled else None,
        "recall_interval": share_interval(hits, labelled) if labelled else None,
        "f1": 2 * len(hits) / (len(labelled) + len(answered)),
        # F1 is no share of cases, but it rises with one: the hits among labelled or answered.
        "f1_interval": [2 * end / (1 + end) for end in share_interval(hits, either)],
        "review": _review(labelled, hits) if reviewed else None,
    }


def _review(labelled: Sequence[Prediction], hits: Sequence[Prediction]) -> dict[str, int]:
    caught = sum(not prediction.needs_review for prediction in hits)
    to_review = sum(bool(prediction.needs_review) for prediction in labelled)
    return {"caught": caught, "to_review": to_review, "missed": len(labelled) - caught - to_review}


def _auc(asked: Sequence[Prediction]) -> float | None:
    """With two options: the chance that a case of one outranks a case of the other."""
    if len(asked[0].options) != 2:
        return None
    option = asked[0].options[0]
    scored = [
        (p.probabilities[p.options.index(option)], p.expected == option)
        for p in asked
        if p.probabilities is not None
    ]
    wins, positives, negatives = 0.0, 0, 0
    for _, tied in sorted(grouped(scored, lambda item: item[0]).items()):
        here = sum(positive for _, positive in tied)
        wins += here * (negatives + (len(tied) - here) / 2)
        positives, negatives = positives + here, negatives + len(tied) - here
    return wins / (positives * negatives) if positives and negatives else None
