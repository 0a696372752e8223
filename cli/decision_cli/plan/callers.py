"""Whether an endpoint still answers what its callers ask today."""

from collections.abc import Iterator, Sequence

from decision_cli.plan.findings import Finding, Level, Said, Topic, quoted, some
from decision_cli.plan.hosted import Hosted
from decision_core.provisioning.summary import ModelSummary, NamedQuestion
from decision_core.questions import loosely


def callers(was: Hosted, now: Hosted) -> Iterator[Finding]:
    said = [*_limits(was, now), *_questions(was, now)]
    if not now.has_weights_of(was):
        said += _refusals(was, now, now.models(), "")
    trial = now.models(candidate=True)
    is_new = trial != was.models(candidate=True) or _candidate(was) != "share"
    if is_new and _candidate(now) == "share":
        said += _refusals(was, now, trial, " by the candidate")
    return (Finding(Topic.CALLERS, now.name, *each) for each in said)


def _candidate(hosted: Hosted) -> str | None:
    return hosted.summary.candidate if hosted.summary else None


def _answers_anything(models: Sequence[ModelSummary]) -> bool:
    return any(each.limited_to is None and not each.unread for each in models)


def _has_ranker(models: Sequence[ModelSummary]) -> bool:
    return any(each.kind == "ranker" for each in models)


def _asked(hosted: Hosted) -> Sequence[NamedQuestion]:
    """Without `questions=`, callers may ask whatever it was trained on."""
    trained = (question for each in hosted.models() for question in each.limited_to or ())
    return list(hosted.declared.values() or trained)


def _refusals(was: Hosted, now: Hosted, models: Sequence[ModelSummary], by: str) -> Iterator[Said]:
    if not _answers_anything(models):
        sides = (was.models(), models)
        if not all(sides) or any(each.unread for side in sides for each in side):
            yield f"a question may be refused{by}, as a template does not list them", Level.UNKNOWN
            return
        if _answers_anything(was.models()):
            known = [question.name for each in models for question in each.limited_to or ()]
            which = f"all but {some(known)}" if known else "all"
            detail = f"it answered any question, and now {which} would be refused{by}"
            yield detail, Level.NOTE if was.declared or now.declared else Level.STOP
        if _has_ranker(was.models()) and not _has_ranker(models):
            yield f"a request to rank would be refused{by}", Level.STOP
    for question in _asked(was):
        reasons = [model.why_not(question) for model in models]
        name = f"the question {quoted(question.name)}"
        if all(reasons):
            yield f"{name} would be refused{by}: {quoted(f'it {reasons[0]}', 600)}", Level.STOP
        elif reasons[0] and not was.models()[0].why_not(question):
            yield f"{name} would go to the fallback: {quoted(f'it {reasons[0]}', 600)}", Level.NOTE


def _questions(was: Hosted, now: Hosted) -> Iterator[Said]:
    """What differs in those that are still answered. `_refusals` has the others."""
    old, first = {each.name: each for each in _asked(was)}, now.models()[:1]
    for new in _asked(now):
        if not (question := old.get(new.name)) or any(m.why_not(question) for m in first):
            continue
        name = f"the question {quoted(new.name)}"
        if loosely(question.wording) != loosely(new.wording):
            yield f"{name} was {quoted(question.wording)}, and is {quoted(new.wording)}", Level.NOTE
        for verb, these, those in (("gains", new, question), ("loses", question, new)):
            if options := [each for each in these.options if each not in those.options]:
                yield f"{name} {verb} {some(options)}", Level.NOTE


def _limits(was: Hosted, now: Hosted) -> Iterator[Said]:
    for name, new in now.environment.items():
        old = was.environment.get(name)
        is_limit = name.startswith("SEMIF_MAX_") and f"{old}{new}".isdecimal()
        if is_limit and int(new) < int(str(old)):
            yield f"{quoted(name)} falls from {old} to {new}, so less is accepted", Level.NOTE
