"""Passes a constructor's props on, and explains one that it does not have."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from decision_cdk._validation import InvalidProps

T = TypeVar("T")


class UnknownProp(InvalidProps, TypeError):
    """A TypeError too, as Python's own complaint is."""


def pick(kind: type[T], props: Mapping[str, Any], /, **others: Any) -> T:
    """Make a dataclass from the props that are its fields."""
    assert is_dataclass(kind)
    return kind(**{f.name: props[f.name] for f in fields(kind) if f.name in props} | others)


def explain_unknown_props(kind: type) -> None:
    """For the constructor and the factories of a public class."""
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
