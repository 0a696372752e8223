"""Fields that are ignored, but look like a misspelling of one that would change the answer."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any

from decision_runtime.api.strict_json import Location, field_name

_MAX_FIELDS, _MAX_WARNINGS, _LONGEST_NAME = 32, 8, 24


def misspellings(
    fields: Mapping[str, Any], known: Collection[str], location: Location = ()
) -> Iterable[str]:
    """Other unknown fields are ordinary: clients and data sets add their own."""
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
    """What a reply gains: nothing, if all is well."""
    first = list(islice(messages, _MAX_WARNINGS))
    return {"warnings": first} if first else {}
