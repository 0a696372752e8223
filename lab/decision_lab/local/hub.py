"""Downloads pinned files from Hugging Face, or from the mirror that HF_ENDPOINT names."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decision_core.provisioning.bases import Base
from decision_core.provisioning.catalogue import PinnedFile
from decision_lab.errors import LocalError
from decision_lab.files.io import sha256_of
from decision_lab.installed import require
from decision_lab.local.cache import cache_entry
from decision_lab.progress import bar_options, log

_COMMIT = re.compile(r"[0-9a-f]{40}")


def download_pinned(repository: str, revision: str, files: Sequence[PinnedFile]) -> list[Path]:
    require("Downloading a model", "local", "huggingface_hub")
    from huggingface_hub import constants, try_to_load_from_cache

    needed = sum(
        file.size_bytes
        for file in files
        if not isinstance(try_to_load_from_cache(repository, file.name, revision=revision), str)
    )
    if needed:
        _require_disk_space(Path(constants.HF_HUB_CACHE), needed, repository)
    paths = []
    for file in files:
        paths.append(download(repository, revision, file.name))
        verify(paths[-1], file.sha256)
    return paths


def download_base(base: Base) -> Path:
    """Returns the folder that holds the base model's files."""
    log.info(f"Fetching {base.repository}")
    for file, sha256 in base.files.items():
        verify(path := download(base.repository, base.revision, file), sha256)
    return path.parent


def download(repository: str, revision: str, file: str) -> Path:
    require("Downloading a model", "local", "huggingface_hub")
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class HubProgress(tqdm):  # type: ignore[type-arg]
        """The hub's own bar ignores our logger, and stays silent in a log or a pipe."""

        def __init__(self, total: int | None = None, initial: int = 0, **_options: object) -> None:
            size: dict[str, Any] = {"total": total, "initial": initial, "unit": "B"}
            super().__init__(desc=file, unit_scale=True, **size, **bar_options())

        def update_transfer(self, *_arguments: object, **_options: object) -> None:
            """Without these two, the hub draws a second bar over this one."""

        set_transfer_postfix_str = update_transfer

    try:
        return Path(hf_hub_download(repository, file, revision=revision, tqdm_class=HubProgress))
    except Exception as error:  # the hub lets its HTTP library's errors through
        raise LocalError(f"could not download {file} of {repository}: {error}") from error


def download_if_there(repository: str, revision: str, file: str) -> Path | None:
    require("Downloading a model", "local", "huggingface_hub")
    from huggingface_hub import try_to_load_from_cache

    # The hub's cache also remembers that a commit lacks a file, which spares the network.
    cached = try_to_load_from_cache(repository, file, revision=revision)
    if cached is not None and not isinstance(cached, str) and _COMMIT.fullmatch(revision):
        return None
    try:
        return download(repository, revision, file)
    except LocalError as error:
        if _says_no_such_file(error):
            return None
        raise


def _says_no_such_file(error: BaseException | None) -> bool:
    """A mirror may leave out the hub's code, and its 404 then comes wrapped in other errors."""
    while error and not hasattr(error, "response"):
        error = error.__cause__
    response = getattr(error, "response", None)
    if response is None or response.status_code != 404:
        return False
    return response.headers.get("X-Error-Code") in (None, "EntryNotFound")


def verify(path: Path, sha256: str) -> None:
    """Checks a file's SHA-256. It may be 19 GB, so an unchanged file is read only once."""
    details = path.stat()
    identity = f"{path.resolve()} {details.st_size} {details.st_mtime_ns}"
    with cache_entry(f"verified-{sha256}") as note:
        if note.exists() and note.read_text(encoding="utf-8") == identity:
            return
        log.info(f"Checking {path.name}")
        if (found := sha256_of(path)) != sha256:
            raise LocalError(
                f"{path.resolve()} has SHA-256 {found}, not {sha256}; delete it and try again"
            )
        note.write_text(identity, encoding="utf-8")


def _require_disk_space(folder: Path, needed: int, repository: str) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if (free := shutil.disk_usage(nearest).free) < needed:
        raise LocalError(
            f"{repository} needs {needed / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB free; "
            "make room, or set HF_HOME to a folder on another disk"
        )
