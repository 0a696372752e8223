"""Finds the weights to start from: a model known by name, or a folder of the user's."""

from dataclasses import dataclass
from pathlib import Path

from decision_core.provisioning.bases import BASES, base_named
from decision_lab.cases.case import digest
from decision_lab.errors import BadInputError
from decision_lab.files.io import sha256_of
from decision_lab.local.hub import download_base

#: What the converter reads beside the weights and `config.json`.
TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "chat_template.jinja"),
    *("special_tokens_map.json", "added_tokens.json", "vocab.json", "merges.txt"),
)


@dataclass(frozen=True, kw_only=True)
class BaseWeights:
    folder: Path
    identity: str
    """A hash of the files' content, so it is the same on every machine."""
    quantization: str


def find_base(name_or_folder: str) -> BaseWeights:
    if (folder := Path(name_or_folder).expanduser()).is_dir():
        return _in_folder(folder)
    if name := base_named(name_or_folder):
        base = BASES[name]
        identity = digest([base.repository, base.revision])
        return BaseWeights(
            folder=download_base(base), identity=identity, quantization=base.quantization
        )
    raise BadInputError(
        f"--base {name_or_folder!r} is neither a folder nor one of {', '.join(BASES)}. A GGUF "
        "cannot be tuned: download the model's original files, and give their folder"
    )


def _in_folder(folder: Path) -> BaseWeights:
    weights = sorted(folder.glob("*.safetensors"))
    if not weights or not (folder / "config.json").is_file():
        raise BadInputError(f"--base {folder} must hold config.json and weights in .safetensors")
    others = [folder / name for name in ("config.json", *TOKENIZER_FILES)]
    checksums = list(map(sha256_of, (*weights, *filter(Path.is_file, others))))
    return BaseWeights(folder=folder, identity=digest(checksums), quantization="Q8_0")
