"""Turns a model's name or path into a GGUF on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from decision_cli.common.installed import require
from decision_cli.common.terminal import say
from decision_cli.errors import LocalError
from decision_cli.local.cache import cache_entry
from decision_cli.local.hub import download, download_pinned, verify
from decision_core.provisioning.catalogue import CATALOGUE, CatalogueEntry, find_entry, plain_name

DEFAULT_MODEL = "smollm2-1.7b"
ACCEPTANCE_VARIABLE = "DECISIONS_ACCEPT_LICENCE"


@dataclass(frozen=True, kw_only=True)
class LocalModel:
    path: Path
    source: str
    revision: str | None = None
    projector: Path | None = None
    sha256: str | None = None
    """Set if the weights were checked against a pin."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    repository: str
    revision: str
    sha256: str


CHECKPOINTS = {
    "smollm2-1.7b": Checkpoint(
        repository="HuggingFaceTB/SmolLM2-1.7B-Instruct",
        revision="31b70e2e869a7173562077fd711b654946d38674",
        sha256="f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8",
    ),
    "smollm2-360m": Checkpoint(
        repository="HuggingFaceTB/SmolLM2-360M-Instruct",
        revision="a10cc1512eabd3dde888204e902eca88bddb4951",
        sha256="e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e",
    ),
    "smollm2-135m": Checkpoint(
        repository="HuggingFaceTB/SmolLM2-135M-Instruct",
        revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
        sha256="5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
    ),
}


def resolve_model(name_or_path: str, *, accept_licence: str | None = None) -> LocalModel:
    path = Path(name_or_path).expanduser()
    if path.is_file():
        # Not resolved: the parts of a split GGUF are found by name, beside the link.
        return LocalModel(path=path.absolute(), source=path.name)
    if entry := find_entry(name_or_path):
        return catalogue_model(entry, accept_licence=accept_licence)
    for name, checkpoint in CHECKPOINTS.items():
        if plain_name(name_or_path) in (plain_name(name), plain_name(checkpoint.repository)):
            return converted_model(name)
    raise LocalError(
        f"model {name_or_path!r} is neither a file nor a known name; "
        f"give the path of a GGUF, or one of {', '.join([*CHECKPOINTS, *CATALOGUE])}"
    )


def catalogue_model(entry: CatalogueEntry, *, accept_licence: str | None) -> LocalModel:
    accepted = accept_licence or os.environ.get(ACCEPTANCE_VARIABLE, "")
    if not entry.commercial and plain_name(accepted) != plain_name(entry.licence):
        raise LocalError(
            f"{entry.title} is licensed under {entry.licence}, which forbids commercial use. "
            f"If yours is allowed, pass --accept-licence {entry.licence} "
            f"or set {ACCEPTANCE_VARIABLE}={entry.licence}"
        )
    weights, *projector = download_pinned(entry.repository, entry.revision, entry.files)
    return LocalModel(
        path=weights,
        source=entry.repository,
        revision=entry.revision,
        projector=projector[0] if projector else None,
        sha256=entry.weights.sha256,
    )


def converted_model(name: str, *, quantize: bool = True) -> LocalModel:
    checkpoint = CHECKPOINTS[name]
    with cache_entry(f"{name}-{'q8_0' if quantize else 'f32'}.gguf") as target:
        if not target.exists():
            require(f"Converting {name}", "local", "gguf")
            from decision_cli.local.convert import convert_smollm2

            folder = download_checkpoint(name)
            verify(folder / "model.safetensors", checkpoint.sha256)
            unfinished = target.with_suffix(".part")
            convert_smollm2(folder, unfinished, quantize=quantize)
            unfinished.replace(target)
    return LocalModel(path=target, source=checkpoint.repository, revision=checkpoint.revision)


def download_checkpoint(name: str) -> Path:
    checkpoint = CHECKPOINTS[name]
    say(f"Fetching {checkpoint.repository}")
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        path = download(checkpoint.repository, checkpoint.revision, file)
    return path.parent
