"""Turns labelled cases into training examples, holds some out, and batches the others."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

from decision_core.questions import Option, Question, as_text
from decision_lab.cases.case import Case, Label
from decision_lab.cases.splitting import Splitter
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import clustered
from decision_lab.evaluation.predictions import Prediction
from decision_lab.grouping import grouped
from decision_lab.training.datasets import FEWEST_CASES, target_of
from decision_runtime.api import semif, system_one
from decision_runtime.api.images import Images
from decision_runtime.api.validation import validate
from decision_runtime.errors import RequestError

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 50, 500
_CASES_FOR_EACH_GENERAL = 16
_BATCHES_SORTED_TOGETHER = 16


@dataclass(frozen=True, kw_only=True)
class Example:
    """One question about one state."""

    place: str
    state: str
    question: Question
    target: Sequence[float]
    """The probability that each option should get."""

    def shuffled(self, rng: random.Random) -> "Example":
        order = list(range(len(self.target)))
        if self.question.kind == "score":
            order = rng.choice(self.question.orders(2))
        else:
            rng.shuffle(order)
        return self._with(order)

    def narrowed(self, most: int, rng: random.Random) -> "Example":
        """With the right option and some of the others. A scale keeps all its levels."""
        if self.question.kind == "score" or len(self.target) <= most:
            return self
        others = list(range(len(self.target)))
        right = others.pop(self.target.index(max(self.target)))
        return self._with(sorted([right, *rng.sample(others, most - 1)]))

    def reversed(self) -> "Example":
        return self._with(range(len(self.target))[::-1])

    def _with(self, order: Sequence[int]) -> "Example":
        total = math.fsum(self.target[at] for at in order)
        options = [self.question.options[at] for at in order]
        question = replace(self.question, options=options)
        return replace(self, question=question, target=[self.target[at] / total for at in order])

    @property
    def answer(self) -> tuple[str, str]:
        """Its question, and the option that is right."""
        right = self.question.options[self.target.index(max(self.target))]
        return as_text(self.question.instructions), right.key


def examples_of(cases: Iterable[Case]) -> list[Example]:
    examples, questions = [], dict[int, Question]()
    for case in _on_topic(cases):
        try:
            state = _state(case)
            for label in case.labels:
                # A table's rows share one question, which may have 255 options.
                if (question := questions.get(id(label.question))) is None:
                    question = questions[id(label.question)] = _question(case, label)
                given = target_of(label)
                target = [given.get(option.key, 0.0) for option in question.options]
                examples.append(
                    Example(place=case.place, state=state, question=question, target=target)
                )
        except RequestError as error:
            raise BadInputError(f"{case.place}: {error}") from error
    return examples


def hold_out(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The training cases and the held-out ones. Copies and groups stay on one side."""
    cases = _on_topic(cases)
    firsts = clustered([Prediction.unanswered(case, case.labels[0], "") for case in cases])
    groups = grouped(range(len(cases)), lambda at: firsts[at].group)
    if len(groups) < FEWEST_CASES:
        raise BadInputError(
            f"there are {len(groups)} distinct cases, and tuning needs {FEWEST_CASES} or more; "
            "it seldom helps with fewer than several hundred"
        )
    # A case that was picked for review because it was hard may back no figure.
    fair = {name: g for name, g in groups.items() if any(cases[at].picked is None for at in g)}
    groups = fair if len(fair) >= FEWEST_CASES else groups
    count = min(max(len(groups) // 10, min(len(groups) // 5, _FEWEST_HELD_OUT)), _MOST_HELD_OUT)
    rows = (at for group in groups.values() for at in group)
    held = set(
        Splitter(rows, lambda at: firsts[at].group, lambda at: firsts[at].expected).sample(count)
    )
    return [c for at, c in enumerate(cases) if at not in held], [cases[at] for at in sorted(held)]


def batches(
    examples: Sequence[Example], general: Sequence[Example], size: int, epoch: int
) -> list[list[Example]]:
    """One pass over the examples. It is the same every time, so a run can resume within it."""
    rng = random.Random(epoch)
    extra = len(examples) // _CASES_FOR_EACH_GENERAL
    mixed = [*examples, *islice(cycle(rng.sample(general, len(general))), extra)]
    rng.shuffle(mixed)
    found = []
    for pool in _parts(mixed, size * _BATCHES_SORTED_TOGETHER):
        # Prompts of like length need little padding.
        pool.sort(key=lambda each: len(each.state) + each.question.characters)
        found += _parts([each.shuffled(rng) for each in pool], size)
    rng.shuffle(found)
    return found


def baseline_loss(learned: Sequence[Example], held_out: Sequence[Example]) -> float:
    """The loss of a model that knows how common each answer is, and does not read the state."""
    answers = Counter(each.answer for each in learned)
    asked = Counter(each.answer[0] for each in learned)
    return -math.fsum(
        math.log((answers[each.answer] + 1) / (asked[each.answer[0]] + len(each.target)))
        for each in held_out
    ) / len(held_out)


def _on_topic(cases: Iterable[Case]) -> list[Case]:
    """A language model learns to pick an option, and an off-topic label names none."""
    kept = (replace(c, labels=[each for each in c.labels if not each.off_topic]) for c in cases)
    return [case for case in kept if case.labels]


def _parts(items: list[Example], size: int) -> list[list[Example]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _state(case: Case) -> str:
    images = Images(dict(case.request), {})
    state = images.take_from_state(deepcopy(case.state))
    if images.urls:
        raise BadInputError(f"{case.place}: it has images, and only text can be tuned on")
    if "decision" not in case.request:
        validate(system_one.Request, dict[str, Any](case.request))
    return as_text(state)


def _question(case: Case, label: Label) -> Question:
    if "decision" not in case.request:
        return system_one.read_question(label.key, label.question, ["questions", label.key])
    [decision] = semif.parse(dict(case.request), 1).by_field().values()
    options = [
        Option(key=each.id, description=None, text=each.description or each.id)
        for each in decision.options
    ]
    return Question(
        field="decision", key=label.key, instructions=decision.question, options=options
    )
