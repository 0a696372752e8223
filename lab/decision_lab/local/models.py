"""Turns a model's name or path into a GGUF on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from decision_core.provisioning.bases import SMOLLM2, base_named
from decision_core.provisioning.catalogue import CATALOGUE, CatalogueEntry, find_entry, plain_name
from decision_lab.errors import LocalError
from decision_lab.installed import require
from decision_lab.local.cache import cache_entry
from decision_lab.local.hub import download_base, download_pinned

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


def resolve_model(name_or_path: str, *, accept_licence: str | None = None) -> LocalModel:
    path = Path(name_or_path).expanduser()
    if path.is_file():
        # Not resolved: the parts of a split GGUF are found by name, beside the link.
        return LocalModel(path=path.absolute(), source=path.name)
    if entry := find_entry(name_or_path):
        return catalogue_model(entry, accept_licence=accept_licence)
    if (name := base_named(name_or_path)) in SMOLLM2:
        return converted_model(name)
    raise LocalError(
        f"model {name_or_path!r} is neither a file nor a known name; "
        f"give the path of a GGUF, or one of {', '.join([*SMOLLM2, *CATALOGUE])}"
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
    checkpoint = SMOLLM2[name]
    with cache_entry(f"{name}-{'q8_0' if quantize else 'f32'}.gguf") as target:
        if not target.exists():
            require(f"Converting {name}", "local", "gguf")
            from decision_lab.local.convert import convert_smollm2

            unfinished = target.with_suffix(".part")
            convert_smollm2(download_checkpoint(name), unfinished, quantize=quantize)
            unfinished.replace(target)
    return LocalModel(path=target, source=checkpoint.repository, revision=checkpoint.revision)


def download_checkpoint(name: str) -> Path:
    return download_base(SMOLLM2[name])
