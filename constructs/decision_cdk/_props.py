"""Collects a constructor's keywords in a typed object, and explains an unknown keyword."""

import functools
import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, Concatenate, ParamSpec, TypeVar, cast, get_args

from constructs import Construct

from decision_cdk._validation import InvalidProps

P = ParamSpec("P")
T = TypeVar("T")
C = TypeVar("C", bound=Construct)


class UnknownProp(InvalidProps, TypeError):
    """Also a TypeError, which is what Python raises for an unknown keyword."""


def takes_props(
    props: Callable[P, T],
) -> Callable[
    [Callable[[C, Construct, str, T], None]], Callable[Concatenate[C, Construct, str, P], None]
]:
    """Give `__init__` one keyword for each field of the dataclass `props`, and pass it an instance.

    Type checkers and `inspect.signature` see the keywords, so a prop is declared only once.
    """

    def decorate(
        init: Callable[[C, Construct, str, T], None],
    ) -> Callable[Concatenate[C, Construct, str, P], None]:
        @functools.wraps(init)
        def call(
            self: C, scope: Construct, construct_id: str, *args: P.args, **keywords: P.kwargs
        ) -> None:
            init(self, scope, construct_id, props(*args, **keywords))

        *leading, _ = inspect.signature(init).parameters.values()
        fields = inspect.signature(props).parameters.values()
        vars(call)["__signature__"] = inspect.Signature([*leading, *fields])
        return cast(Callable[Concatenate[C, Construct, str, P], None], call)

    return decorate


def explain_unknown_props(kind: type) -> None:
    """Make a class's constructor and factories suggest the nearest name for an unknown keyword."""
    for name, member in list(vars(kind).items()):
        if name == "__init__":
            setattr(kind, name, _explaining(member, kind.__name__))
        elif isinstance(member, classmethod | staticmethod) and not name.startswith("_"):
            setattr(kind, name, type(member)(_explaining(member.__func__, member.__qualname__)))


def _explaining(function: Callable[..., T], owner: str) -> Callable[..., T]:
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def call(*arguments: Any, **props: Any) -> T:
        if unknown := [f"{name}{_hint(name, known)}" for name in props if name not in known]:
            raise UnknownProp(f"{owner} has no prop {' and no prop '.join(unknown)}")
        return function(*arguments, **props)

    return call


def _hint(name: str, known: Mapping[str, inspect.Parameter]) -> str:
    for prop, parameter in known.items():
        for kind in get_args(parameter.annotation):
            # A Model is made by its factories, and not from its fields.
            if prop != "model" and name in getattr(kind, "__dataclass_fields__", ()):
                return f" (write it like {prop}={kind.__name__}({name}=...))"
    props = [prop for prop in known if prop not in ("self", "cls")]
    return "".join(f" (the nearest is {near})" for near in get_close_matches(name, props, 1, 0))
