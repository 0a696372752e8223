"""Reads the question file as the client's `load_questions` does, which no construct may import."""

import json
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from decision_cdk._validation import Problems
from decision_core.limits import MAX_LEVELS, MAX_OPTIONS
from decision_core.provisioning.summary import NamedQuestion
from decision_core.questions import bare
from decision_core.unique_keys import unique_keys

_MAX_BYTES = 4 << 20
_SIDES = {"yes": "true", "no": "false", "true": "true", "false": "false"}
_EXAMPLE = '{"spam": {"type": "yes_no", "instructions": "Is this spam?"}}'
_CRITERIA = {
    "choice": f"1 to {MAX_OPTIONS} different options: names with descriptions, or a list of names",
    "score": f"a list of 1 to {MAX_LEVELS} levels, the lowest first",
    "noul": 'an object that describes "yes" and "no", or nothing',
}


def read_questions(problems: Problems, path: object) -> list[NamedQuestion] | None:
    """Each as the client sends it. None if the prop is left out or wrong."""
    if not isinstance(path, str | PathLike):
        if path is not None:
            problems.add(f"questions ({path!r}) is not valid; pass the path of the file")
        return None
    try:
        with Path(path).expanduser().open("rb") as file:
            if len(data := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
                raise ValueError(f"it is over {_MAX_BYTES >> 20} MiB")
        text = data.decode(json.detect_encoding(data))
        named = json.loads(text, object_pairs_hook=unique_keys, parse_constant=_not_json)
        return _questions(named)
    except OSError as error:
        fault = f"cannot be read at {Path(path).absolute()}: {error.strerror}"
    except UnicodeError:
        fault = "is not UTF-8; save it again as UTF-8"
    except (ValueError, RecursionError) as error:
        fault = f"is not a question file: {error}"
    problems.add(f"questions ({fspath(path)!r}) {fault}")
    return None


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _questions(named: Any) -> list[NamedQuestion]:
    match named:
        case {"questions": dict(inner)} if len(named) == 1 and "type" not in inner:
            named = inner  # as it is cut from a request
    is_named = isinstance(named, dict) and all(isinstance(each, dict) for each in named.values())
    if not (is_named and named and all(map(_has_content, named))):
        raise ValueError(f"it must hold questions by name, as in {_EXAMPLE}")
    return [NamedQuestion(name, _question(name, fields)) for name, fields in named.items()]


def _question(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    for key in sorted(fields.keys() - bare(fields).keys()):
        raise ValueError(f"{name!r} has the key {key!r}; use type, instructions and criteria")
    kind = "noul" if fields.get("type") == "yes_no" else str(fields.get("type"))
    if kind not in _CRITERIA or not _has_content(wording := fields.get("instructions")):
        raise ValueError(f"{name!r} needs instructions, and the type choice, score or yes_no")
    if (criteria := _criteria(kind, fields.get("criteria"))) is None:
        raise ValueError(f"the criteria of {name!r} must be {_CRITERIA[kind]}")
    return {"type": kind, "instructions": wording, **({"criteria": criteria} if criteria else {})}


def _criteria(kind: str, given: Any) -> Any:
    """None if they are wrong."""
    if kind == "score":
        is_scale = isinstance(given, list) and 0 < len(given) <= MAX_LEVELS
        return given if is_scale and all(map(_has_content, given)) else None
    described = {} if given is None else given
    if kind == "choice" and isinstance(given, list) and all(isinstance(n, str) for n in given):
        described = dict.fromkeys(given) if len(set(given)) == len(given) else None
    if not isinstance(described, dict):
        return None
    if not all(text in (None, "") or _has_content(text) for text in described.values()):
        return None
    if kind == "choice":
        is_menu = 0 < len(described) <= MAX_OPTIONS and all(map(_has_content, described))
        return described if is_menu else None
    sides = {_SIDES.get(key): text for key, text in described.items()}
    if None in sides or len(sides) < len(described):
        return None
    return {side: sides[side] for side in ("true", "false") if sides.get(side)}


def _has_content(value: object) -> bool:
    return bool(
        value.strip() if isinstance(value, str) else isinstance(value, dict | list) and value
    )
