"""Checks a body's fields: an error for each that is wrong, and a warning for a likely typo."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails, PydanticCustomError

from decision_core.limits import MAX_ORDERS
from decision_runtime.api.strict_json import Location, field_name
from decision_runtime.errors import InvalidRequest

_MAX_FIELDS, _MAX_WARNINGS, _LONGEST_NAME = 32, 8, 24
#: By a field's name: what holds it, and what it counts. Any other is a question's options.
_COUNTED = {
    "questions": ("request", "question"),
    "decisions": ("request", "decision"),
    "levels": ("question", "level"),
    "documents": ("request", "document"),
    "rank_fields": ("request", "field"),
}


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)


Model = TypeVar("Model", bound=BaseModel)


class InvalidFields(InvalidRequest):
    def __init__(self, problems: list[tuple[Location, str, str]]) -> None:
        """Each problem is a location, a message and a type."""
        super().__init__("; ".join(f"{field_name(at)}: {message}" for at, message, _ in problems))
        self.problems = problems


def validate(model: type[Model], body: Any, location: Location = ()) -> Model:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise InvalidFields(
            [
                ([*location, *found["loc"]], _message(found), found["type"])
                for found in error.errors(include_url=False)[:5]
            ]
        ) from None


def misspellings(
    fields: Mapping[str, Any], known: Collection[str], location: Location = ()
) -> Iterable[str]:
    """Warns of unknown fields that resemble a known one. Callers may add any others."""
    absent = [name for name in known if name not in fields]
    for name in islice((name for name in fields if name not in known), _MAX_FIELDS):
        meant = get_close_matches(name[:_LONGEST_NAME].lower(), [*absent, "orders"], 1, 0.8)
        if meant and meant[0] in absent:
            yield f"{field_name([*location, name])} is ignored; did you mean {meant[0]}?"
        elif meant and location:
            yield (
                f"{field_name([*location, name])} is ignored; to average over option orders, "
                "put orders at the top of the request"
            )


def as_warnings(messages: Iterable[str]) -> dict[str, list[str]]:
    """The `warnings` field of a reply, which is left out if there are none."""
    first = list(islice(messages, _MAX_WARNINGS))
    return {"warnings": first} if first else {}


def _message(found: ErrorDetails) -> str:
    """A limit is put in the caller's words, since people meet these in the playground."""
    limits = found.get("ctx", {})
    match found["type"]:
        case "too_long":
            return _miscounted(found, "can have at most", limits["max_length"])
        case "too_short":
            return _miscounted(found, "needs at least", limits["min_length"])
        case "string_too_short":
            return "it must not be empty"
        case "less_than_equal":
            return f"the most that is allowed is {limits['le']:g}"
        case "greater_than_equal":
            return f"the least that is allowed is {limits['ge']:g}"
        case "model_type":
            return "Input should be an object"
    return found["msg"]


def _miscounted(found: ErrorDetails, bound: str, limit: int) -> str:
    field, items = str(found["loc"][-1]), found["input"]
    if field == "criteria" and isinstance(items, list):
        field = "levels"
    holder, item = _COUNTED.get(field, ("question", "option"))
    counted = item if limit == 1 else f"{item}s"
    return f"a {holder} {bound} {limit} {counted}, and this one has {len(items)}"


def _content(value: Any) -> Any:
    if not isinstance(value, str | dict | list):
        raise PydanticCustomError("content_type", "Input should be a string, an object or an array")
    return value


Content = Annotated[Any, AfterValidator(_content)]
Orders = Annotated[int, Field(ge=1, le=MAX_ORDERS)]
