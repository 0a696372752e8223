"""The encoders that a classifier can be trained on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from decision_core.classifier import Encoder
from decision_core.errors import StartupError
from decision_core.model_file import ModelFile, read_model_file
from decision_core.sizing import ENCODER_TOKENS
from decision_lab.errors import BadInputError
from decision_lab.local.cache import cache_entry
from decision_lab.local.convert import read_json
from decision_lab.local.hub import download, verify
from decision_lab.training.bert import FILES, convert_bert

_MEAN_OR_FIRST_TOKEN = (1, 2)
_WORD = re.compile(r"[^\W\d_]+")
# English messages have over 0.9 of their letters in words that the encoder knows whole, and
# product names about 0.7. German has 0.3, and other scripts less.
_LEAST_KNOWN = 0.3
_LAST_LATIN = "\u024f"
_FOREIGN_SHARE, _FEWEST_FOREIGN = 0.03, 3


@dataclass(frozen=True, kw_only=True)
class _Pin:
    encoder: Encoder
    sha256: str


#: Each is read in parts of the length that its makers trained it for. Both were measured to
#: do as well in int8, which is not known of a user's own.
PINNED = {
    "english": _Pin(
        encoder=Encoder(
            source="sentence-transformers/all-MiniLM-L6-v2",
            revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
            licence="Apache-2.0",
            part_tokens=256,
            arithmetic="int8",
        ),
        sha256="53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    ),
    "multilingual": _Pin(
        encoder=Encoder(
            source="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
            revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
            licence="Apache-2.0",
            part_tokens=128,
            arithmetic="int8",
        ),
        sha256="eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
    ),
}


def suited_encoder(texts: Sequence[str]) -> str:
    """The English one is smaller and faster, but it cannot read other languages."""
    english = PINNED["english"].encoder
    tokenizer = read_json(download(english.source, str(english.revision), "tokenizer.json"))
    vocabulary, foreign = tokenizer["model"]["vocab"], 0
    for text in (distinct := set(texts) - {""}):
        words = _WORD.findall(text[:1000].casefold())
        known = sum(len(word) for word in words if word in vocabulary)
        # A name, or a word or two of slang, says nothing about the language.
        is_telling = len(words) >= 4 or any(letter > _LAST_LATIN for letter in "".join(words))
        foreign += is_telling and known < _LEAST_KNOWN * sum(map(len, words))
    is_english = foreign < max(_FEWEST_FOREIGN, _FOREIGN_SHARE * len(distinct))
    return "english" if is_english else "multilingual"


def find_encoder(name_or_path: str) -> tuple[Encoder, ModelFile]:
    if name_or_path in PINNED:
        return PINNED[name_or_path].encoder, read_model_file(_converted(name_or_path))
    if not (path := Path(name_or_path).expanduser()).is_file():
        raise BadInputError(
            f"--encoder {name_or_path!r} is not a file; give {', '.join(PINNED)} or a GGUF's path"
        )
    try:
        file = read_model_file(path)
    except StartupError as error:
        raise BadInputError(str(error)) from error
    if fault := _why_unusable(file):
        raise BadInputError(f"--encoder {path} {fault}")
    longest = min(file.get("context_length", ENCODER_TOKENS), ENCODER_TOKENS - 2)
    licence = file.metadata.get("general.license")
    return Encoder(source=path.name, revision=None, licence=licence, part_tokens=longest), file


def _why_unusable(file: ModelFile) -> str | None:
    if file.classifier:
        return "is a trained model already; give the encoder that it was made from"
    if file.size_bytes != file.path.stat().st_size:
        return "is split into parts; join them with llama-gguf-split --merge"
    if file.get("attention.causal", True) or file.get("pooling_type") not in _MEAN_OR_FIRST_TOKEN:
        return "is not a sentence encoder such as BERT, which gives one vector for a whole text"
    return None


def _converted(name: str) -> Path:
    pin = PINNED[name]
    with cache_entry(f"encoder-{name}-{pin.sha256[:12]}.gguf") as target:
        if not target.exists():
            *_, weights = (
                download(pin.encoder.source, str(pin.encoder.revision), f) for f in FILES
            )
            verify(weights, pin.sha256)
            convert_bert(weights.parent, unfinished := target.with_suffix(".part"))
            unfinished.replace(target)
    return target
