"""Checks JSON that we stored, since an editor or another program may have changed it."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, JsonValue, TypeAdapter, ValidationError

from decision_lab.errors import BadInputError

Stored = TypeVar("Stored")
Amount = Annotated[float, Field(strict=True, ge=0, lt=1e15)]
Count = Annotated[int, Field(strict=True, ge=0, lt=10**15)]

_adapter: Any = cache(TypeAdapter)
_FINITE_JSON: TypeAdapter[JsonValue] = TypeAdapter(
    JsonValue, config=ConfigDict(allow_inf_nan=False, defer_build=True)
)
#: In place of pydantic's messages that name Python's types.
_PROBLEMS = {
    "missing": "is missing",
    "string_type": "must be text",
    "bool_type": "must be true or false",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    **dict.fromkeys(("list_type", "is_instance_of", "sequence_str"), "must be a list"),
    **dict.fromkeys(("dict_type", "dataclass_type"), "must be an object"),
}


def validated(kind: type[Stored], fields: Mapping[str, Any], context: object = None) -> Stored:
    """Makes a dataclass from JSON. Raises a ValueError that names the first wrong field."""
    try:
        found: Stored = _adapter(kind).validate_python(without_nulls(fields), context=context)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(part for part in first["loc"] if isinstance(part, str))
        subject = f'each item of "{name}"' if isinstance(first["loc"][-1], int) else f'"{name}"'
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        raise ValueError(f"{subject} {_PROBLEMS.get(first['type'], message)}") from None
    return found


def without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A null means the same as a field that is left out."""
    return {name: value for name, value in fields.items() if value is not None}


def can_be_written(value: Stored) -> Stored:
    """A validator for values of any shape that are copied into the metrics and the report."""
    try:
        _FINITE_JSON.validate_python(value)
    except ValidationError:
        raise ValueError("is nested too deeply, or holds a number that is not finite") from None
    return value


def check_version(found: object, known: int, path: Path) -> None:
    """`known` is the latest version. A later one asks for an upgrade, and any other is damage."""
    if type(found) is int and found > known:
        raise BadInputError(
            f"{path} has format version {found}, and this release reads {known}; "
            "upgrade the library"
        )
    versions = range(1, known + 1)
    if isinstance(found, bool) or found not in versions:
        raise ValueError(f'"version" must be the number {" or ".join(map(str, versions))}')
