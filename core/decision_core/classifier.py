"""What `decisions train` adds to an encoder's GGUF. Later releases must read it.

It is all metadata, because llama.cpp refuses a file with tensors that it does not know.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from decision_core.questions import Question, bare

VERSION = 2
KEY = "decisions.classifier"
#: The length and SHA-256 of the file's end, which is the encoder. The first models have none.
ENCODER_KEY = f"{KEY}.encoder"
_ARRAYS, _SHA256 = f"{KEY}.arrays", f"{KEY}.sha256"

Arithmetic = Literal["float32", "int8"]
Kind = Literal["text", "number", "date", "set", "category"]
#: What a user may state about a field. Four of these also say how its values are written.
FIELD_TYPES: Mapping[str, Kind] = {
    "text": "text",
    "number": "number",
    "decimal-point": "number",
    "decimal-comma": "number",
    "date": "date",
    "day-first": "date",
    "month-first": "date",
    "set": "set",
    "category": "category",
}
#: A value that is missing, in a table's cell or in a field that is not a text.
MISSING_WORDS = ("nan", "null", "#n/a")


@dataclass(frozen=True, kw_only=True)
class Encoder:
    source: str
    revision: str | None
    licence: str | None
    part_tokens: int
    """The longest text that it reads at once. A longer one is read in parts."""
    arithmetic: Arithmetic = "float32"
    """What the heads were fitted on, and so what they must be served with."""


@dataclass(frozen=True, kw_only=True)
class Field:
    name: str | None
    """None if the state is one plain text."""
    kind: Kind
    optional: bool = False
    """Whether training saw it missing."""
    usual: Sequence[float] = ()
    """The bounds within which a number, or a date as days since 1970, is like those of training."""
    values: Sequence[int] = ()
    """The checksum of each category or member that training saw more than once."""
    open: bool = False
    """Whether training saw other categories too, so that a new one is no surprise."""
    convention: str | None = None
    """How training's numbers or dates were written, as a key of `FIELD_TYPES`, if that showed."""
    units: Sequence[int] = ()
    """The checksum of each unit or currency that training saw. That of no unit is 0."""


@dataclass(frozen=True, kw_only=True)
class TrainedQuestion:
    name: str
    question: Mapping[str, Any]
    """In System One's form."""
    options: Sequence[str]
    """Their keys, in the order of the head's outputs."""
    rule: Mapping[str, Any]
    """Its calibration, as a calibration file holds one."""
    held_out: Mapping[str, Any] | None = None
    """Its `evidence`, `automated` share and `promises`. Format 1 has none."""


@dataclass(frozen=True, kw_only=True)
class Card:
    """What a reviewer and synthesis need of a trained model. It holds nothing of any case."""

    encoder: Encoder
    cases: int
    questions: Sequence[TrainedQuestion]

    def to_card(self) -> dict[str, Any]:
        """Staging compares this with a published file, so the same GGUF must always give it."""
        named = ("source", "revision", "licence", "part_tokens")
        return {
            "encoder": {name: getattr(self.encoder, name) for name in named},
            "cases": self.cases,
            "questions": [
                {"name": q.name, **bare(q.question), "held_out": q.held_out, "rule": q.rule}
                for q in self.questions
            ],
        }


def read_card(stored: Mapping[str, Any]) -> Card:
    questions = [
        TrainedQuestion(
            name=each["name"],
            question=bare(each),
            options=Question.of("", each).keys,
            rule=each["rule"],
            held_out=each["held_out"],
        )
        for each in stored["questions"]
    ]
    return Card(encoder=Encoder(**stored["encoder"]), cases=stored["cases"], questions=questions)


@dataclass(frozen=True, kw_only=True)
class Classifier(Card):
    version: int = VERSION
    fields: Sequence[Field]
    left_out: Sequence[str] = ()
    """The fields that training saw and did not use."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """For those of them that always had the same category, its checksum."""
    arrays: bytes = field(repr=False)
    """The heads' numbers, as a NumPy archive without pickles."""

    def to_metadata(self) -> dict[str, str]:
        described = {name: value for name, value in asdict(self).items() if name != "arrays"}
        text = json.dumps(described)
        arrays = base64.b64encode(self.arrays).decode()
        return {KEY: text, _ARRAYS: arrays, _SHA256: _checksum(text, arrays)}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self | None:
        """None for any other GGUF. Raises ValueError with the cause."""
        if not any(key.startswith(KEY) for key in metadata):
            return None
        text, arrays = str(metadata.get(KEY)), str(metadata.get(_ARRAYS))
        try:
            stored = json.loads(text)
            if (version := stored["version"]) > VERSION:
                raise _Newer
            if metadata.get(_SHA256) != _checksum(text, arrays):
                raise ValueError
            return cls(
                version=version,
                left_out=stored.get("left_out", ()),
                constants=stored.get("constants", {}),
                encoder=Encoder(**stored["encoder"]),
                cases=stored["cases"],
                fields=[Field(**each) for each in stored["fields"]],
                questions=[TrainedQuestion(**each) for each in stored["questions"]],
                arrays=base64.b64decode(arrays),
            )
        except _Newer:
            raise ValueError(
                f"its classifier has format version {version}, and this release reads up to "
                f"{VERSION}; upgrade the library"
            ) from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise ValueError(
                "its classifier is damaged; copy the file again, or run `decisions train` again"
            ) from None


class _Newer(Exception):
    pass


def _checksum(text: str, arrays: str) -> str:
    return hashlib.sha256(f"{text}\n{arrays}".encode()).hexdigest()
