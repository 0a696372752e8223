"""What the list of models says about a trained one: all that a caller needs to ask it."""

from collections.abc import Sequence
from typing import Any

from decision_core.classifier import Classifier
from decision_core.questions import unique_names
from decision_runtime.api.body import Reply


def with_questions(listing: Reply, classifiers: Sequence[Classifier | None]) -> Reply:
    """`classifiers` has one item for each listed model, which is None if it takes any question."""
    models = zip(listing["data"], classifiers, strict=True)
    return listing | {"data": [model | _trained(each) if each else model for model, each in models]}


def _trained(classifier: Classifier) -> dict[str, Any]:
    names = unique_names(each.name for each in classifier.questions)
    questions = dict(zip(names, (each.question for each in classifier.questions), strict=True))
    fields = [{"name": field.name, "kind": field.kind} for field in classifier.fields]
    return {"questions": questions, "fields": fields}
