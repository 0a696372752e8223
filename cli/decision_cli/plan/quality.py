"""Whether an endpoint's answers get better or worse, by the figures in its templates."""

from collections.abc import Iterator, Sequence
from math import hypot

from decision_cli.plan.findings import Finding, Level, Said, Topic, counted, quoted, some
from decision_cli.plan.hosted import Hosted
from decision_core.names import Env
from decision_core.provisioning.evidence import Evidence
from decision_core.provisioning.summary import ModelSummary, QuestionSummary
from decision_core.questions import loosely

#: A fall in the automated share of this much stops a deploy. The share has no interval.
_LARGE_FALL = 0.1
_PROMPT = (Env.INSTRUCTION, Env.LAYOUT, Env.ORDERS)
_FLAGGING = (Env.CALIBRATION, Env.FALLBACK_CALIBRATION, Env.FALLBACK_WHEN_UNSURE)


def quality(was: Hosted | None, now: Hosted) -> Iterator[Finding]:
    def differ(names: tuple[str, ...]) -> bool:
        """A long value continues in NAME_2 and so on."""
        old, new = was.environment if was else {}, now.environment
        return bool(was) and any(old.get(n) != new.get(n) for n in old | new if n.startswith(names))

    is_other = was is not None and (
        differ(_PROMPT)
        or not now.has_weights_of(was)
        or any(now.declared.get(name, each) != each for name, each in was.declared.items())
    )
    old = was.models() if was else []
    said = list(_compared(old, now.models(), is_other=is_other, is_declared=bool(now.declared)))
    for name in (Env.CALIBRATION, Env.FALLBACK_CALIBRATION):
        if was and name in was.environment and name not in now.environment:
            said.append((f"{quoted(name)} goes, with its thresholds for review", Level.STOP))
    floor, new_floor = (each and each.summary and each.summary.min_accuracy for each in (was, now))
    if floor and (new_floor or 0) < floor:
        change = f"falls to {new_floor:g}" if new_floor else "is removed"
        said.append((f"`min_accuracy` was {floor:g}, and {change}", Level.NOTE))
    # With the same model and settings, only what is known of them has changed.
    matters = is_other or differ(_FLAGGING)
    for detail, level in said:
        yield Finding(Topic.QUALITY, now.name, detail, level if matters else Level.NOTE)


def candidate_quality(was: Hosted | None, now: Hosted) -> Iterator[Finding]:
    """A candidate is compared with the model beside it. A shadow's answers reach no caller."""
    if not (now.summary and (trial := now.models(candidate=True))):
        return
    if was and was.summary:
        earlier = (was.models(candidate=True), was.summary.candidate, was.summary.candidate_percent)
        if earlier == (trial, now.summary.candidate, now.summary.candidate_percent):
            return
    is_shadow, is_declared = now.summary.candidate == "shadow", bool(now.declared)
    for detail, level in _compared(now.models(), trial, is_other=True, is_declared=is_declared):
        yield Finding(
            Topic.QUALITY, f"{now.name}/Candidate", detail, Level.NOTE if is_shadow else level
        )


def _compared(
    first: Sequence[ModelSummary],
    second: Sequence[ModelSummary],
    *,
    is_other: bool,
    is_declared: bool,
) -> Iterator[Said]:
    """`is_other` is whether the weights, the prompt or a question differ."""
    left, new = ([it for model in side for it in model.questions] for side in (first, second))
    had_figures, unmeasured = any(each.evidence for each in left), []
    for now in new:
        was = max(left, key=lambda each: _likeness(each, now), default=None)
        if was := was if was and any(_likeness(was, now)) else None:
            left.remove(was)
        name = quoted(now.name)
        if was and was.evidence:
            yield from _evidence(name, was.evidence, now.evidence)
        elif now.evidence:
            is_unknown = is_other and (was or not had_figures)
            detail = f"{name} has {now.evidence}" + (", and no earlier figure" if is_other else "")
            yield detail, Level.UNKNOWN if is_unknown else Level.NOTE
        else:
            unmeasured.append(now.name)
        yield from _automation(name, was, now)
    # What callers have stopped asking needs no figure.
    for was in [] if is_declared else left:
        yield from _evidence(quoted(was.name), was.evidence, None) if was.evidence else ()
    if is_other and (unmeasured or not (new or had_figures)):
        which = f" of {some(unmeasured)}" if unmeasured else ""
        yield (
            f"whether quality rises or falls cannot be told without an evaluation{which}",
            Level.UNKNOWN,
        )
    yield from _calibrations(first, second)


