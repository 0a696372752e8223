"""Checks that the callers' questions would be answered as they are asked."""

from collections.abc import Sequence

from decision_cdk._validation import Problems
from decision_cdk.workloads.served import Served
from decision_core.provisioning.summary import NamedQuestion
from decision_core.questions import Question, quoted

_RETRAIN = "train the model on the question as it is asked, or change the file with the callers"


def route(
    problems: Problems, models: Sequence[Served], questions: Sequence[NamedQuestion]
) -> list[tuple[Served, NamedQuestion]]:
    """Each question that passes, with the model that is the first to answer it."""
    if unread := [each for each in models if each.model._has_unknown_questions]:
        problems.add(
            f"questions cannot be checked against {unread[0]}, whose own questions only its file "
            "tells; use the file of `decisions publish` or the GGUF itself, and build any release "
            "again from that"
        )
        return []
    asked, first, routes = [each.asked for each in questions], models[0], []
    for named, question in zip(questions, asked, strict=True):
        passes_on = not first.model.kind.is_language_model and first.why_not(question)
        answering = models[-1] if passes_on else first
        # It would be answered, but by a slower model with other answers, and nobody would know.
        lost = _lost(first, question, asked) if answering is not first else None
        if lost:
            problems.add(
                f"question {named.name!r} would move from {first} to the fallback, because it "
                f"{lost}; {_RETRAIN}"
            )
        elif fault := answering.why_not(question):
            fix = _RETRAIN if answering.model.is_trained else _fix_for(answering)
            problems.add(f"{answering} would refuse question {named.name!r}, which {fault}; {fix}")
        else:
            routes.append((answering, named))
            _check_covered(problems, answering, question)
            if answering is first and first.settings.fallback_when_unsure is True and models[1:]:
                _check_second_opinion(problems, models[1], question, asked)
    is_passed_over = all(each is not first for each, _ in routes)
    if len(routes) == len(questions) and first.model.is_trained and is_passed_over:
        problems.add(
            f"{first} answers none of the questions, so all would go to the fallback; {_RETRAIN}"
        )
    return routes


def _fix_for(model: Served) -> str:
    if model.is_ranker:
        return "give the endpoint a fallback for questions"
    return "shorten the question and its options, or raise max_tokens"


def _lost(model: Served, question: Question, asked: Sequence[Question]) -> str | None:
    """How it differs from a trained question that it seems meant for, and that no other asks."""
    taken = {match[0] for each in asked if (match := model.known.find(each))}
    if (nearest := model.known.nearest(question)) is not None and nearest not in taken:
        return model.why_not(question)
    for at, each in enumerate(model.named):
        if each.name == question.key and at not in taken:
            return f"is not the trained question of that name, {quoted(each.wording)}"
    return None


def _check_second_opinion(
    problems: Problems, fallback: Served, question: Question, asked: Sequence[Question]
) -> None:
    """A trained fallback may know only some of the questions."""
    if not (fault := fallback.why_not(question)):
        _check_covered(problems, fallback, question)
    elif fallback.model.kind.is_language_model or _lost(fallback, question, asked):
        problems.add(
            f"{fallback} could give no second opinion on question {question.key!r}, which {fault}"
        )


def _check_covered(problems: Problems, model: Served, question: Question) -> None:
    if not model.calibration or model.rule_for(model.hashes(question)):
        return
    fitted = [
        Question.of("", each) for rule in model.calibration.rules for each in rule.asked.values()
    ]
    problems.add(
        f"{model.calibration_prop} does not cover question {question.key!r}, "
        f'{_difference(question, fitted)}; ask exactly what its file lists under "asked", or run '
        "`decisions evaluate` and `decisions calibrate` on this question"
    )


def _difference(question: Question, fitted: Sequence[Question]) -> str:
    def differences(other: Question) -> list[str]:
        mine, theirs = ({o.key: o.text for o in each.options} for each in (question, other))
        found = {
            f"the type {other.kind}": other.kind != question.kind,
            f"the wording {quoted(other.instructions)}": other.instructions
            != question.instructions,
            f"no option {_listed(mine.keys() - theirs.keys())}": mine.keys() - theirs.keys(),
            f"the option {_listed(theirs.keys() - mine.keys())}": theirs.keys() - mine.keys(),
            "another order of options": mine.keys() == theirs.keys() and [*mine] != [*theirs],
            "other descriptions": any(theirs.get(key, text) != text for key, text in mine.items()),
        }
        return list(filter(found.get, found))

    nearest = min(map(differences, fitted), key=len, default=None)
    if not nearest:
        return "as it was fitted on other questions, or in another request format"
    return f"as the nearest that it was fitted on has {' and '.join(nearest)}"


def _listed(names: set[str]) -> str:
    return ", ".join(map(quoted, sorted(names)[:5]))
