"""The question file: named questions, written as the `questions` of a System One request."""

import json
from collections.abc import Collection
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from decision_client.errors import ConfigurationError, InvalidRequestError
from decision_client.questions import Choice, Content, Question, Score, YesNo

_MAX_BYTES = 4 << 20
_KEYS = ("type", "instructions", "criteria")
_TYPES = ("choice", "score", "yes_no", "noul")
_SIDES = {"yes": "yes", "no": "no", "true": "yes", "false": "no"}
#: The client's and the flags' names for these keys, to suggest the right one.
_OTHER_NAMES = {"question": "instructions", "options": "criteria", "levels": "criteria"}
_EXAMPLE = '{"spam": {"type": "yes_no", "instructions": "Is this spam?"}}'

Place = tuple[str, ...]


class _Pairs(list[tuple[str, Any]]):
    """A JSON object as it was written, with any key that it repeats."""


class _FileError(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(f"{'.'.join(place) or 'the file'} {problem}")


def load_questions(path: str | PathLike[str]) -> dict[str, Question[Any]]:
    """The questions of a file by name, in its order. Raises `ConfigurationError` if it is bad."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise _FileError((), f"is over the limit of {_MAX_BYTES >> 20} MiB")
        text = data.decode(json.detect_encoding(data))
        return _questions(_unique(json.loads(text, object_pairs_hook=_Pairs), ()))
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        # A guess at the encoding could change the question, and with it the calibration.
        raise ConfigurationError(f"{path} is not UTF-8; save it again as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"{path} is not valid JSON: {error}") from error
    except _FileError as error:
        raise ConfigurationError(f"{path}: {error}") from None


def _unique(value: Any, place: Place) -> Any:
    if not isinstance(value, _Pairs):
        return [_unique(item, place) for item in value] if isinstance(value, list) else value
    fields = {}
    for key, item in value:
        if key in fields:
            raise _FileError(place, f"has the key {key!r} twice")
        fields[key] = _unique(item, (*place, key))
    return fields


def _questions(named: Any) -> dict[str, Question[Any]]:
    match named:
        case {"type": str()} | {"instructions": str()}:
            raise _FileError((), f"must give its question a name, as in {_EXAMPLE}")
        case {"questions": dict(inner)} if len(named) == 1 and "type" not in inner:
            named = inner  # as it is cut from a request
    if not (isinstance(named, dict) and named):
        raise _FileError((), f"must hold questions by name, as in {_EXAMPLE}")
    if not all(name.strip() for name in named):
        raise _FileError((), "has a question whose name is empty")
    return {name: _question(fields, (name,)) for name, fields in named.items()}


def _question(fields: Any, place: Place) -> Question[Any]:
    if not isinstance(fields, dict):
        raise _FileError(place, 'must be an object with a "type" and "instructions"')
    for key in fields:
        _require_known(key, _KEYS, place, "has the unknown key")
    if missing := next((key for key in _KEYS[:2] if key not in fields), None):
        raise _FileError(place, f'lacks "{missing}"')
    _require_known(str(fields["type"]), _TYPES, place, "has the unknown type")
    instructions = _content(fields["instructions"], (*place, "instructions"))
    criteria, place = fields.get("criteria"), (*place, "criteria")
    if fields["type"] == "choice":
        return _choice(instructions, criteria, place)
    if fields["type"] != "score":
        return YesNo(instructions, **_sides({} if criteria is None else criteria, place))
    if not (isinstance(criteria, list) and criteria):
        raise _FileError(place, "must be a list of the levels, the lowest first")
    return Score(instructions, [_content(level, place) for level in criteria])


def _choice(instructions: Content, options: Any, place: Place) -> Choice:
    if not (isinstance(options, dict | list) and options):
        raise _FileError(
            place, "must hold the options: names with descriptions, or a list of names"
        )
    for name in options:
        if not (isinstance(name, str) and name.strip()):
            raise _FileError(place, f"has the option {json.dumps(name)}; a name is text, in quotes")
        if isinstance(options, dict) and options[name] not in (None, ""):
            _content(options[name], (*place, name))
    try:
        return Choice(instructions, options)
    except InvalidRequestError as error:
        raise _FileError(place, f"is wrong: {error}") from error


def _sides(criteria: Any, place: Place) -> dict[str, Content | None]:
    if not isinstance(criteria, dict):
        raise _FileError(place, 'must be an object that describes "yes" and "no"')
    sides: dict[str, Content | None] = {}
    for key, text in criteria.items():
        _require_known(key, _SIDES, place, "has the unknown key")
        if _SIDES[key] in sides:
            raise _FileError(place, f"describes {_SIDES[key]} twice")
        sides[_SIDES[key]] = None if text in (None, "") else _content(text, (*place, key))
    return sides


def _content(value: Any, place: Place) -> Content:
    if not isinstance(value, str | dict | list):
        raise _FileError(place, f"holds {json.dumps(value)}; write text, in quotes")
    if not (value.strip() if isinstance(value, str) else value):
        raise _FileError(place, "is empty")
    return value


def _require_known(name: str, known: Collection[str], place: Place, problem: str) -> None:
    if name in known:
        return
    nearest = [_OTHER_NAMES.get(name), *get_close_matches(name.strip().lower(), known, 1)]
    meant = next((other for other in nearest if other in known), None)
    advice = f"did you mean {meant!r}?" if meant else f"use one of {', '.join(known)}"
    raise _FileError(place, f"{problem} {name!r}; {advice}")
