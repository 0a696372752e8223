"""Says what of a pin no longer holds. Additions pass."""

import math
from typing import NamedTuple

from tests.released.surface import OPTIONAL, REQUIRED, UNNAMED


class Break(NamedTuple):
    pin: str
    problem: str
    """As the failing test words it."""
    named_as: str
    """Words of the entry in CHANGELOG.md that tells users."""


_READY_MADE = ["EndpointConfigdbb544e58DF78791"]
_EVERY_MODE = [
    *("ChatQueueConfigdbb544e5DDF5D094", "ChatRealTimeConfigdbb544e51F31B473"),
    *("DecisionQueueConfigdbb544e52F31DCD2", "DecisionRealTimeConfigdbb544e5AD29D716"),
]
_FIRST = {
    **dict.fromkeys(("every mode", "every mode, with a VPC and a key"), _EVERY_MODE),
    **dict.fromkeys(("DecisionCpu", "DecisionGpu", "ChatCpu", "ChatGpu"), _READY_MADE),
}
_SECOND = {
    "every kind of API": ["RouterConfigdbb544e52A481C66"],
    **dict.fromkeys(("an API", "an API with CloudFront"), _READY_MADE),
    **dict.fromkeys(("a hosted release", "a hosted release with an API"), _READY_MADE),
}
# An EndpointConfig holds no state, and replacing it keeps the endpoint.
_CONFIGS = {"ec5f61b": _FIRST, "c961dd4": _FIRST | _SECOND}

#: What this version changes on purpose. Empty it when you pin the next release.
BREAKS = [
    Break(
        "python",
        f"decision_cdk:{construct} () model was Model.QWEN3_5_4B, and is None",
        "Pass `model=Model.QWEN3_5_4B` beside `release`",
    )
    for construct in ("ChatEndpoint", "DecisionBatch", "DecisionEndpoint")
] + [
    Break(f"{release}: {stack}", f"{config} is gone", "rollback alarm needs a new EndpointConfig")
    for release, stacks in _CONFIGS.items()
    for stack, configs in stacks.items()
    for config in configs
]


def assert_holds(released, now, pin=None):
    assert released
    problems = {problem.strip() for problem in broken(released, now)}
    meant = {each.problem for each in BREAKS if each.pin == pin}
    assert not problems - meant, "\n".join(["This breaks a release:", *sorted(problems - meant)])
    assert not meant - problems, f"These break nothing, so take them off BREAKS: {meant - problems}"


def broken(pinned, now, where=""):
    if isinstance(pinned, dict) and isinstance(now, dict):
        was, is_now = (side.get("*", "").split() for side in (pinned, now))
        if len(is_now) < len(was) or any(
            old not in (new, UNNAMED) for old, new in zip(was, is_now, strict=False)
        ):
            yield f"{where} took {was} by position, and now takes {is_now}"
        for key, value in pinned.items():
            if key not in now:
                yield f"{where} {key} is gone"
            elif key != "*":
                yield from broken(value, now[key], f"{where} {key}")
        for key in sorted(now.keys() - pinned.keys() - set(is_now[: len(was)])):
            if _is_required(now[key]):
                yield f"{where} now requires {key}"
    elif isinstance(pinned, list) and isinstance(now, list):
        for item in pinned:
            if all(any(broken(item, other)) for other in now):
                yield f"{where} lost {item}"
    elif not _holds(pinned, now):
        yield f"{where} was {pinned}, and is {now}"


def _is_required(value):
    return REQUIRED in (value, isinstance(value, dict) and value.get("default"))


def _holds(pinned, now):
    if isinstance(pinned, float) and isinstance(now, float):
        return math.isclose(pinned, now, rel_tol=1e-3)
    # OPTIONAL came through **props, which show no default.
    return pinned in (now, REQUIRED) or (pinned == OPTIONAL and now != REQUIRED)
