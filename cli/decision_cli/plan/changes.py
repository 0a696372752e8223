"""Which resources a deploy adds, updates, replaces and removes, by CloudFormation's rules."""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from decision_cli.plan.resolving import REFERENCE, App, Resource, listed, text_of

TABLE = Path(__file__).with_name("resource_types.txt")
LOG_GROUP = "Custom::EndpointLogGroup"
_IMAGES = ("Custom::EngineImage", "Custom::RuntimeImage", "Custom::TrainingImage")
#: The custom resources of this library.
OURS = (
    *(*_IMAGES, LOG_GROUP, "Custom::BucketContents", "Custom::DigestHistory"),
    *("Custom::ImageDigest", "Custom::StagedModel", "Custom::SettingsGuard"),
    *("Custom::EndpointScaling", "Custom::ScalingPause", "Custom::ScalingRecovery"),
)
#: An image is built again when one of these changes.
_IMAGE_INPUTS = ("SourceHash", "BaseImage", "EngineImage", "RepositoryUri")


class Will(IntEnum):
    NOT = 0
    MAYBE = 1
    SURELY = 2


_MARKS = {"!": Will.SURELY, "?": Will.MAYBE}


@cache
def _properties() -> dict[str, list[str]]:
    lines = (line.split() for line in TABLE.read_text().splitlines()[1:])
    table = {kind: paths for kind, *paths in lines}
    del table["AWS::CloudFormation::CustomResource"]  # its own code decides
    return table | {kind: [] for kind in OURS} | {LOG_GROUP: ["LogGroupName!"]}


def is_known(kind: str) -> bool:
    return kind in _properties()


class Changes:
    def __init__(self, before: App, after: App) -> None:
        self.before, self.after = before, after
        old, new = before.resources, after.resources
        self.added = [new[key] for key in new if key not in old]
        self.removed = [old[key] for key in old if key not in new]
        self.pairs = [(old[key], new[key]) for key in new if key in old]
        self.replaced: dict[str, Will] = {}
        self._rebuilt: dict[str, Will] = {}
        # A replacement changes each property that refers to it, which may replace more.
        known = None
        while known != (known := (dict(self.replaced), dict(self._rebuilt))):
            for was, now in self.pairs:
                self.replaced[now.key] = max(self.causes(was, now).values(), default=Will.NOT)
                if now.type in _IMAGES:
                    self._rebuilt[now.key] = self.differs(was, now, *_IMAGE_INPUTS)
        self.updated = [now for was, now in self.pairs if self._is_updated(was, now)]

    def causes(self, was: Resource, now: Resource) -> dict[str, Will]:
        """The properties that replace it. One that is newer than the table may."""
        if was.type != now.type:
            return {"Type": Will.SURELY}
        paths = _properties().get(now.type, [])
        limits = {path.rstrip("!?"): _MARKS.get(path[-1], Will.NOT) for path in paths}
        if now.type not in OURS:
            limits = dict.fromkeys(was.properties | now.properties, Will.MAYBE) | limits
        causes = {path: min(it, self.differs(was, now, path)) for path, it in limits.items() if it}
        return {path: will for path, will in causes.items() if will}

    def differs(self, was: Resource, now: Resource, *paths: str) -> Will:
        """Whether a property changes. A path may lead into one, as `Specification.ModelName`."""
        old, new = ([list(_at(it.properties, path)) for path in paths] for it in (was, now))
        return self.will_change(old, new)

    def will_change(self, old: Any, new: Any) -> Will:
        if old != new:
            return Will.SURELY
        references = REFERENCE.findall(text_of(new))
        return max((self._moves(*reference) for reference in references), default=Will.NOT)

    def _moves(self, key: str, attribute: str) -> Will:
        was, now = self.before.resources.get(key), self.after.resources.get(key)
        if not (was and now):
            return Will.NOT
        if was.properties.get(attribute) != now.properties.get(attribute):
            return Will.SURELY
        return max(self.replaced.get(key, Will.NOT), self._rebuilt.get(key, Will.NOT))

    def _is_updated(self, was: Resource, now: Resource) -> bool:
        differs = self.will_change(was.properties, now.properties)
        is_changed = bool(differs) or was.attributes != now.attributes
        return is_changed and self.replaced[now.key] is not Will.SURELY


def _at(value: Any, path: str) -> Iterator[Any]:
    name, _, rest = path.partition(".")
    for each in listed(value):
        if not isinstance(each, dict) or "If" in each:  # only a deploy can look into it
            yield each
        elif name in each:
            yield from _at(each[name], rest) if rest else [each[name]]
