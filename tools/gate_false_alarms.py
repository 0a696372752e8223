"""Measures how often `decisions compare --fail-if-worse` fails, on seeded runs with 77 classes.

python -m tools.gate_false_alarms

Each class has 40 cases. Each run gets each case right with a chance of 80%, independently.
"""

import random

from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.significance import class_changes, differences, paired

OPTIONS = [f"intent {number}" for number in range(77)]
CASES_OF_A_CLASS, RECALL = 40, 0.8
#: The second run's recall of one class, and the number of comparisons.
TRIALS = {RECALL: 300, 0.3: 50}
SURE_OF = {option: [float(option == other) for other in OPTIONS] for option in OPTIONS}


def seeded_run(chance: random.Random, recall_of_first_class: float) -> list[Prediction]:
    predictions = []
    for row, label in enumerate(OPTIONS * CASES_OF_A_CLASS):
        answer = label
        if chance.random() >= (recall_of_first_class if label == OPTIONS[0] else RECALL):
            answer = OPTIONS[OPTIONS.index(label) - chance.randrange(1, len(OPTIONS))]
        name = str(row)
        predictions.append(
            Prediction(
                id=name,
                key="intent",
                file="seeded",
                row=row,
                group=name,
                state=name,
                state_hash=name,
                request_hash=name,
                question={},
                options=OPTIONS,
                expected=label,
                probabilities=SURE_OF[answer],
            )
        )
    return predictions


def main() -> None:
    chance = random.Random(0)
    for recall, trials in TRIALS.items():
        failures = by_class = 0
        for _ in range(trials):
            pairs = paired(seeded_run(chance, RECALL), seeded_run(chance, recall))
            by_class += (lost := any(change.better == "first" for change in class_changes(pairs)))
            failures += lost or differences(pairs)[0].better == "first"
        print(f"One class at {recall:.0%}: {failures} of {trials} fail, {by_class} for a class.")


if __name__ == "__main__":
    main()
