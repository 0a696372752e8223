"""Small JSON files that a command writes and a team commits: checked field by field, and sealed."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import MISSING, asdict, dataclass, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

from decision_core.unique_keys import RepeatedKey, unique_keys

_MAX_BYTES = 1024 * 1024
#: The field that holds a trained model's `Card`, which is sealed as a whole.
_CARD = "trained"

# CloudFormation or the CDK would read braces as a reference, and IAM reads * and ? as wildcards.
Text = Annotated[str, r"[^{}\x00-\x1f]{1,1024}", "plain text without braces"]
Sha256 = Annotated[str, r"[0-9a-f]{64}", "64 hex digits"]
Bucket = Annotated[str, r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "a bucket's name"]
KeyArn = Annotated[str, r"arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+", "a key's ARN"]


class Damaged(ValueError):
    """What is wrong, in words that follow the file's name."""


@dataclass(frozen=True)
class SealedFile:
    """Each way to make one raises a ValueError that names the field."""

    kind_of_file: ClassVar[str]
    """Its version is in the field `<kind_of_file>_format`."""
    latest: ClassVar[int]
    command: ClassVar[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                content = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise ValueError(f"cannot be read ({error.strerror})") from None
        return cls.parse(content)

    @classmethod
    def parse(cls, content: str | bytes) -> Self:
        if len(content) > _MAX_BYTES:
            raise ValueError(f"is over 1 MiB, so it is not a {cls.kind_of_file} file")
        try:
            stored = json.loads(content, object_pairs_hook=unique_keys)
        except RepeatedKey as error:
            raise cls._error(f"has the field {error.key} twice") from None
        except (ValueError, RecursionError) as error:
            raise cls._error(f"is not JSON ({error})") from None
        key = f"{cls.kind_of_file}_format"
        if not isinstance(stored, dict) or key not in stored:
            raise ValueError(f"has no field {key}; `{cls.command}` writes such a file")
        try:
            version, seal = _value(int, stored.pop(key), key), stored.pop("seal", None)
            if version > cls.latest:
                raise ValueError(
                    f"has {key} {version}, and this library reads up to {cls.latest}; upgrade it"
                )
            if version < 1 or not isinstance(seal, str):
                raise Damaged(f"has no valid field {key if version < 1 else 'seal'}")
            found = cls.of(stored)
            _check_seal(stored, seal)
            if version != found.version:
                raise Damaged(f"has no valid field {key}")
        except Damaged as error:
            raise cls._error(error) from None
        return found

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        try:
            found: Self = _value(cls, stored, "")
            found._check()
        except Damaged as error:
            raise cls._error(error) from None
        return found

    def to_json(self) -> dict[str, Any]:
        stored = asdict(self, dict_factory=_without_empty_card)
        seal = " ".join(_checksums(stored).values())
        return {f"{self.kind_of_file}_format": self.version, **stored, "seal": seal}

    @property
    def version(self) -> int:
        return self.latest

    def _check(self) -> None:
        """Raises `Damaged` for what the fields' types cannot tell."""

    @classmethod
    def _error(cls, fault: object) -> ValueError:
        return ValueError(f"{fault}; restore the file, or run `{cls.command}` again")


def checksum_of(value: object) -> str:
    """Of a JSON value. A formatter may write 2.0 as 2, so those are the same."""
    same = json.loads(json.dumps(value), parse_int=float)
    return hashlib.sha256(json.dumps(same).encode()).hexdigest()[:32]


def _without_empty_card(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in pairs if value is not None or name != _CARD}


def _value(kind: Any, value: object, field: str) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None else _value(parts[0], value, field)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, f"{field}." if field else "")
    if origin is list and isinstance(value, list):
        return [_value(parts[0], item, f"{field}[{index}]") for index, item in enumerate(value)]
    if origin is Annotated:
        holds, wanted = isinstance(value, str) and bool(re.fullmatch(parts[1], value)), parts[2]
    elif origin is Literal:
        holds, wanted = value in parts, f"one of {', '.join(parts)}"
    elif kind is int:
        holds, wanted = type(value) is int and 0 <= value < 2**53, "a whole number"
    elif kind is bool:
        holds, wanted = isinstance(value, bool), "true or false"
    else:
        holds = origin is dict and isinstance(value, dict)
        wanted = "a list" if origin is list else "an object"
    if not holds:
        raise Damaged(f"has {json.dumps(value)[:80]} in {field}, which takes {wanted}")
    return value


def _record(kind: type, value: dict[str, Any], prefix: str) -> object:
    hints = {f.name: f.type for f in fields(kind) if f.name in value or f.default is MISSING}
    for name in sorted(hints.keys() ^ value.keys()):
        fault = "lacks the field" if name in hints else "has the unknown field"
        raise Damaged(f"{fault} {prefix}{name[:80]!a}".replace("'", "", 2))
    return kind(**{name: _value(hint, value[name], prefix + name) for name, hint in hints.items()})


def _check_seal(stored: dict[str, Any], seal: str) -> None:
    """Detects an accidental edit. The seal is a checksum, and not a signature."""
    checksums, sealed = _checksums(stored), set(seal.split())
    changed = [field for field, checksum in checksums.items() if checksum not in sealed]
    if changed or sealed - set(checksums.values()):
        named = ", ".join(changed[:3]) if 0 < len(changed) < len(checksums) else "seal"
        raise Damaged(
            f"was changed in {named} after it was written, and so may not describe what was built"
        )


def _checksums(stored: dict[str, Any]) -> dict[str, str]:
    """A short checksum of each field, so that a changed one can be named."""
    return {
        field: hashlib.sha256(json.dumps([field, value]).encode()).hexdigest()[:6]
        for field, value in _leaves(stored, "")
    }


def _leaves(value: object, field: str) -> Iterator[tuple[str, object]]:
    if field.rpartition(".")[2] == _CARD:
        yield field, checksum_of(value)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{field}.{name}" if field else name)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield field, len(value)
        for index, inner in enumerate(value):
            yield from _leaves(inner, f"{field}[{index}]")
    else:
        yield field, value
