"""Takes out of a run's figures whatever quotes a case, or names a file or a host."""

import re

from decision_lab.evaluation.metrics import Metrics

_PATH_OR_URL = re.compile(r"[/\\:]")


def shareable(metrics: Metrics) -> Metrics:
    """A page that is given this, and no predictions, has nothing else to show."""
    # A question about one case alone is a part of that case, and so are its options.
    questions = [question for question in metrics["questions"] if question["distinct_cases"] > 1]
    wordings = {question["question"] for question in questions}
    return metrics | {
        "files": [],
        "target": "",
        "model": None if _PATH_OR_URL.search(metrics["model"] or "") else metrics["model"],
        "questions": questions,
        "by_file": {f"File {n}": part for n, part in enumerate(metrics["by_file"].values(), 1)},
        "by_question": {
            text if text in wordings else f"Question {number}": part
            for number, (text, part) in enumerate(metrics["by_question"].items(), 1)
        },
    }
