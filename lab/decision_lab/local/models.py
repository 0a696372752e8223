"""Turns a model's name or path into a GGUF on this machine."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from decision_core.provisioning.bases import SMOLLM2, base_named
from decision_core.provisioning.bert import (
    WEIGHTS,
    CheckpointError,
    Fetch,
    Gguf,
    cross_encoder,
    in_folder,
)
from decision_core.provisioning.catalogue import (
    CATALOGUE,
    CatalogueEntry,
    PinnedFile,
    find_entry,
    plain_name,
)
from decision_lab.errors import LocalError
from decision_lab.installed import require
from decision_lab.local.cache import cache_entry
from decision_lab.local.hub import download_base, download_if_there, download_pinned, verify
from decision_lab.local.published import download_published

DEFAULT_MODEL = "smollm2-1.7b"
ACCEPTANCE_VARIABLE = "DECISIONS_ACCEPT_LICENCE"
_ON_HUB = re.compile(rf"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/{WEIGHTS})?/?")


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
    if path.is_file() and path.suffix.lower() == ".json":
        published, (weights, *others) = download_published(path)
        projector, sha256 = others[-1] if published.projector else None, published.weights[0].sha256
        return LocalModel(path=weights, source=published.uri, projector=projector, sha256=sha256)
    if path.is_file() and path.name != WEIGHTS:
        # Not resolved: the parts of a split GGUF are found by name, beside the link.
        return LocalModel(path=path.absolute(), source=path.name)
    if entry := find_entry(name_or_path):
        return catalogue_model(entry, accept_licence=accept_licence)
    if (name := base_named(name_or_path)) in SMOLLM2:
        return converted_model(name)
    if name_or_path and path.exists():
        folder = (path if path.is_dir() else path.parent).resolve()
        return _ranker(in_folder(folder), name_or_path, source=folder.name)
    if on_hub := _ON_HUB.fullmatch(name_or_path):
        repository, revision = on_hub.groups()
        fetch = partial(download_if_there, repository, revision or "main")
        return _ranker(fetch, name_or_path, source=repository, revision=revision)
    raise LocalError(
        f"model {name_or_path!r} is neither a file nor a known name; give the path of a GGUF, "
        "a BERT cross-encoder as a folder or hf://OWNER/REPOSITORY, "
        f"or one of {', '.join([*SMOLLM2, *CATALOGUE])}"
    )


def catalogue_model(entry: CatalogueEntry, *, accept_licence: str | None) -> LocalModel:
    accepted = accept_licence or os.environ.get(ACCEPTANCE_VARIABLE, "")
    if not entry.commercial and plain_name(accepted) != plain_name(entry.licence):
        raise LocalError(
            f"{entry.title} is licensed under {entry.licence}, which forbids commercial use. "
            f"If yours is allowed, pass --accept-licence {entry.licence} "
            f"or set {ACCEPTANCE_VARIABLE}={entry.licence}"
        )
    if entry.converted:
        return _pinned_ranker(entry, entry.converted)
    weights, *projector = download_pinned(entry.repository, entry.revision, entry.files)
    return LocalModel(
        path=weights,
        source=entry.repository,
        revision=entry.revision,
        projector=projector[0] if projector else None,
        sha256=entry.weights.sha256,
    )


def _pinned_ranker(entry: CatalogueEntry, gguf: PinnedFile) -> LocalModel:
    with _ranker_entry(gguf.sha256, gguf.name) as target:
        if not target.exists():
            download_pinned(entry.repository, entry.revision, entry.files)
            fetch = partial(download_if_there, entry.repository, entry.revision)
            _checked(fetch, entry.repository).write(target)
    verify(target, gguf.sha256)
    return LocalModel(
        path=target, source=entry.repository, revision=entry.revision, sha256=gguf.sha256
    )


def _ranker(fetch: Fetch, named: str, *, source: str, revision: str | None = None) -> LocalModel:
    """Kept under the GGUF's checksum, so that a folder that has changed is converted again."""
    gguf = _checked(fetch, named)
    sha256 = gguf.sha256()
    with _ranker_entry(sha256, f"{source.rpartition('/')[2]}.gguf") as target:
        if not target.exists():
            gguf.write(target)
    return LocalModel(path=target, source=source, revision=revision, sha256=sha256)


def _checked(fetch: Fetch, named: str) -> Gguf:
    try:
        return cross_encoder(fetch)
    except CheckpointError as error:
        raise LocalError(f"model {named!r} {error}") from error


@contextmanager
def _ranker_entry(sha256: str, name: str) -> Iterator[Path]:
    """In a folder of its own, because replies name the model after its file."""
    with cache_entry(f"ranker-{sha256[:16]}") as folder:
        folder.mkdir(exist_ok=True)
        yield folder / name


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