def _likeness(was: QuestionSummary, now: QuestionSummary) -> tuple[bool, bool]:
    return loosely(was.wording) == loosely(now.wording), was.name == now.name


def _evidence(name: str, was: Evidence, now: Evidence | None) -> Iterator[Said]:
    if now is None:
        yield f"{name} had {was}, and now has no figure", Level.STOP
    elif was.measure != now.measure:
        yield f"{name} had {was} and has {now}, which cannot be compared", Level.UNKNOWN
    elif was != now:
        is_same = was.cases_hash == now.cases_hash
        cases = "the cases are the same" if is_same else "the cases differ, which may explain it"
        figures = f"from {was} to {now}; {cases}"
        if _exceeds(was, now):
            yield f"{name} falls, {figures}", Level.STOP
        elif _exceeds(now, was):
            yield f"{name} rises, {figures}", Level.NOTE
        else:
            yield f"{name} moves by less than the figures can tell, {figures}", Level.NOTE


def _exceeds(one: Evidence, other: Evidence) -> bool:
    """By Newcombe's interval for a difference, which is made of the two intervals."""
    noise = hypot(one.value - one.interval[0], other.interval[1] - other.value)
    return one.value - other.value > noise


def _automation(name: str, was: QuestionSummary | None, now: QuestionSummary) -> Iterator[Said]:
    old, new = was.automated if was else None, now.automated
    if now.flags_everything and not (was and was.flags_everything):
        before = "" if old is None else f", where {old:.0%} needed none"
        yield f"every answer to {name} would need review{before}", Level.STOP
    elif old is not None and new is not None and f"{old:.0%}" != f"{new:.0%}":
        verb = "falls" if new < old else "rises"
        level = Level.STOP if round(old - new, 6) >= _LARGE_FALL else Level.NOTE
        yield f"the automated share of {name} {verb} from {old:.0%} to {new:.0%}", level
    elif old is None and new is not None and not now.flags_everything:
        yield f"the automated share of {name} is {new:.0%}", Level.NOTE
    elif old is not None and new is None:
        yield f"the automated share of {name} was {old:.0%}, and is now unknown", Level.UNKNOWN
    if now.is_weakened and not (was and was.is_weakened):
        yield (
            f"callers leave {some(now.left_out)} out of {name}, which weakens its promise",
            Level.NOTE,
        )
    kept = {(each.measure, each.option): each.share for each in now.promises}
    promised = was.promises if was and not now.flags_everything else ()
    if lost := [str(it) for it in promised if kept.get((it.measure, it.option), 0) < it.share]:
        yield f"{name} loses the promise of {some(lost)}", Level.STOP


def _calibrations(first: Sequence[ModelSummary], second: Sequence[ModelSummary]) -> Iterator[Said]:
    """A calibration knows a question by a hash, so it may cover some that no summary names."""
    for model, other in zip(second, [*first, None, None], strict=False):
        was, now = other.calibration if other else None, model.calibration
        if now is None:
            continue
        flagged = set(now.flags_everything) - set(was.flags_everything if was else ())
        if flagged and not any(each.flags_everything for each in model.questions):
            yield (
                f"every answer to {counted(len(flagged), 'question')} would need review",
                Level.STOP,
            )
        is_same_kind = other and other.kind == model.kind and model.limited_to is None
        if was and is_same_kind and (lost := set(was.covers) - set(now.covers)):
            yield f"the calibration stops covering {counted(len(lost), 'question')}", Level.STOP
