"""Synth-time checks of props, reported all at once."""

import math
import re
from collections.abc import Callable
from types import UnionType
from typing import TypeVar
from urllib.parse import urlsplit

import jsii
from aws_cdk import CfnRule, Duration, Fn, IResource, Stack, Token
from aws_cdk import aws_s3 as s3
from constructs import Construct, IValidation

T = TypeVar("T")

# What a lookup gives on the first synth. The CDK's command line then looks up and runs it again.
_PLACEHOLDER = "dummy-value-for-"
_LOOPBACK = ("127.0.0.1", "localhost")
_PRINTED_TOKEN = r"[$#]\{Token\[[^\]]*\]\}|-1\.888\d*e\+289"


class InvalidProps(ValueError):
    """Props that cannot work. The message names each prop, its value and the fix."""


class Problems:
    """Collects what is wrong with a set of props, so that one synth reports all of it."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    def add(self, message: str) -> None:
        if _PLACEHOLDER in message:
            message += ". This lookup has not run yet, so give it a default_value of that form"
        self._messages.append(re.sub(_PRINTED_TOKEN, "<a deploy-time value>", message))

    def check_pattern(self, prop: str, value: str | None, pattern: str, fix: str) -> None:
        """The whole value must match. An omitted or deploy-time value passes."""
        if value is not None and is_known(value) and not matches(pattern, value):
            self.add(f"{prop} ({value!r}) is not valid; {fix}")

    def check_flag(self, prop: str, value: object) -> None:
        """Any text would count as True, "false" and a parameter too."""
        if self.check_known(prop, value, "True or False") and not isinstance(value, bool):
            self.add(f"{prop} ({value!r}) is not valid; use True or False")

    def check_known(self, prop: str, value: object, wanted: str = "a number") -> bool:
        """Refuse a token by name, as its value prints as noise. True if there is one to judge."""
        if not is_known(value):
            self.add(f"{prop} is a deploy-time value, but it is needed at synth; pass {wanted}")
        return is_known(value)

    def check_count(
        self,
        prop: str,
        value: object,
        *,
        low: int = 1,
        high: float = math.inf,
        required: bool = False,
    ) -> None:
        """A whole number that is known at synth."""
        if (value is None and not required) or not self.check_known(prop, value):
            return
        if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
            bounds = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
            self.add(f"{prop} ({value!r}) is not valid; use a whole number {bounds}")

    def check_positive(self, prop: str, value: object) -> None:
        """A number above zero that is known at synth. An omitted value passes."""
        if value is None or not self.check_known(prop, value):
            return
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 < value < math.inf
        ):
            self.add(f"{prop} ({value!r}) is not valid; use a number above 0")

    def check_seconds(self, prop: str, value: object, low: int, high: float = math.inf) -> None:
        """A Duration in whole seconds. A deploy-time value passes."""
        if not isinstance(value, Duration):
            self.add(f"{prop} ({value!r}) is not a Duration; write it like Duration.seconds(600)")
        elif not value.is_unresolved():
            seconds = value.to_milliseconds() / 1000
            if seconds % 1 or not low <= seconds <= high:
                bounds = f"{low} or more" if high == math.inf else f"from {low} to {high}"
                self.add(f"{prop} ({seconds:g} s) is not valid; use whole seconds, {bounds}")
        elif value.unit_label() != "seconds":
            self.add(
                f"{prop} is a deploy-time value in {value.unit_label()}, which cannot be "
                "converted; write it like Duration.seconds(parameter.value_as_number)"
            )

    def check_fixed_seconds(
        self, prop: str, value: object, low: int, high: float = math.inf
    ) -> None:
        """A Duration in whole seconds that is known at synth."""
        if self.check_known(prop, value, "a fixed Duration"):
            self.check_seconds(prop, value, low, high)

    def check_type(self, prop: str, value: object, kind: type | UnionType, example: str) -> bool:
        if not isinstance(value, kind):
            self.add(f"{prop} ({value!r}) is not valid; write it like {example}")
        return isinstance(value, kind)

    def check_items(self, prop: str, value: object, kind: type[T]) -> list[T]:
        """A list of `kind`. Returns its items, or none if it is something else."""
        if isinstance(value, list | tuple) and all(isinstance(item, kind) for item in value):
            return list(value)
        self.add(f"{prop} ({value!r}) is not valid; write it like [{kind.__name__}(...)]")
        return []

    def check_percent(self, prop: str, value: object) -> None:
        """A threshold that a share can exceed, and that is known at synth."""
        if not self.check_known(prop, value):
            return
        if isinstance(value, bool) or not (isinstance(value, int | float) and 0 <= value < 100):
            self.add(f"{prop} ({value!r}) is not valid; use 0 or more, below 100")

    def check_not_text(self, prop: str, value: object, importer: str) -> None:
        """A resource, where a name or an ARN is the usual mistake."""
        if isinstance(value, str):
            self.add(f"{prop} ({value!r}) is text; wrap it in {importer}")

    def check_url(self, prop: str, url: str | None, secret: str | None) -> None:
        """`secret` names the prop that is sent there, if it is set. No message shows a password."""
        if url is None or not is_known(url):
            return
        if not matches(r"https?://[^\s/?#]+(/[^\s?#]*)?", url):
            self.add(f"{prop} is not valid; write it like https://mirror.example.com/path")
        elif "@" in urlsplit(url).netloc:
            self.add(f"{prop} holds credentials, which the template would show; use a secret")
        elif secret and url.startswith("http:") and urlsplit(url).hostname not in _LOOPBACK:
            self.add(f"{prop} ({url!r}) would send {secret} unencrypted; use https://")

    def check_region(
        self, scope: Construct, prop: str, resource: IResource | None, region: str | None = None
    ) -> None:
        """For what AWS uses only within a region: a key, a topic, a repository.

        Where the stack has no region yet, CloudFormation checks it before it makes anything.
        """
        if resource is None or isinstance(resource, str):  # text is reported by itself
            return
        stack, theirs = Stack.of(scope), region or resource.env.region
        if not is_known(theirs) or theirs == stack.region:
            return
        fault = f"{prop} ({resource.node.path}) is in {theirs}, and must be in the stack's region"
        if is_known(stack.region):
            self.add(f"{fault}; use one in {stack.region}")
        elif stack.node.try_find_child(rule_id := f"DecisionRegion-{theirs}") is None:
            CfnRule(stack, rule_id).add_assertion(
                Fn.condition_equals(stack.region, theirs),
                f"{fault}; deploy to {theirs}, or use one in this region",
            )

    def check_bucket_region(self, scope: Construct, prop: str, bucket: s3.IBucket | None) -> None:
        """A bucket that was imported by name claims the stack's region, but its key's ARN tells."""
        if bucket is not None and not isinstance(bucket, str):
            self.check_region(scope, prop, bucket)
            self.check_region(scope, f"{prop}.encryption_key", bucket.encryption_key)

    def raise_if_any(self, owner: str) -> None:
        if len(self._messages) == 1:
            raise InvalidProps(f"{owner}: {self._messages[0]}")
        if self._messages:
            listed = "".join(f"\n  - {message}" for message in self._messages)
            raise InvalidProps(f"{owner} has {len(self._messages)} problems:{listed}")


def at_validation(scope: Construct, step: Callable[[], object]) -> None:
    """Run `step` when the app is complete, and its logical ids and imports are final."""
    scope.node.add_validation(_Step(step))


@jsii.implements(IValidation)
class _Step:
    def __init__(self, step: Callable[[], object]) -> None:
        self._step = step

    def validate(self) -> list[str]:
        self._step()
        return []


def is_known(value: object) -> bool:
    """False for a token, whose value exists only at deploy time."""
    if isinstance(value, Duration):
        return not value.is_unresolved()
    is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return not ((is_texts or isinstance(value, str | int | float)) and Token.is_unresolved(value))


def is_pending_lookup(value: object) -> bool:
    return isinstance(value, str) and _PLACEHOLDER in value


def matches(pattern: str, value: object) -> bool:
    """A lookup that has not run yet passes, so that the synth gets far enough to run it."""
    return is_pending_lookup(value) or (
        isinstance(value, str) and re.fullmatch(pattern, value) is not None
    )
