"""The page of the constructs and settings classes that `decision_cdk` exports."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum

import decision_cdk as cdk
from tools.reference.markdown import code, page, paragraphs, table
from tools.reference.source import Described, attributes, parameters, summary

#: Users get these from a factory or from an endpoint, so their constructors are not shown.
_NOT_CONSTRUCTED = {
    cdk.Builds,
    cdk.Candidate,
    cdk.DecisionEndpointBase,
    cdk.Deployment,
    cdk.Endpoint,
    cdk.EndpointAlarms,
    cdk.EndpointAutoscaling,
    cdk.InvalidProps,
    cdk.Model,
    cdk.Release,
}
#: Other methods without an underscore are for the library's own modules.
_USERS_METHOD = re.compile(
    r"grant_(invoke|pull|read|run)\w*|metric(_\w+)?|add_client_to|apply|keep_artifacts"
)
_POINTER_TO_PROPS = re.compile(r"`\w+Props` describes its keywords\.")
_PLACE = ("scope", "construct_id")


def props_page() -> str:
    kinds = [kind for kind in map(vars(cdk).get, cdk.__all__) if isinstance(kind, type)]
    contents = ", ".join(_link(kind) for kind in kinds)
    sections = (block for kind in kinds for block in _section(kind, kinds))
    return page("Constructs and props", [contents, *sections])


def props_of(kind: type) -> dict[str, Described]:
    """A constructor's keywords in order, from a dataclass's fields or from `:param` lines."""
    init = inspect.unwrap(inspect.getattr_static(kind, "__init__"))
    holder = init.__annotations__.get("props", kind)
    if not (isinstance(holder, type) and is_dataclass(holder)):
        found = parameters(init, kind.__doc__ or "")
        return {name: each for name, each in found.items() if name not in _PLACE}
    groups = [group for group in reversed(holder.__mro__) if is_dataclass(group)]
    found = {name: each for group in groups for name, each in attributes(group).items()}
    return {name: found[name] for name in inspect.signature(holder).parameters}


def _section(kind: type, public: list[type]) -> Iterator[str]:
    yield f"## {kind.__name__}"
    yield paragraphs(_POINTER_TO_PROPS.sub("", summary(kind)))
    if issubclass(kind, Enum):
        yield f"Its values are {code(*kind.__members__)}."
        return
    if bases := [base for base in kind.__mro__[1:] if base in public]:
        yield f"It also has the methods of {' and '.join(map(_link, bases))}."
    if kind not in _NOT_CONSTRUCTED:
        props = props_of(kind).items()
        rows = ((code(name), code(each.type), each.description) for name, each in props)
        yield table(["Prop", "Type", "Meaning"], rows)
    inherited = {each for base in bases for each in base.__mro__}
    owners = [
        each
        for each in kind.__mro__
        if each.__module__.startswith("decision_cdk") and each not in inherited
    ]
    yield table(["Method", "Meaning"], (row for owner in owners for row in _methods(owner)))


def _methods(owner: type) -> Iterator[tuple[str, str]]:
    assigned = attributes(owner)  # most `metric_*` methods are made by a function
    for name, member in vars(owner).items():
        is_factory = isinstance(member, classmethod | staticmethod) and not name.startswith("_")
        if not is_factory and not _USERS_METHOD.fullmatch(name):
            continue
        if name in assigned:
            yield code(f"{name}()"), assigned[name].description
            continue
        method = getattr(owner, name)
        taken = parameters(method)
        notes = [f"`{key}`: {each.description}" for key, each in taken.items() if each.description]
        yield code(f"{name}({', '.join(taken)})"), " <br>".join([summary(method), *notes])


def _link(kind: type) -> str:
    return f"[{kind.__name__}](#{kind.__name__.lower()})"
