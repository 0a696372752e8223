"""Checks on the files of a run, which an editor or another program may have changed."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from decision_lab.errors import BadInputError

#: Far more than a request may have, and far less than Python's stack allows.
_DEEPEST = 200


class Kind(NamedTuple):
    name: str
    fits: Callable[[Any], bool]


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e15


TEXT = Kind("text", lambda value: isinstance(value, str))
FLAG = Kind("true or false", lambda value: isinstance(value, bool))
OBJECT = Kind("an object", lambda value: isinstance(value, dict))
AMOUNT = Kind("a number, 0 or more", _is_amount)
COUNT = Kind("a whole number, 0 or more", lambda value: type(value) is int and _is_amount(value))


def list_of(name: str, kind: Kind) -> Kind:
    return Kind(name, lambda value: isinstance(value, list) and all(map(kind.fits, value)))


def checked(stored: Mapping[str, Any], kinds: Mapping[str, Kind]) -> dict[str, Any]:
    """Without its nulls, which mean the same as a field that is left out."""
    present = {name: value for name, value in stored.items() if value is not None}
    for name, value in present.items():
        if name in kinds and not kinds[name].fits(value):
            raise ValueError(f'"{name}" must be {kinds[name].name}')
    return present


def check_writable(name: str, value: object) -> None:
    """For values of any shape, which are copied into the metrics and the report."""
    level: list[Any] = [value]
    for _ in range(_DEEPEST):
        objects = (v for item in level if isinstance(item, dict) for v in item.values())
        level = [*objects, *(v for item in level if isinstance(item, list) for v in item)]
        if not level:
            break
    else:
        raise ValueError(f'"{name}" is nested more than {_DEEPEST} deep')
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        raise ValueError(f'"{name}" holds a number that is not finite') from None


def check_version(found: object, known: int, path: Path) -> None:
    """`known` is the latest. Only a later version is a reason to upgrade."""
    if type(found) is int and found > known:
        raise BadInputError(
            f"{path} has format version {found}, and this release reads {known}; "
            "upgrade the library"
        )
    versions = range(1, known + 1)
    if isinstance(found, bool) or found not in versions:
        raise ValueError(f'"version" must be the number {" or ".join(map(str, versions))}')


def report_beside(model: Path) -> Path:
    return model.with_name(f"{model.stem}-report")
