"""A BERT cross-encoder on a hub, whose original files become one GGUF."""

import hashlib
import tempfile
from functools import partial
from pathlib import Path

from decision_core.provisioning.bert import WEIGHTS, CheckpointError, cross_encoder

from .hub import Hub, NotOnHub
from .job import File, StagingError


class CrossEncoder:
    def __init__(self, url: str, weights_sha256: str, token_secret: str | None = None) -> None:
        self._url, self._weights_sha256 = url, weights_sha256
        self._hub = Hub(url, token_secret)

    def identify(self, file: File) -> str:
        # The commit, which is part of the staged folder's name, pins the config and the vocabulary.
        return file.sha256 or self._weights_sha256

    def fetch(self, file: File, target: Path) -> None:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            try:
                cross_encoder(partial(self._download, Path(folder))).write(target)
            except CheckpointError as error:
                raise StagingError(f"the model at {self._url} {error}") from error

    def _download(self, folder: Path, name: str) -> Path | None:
        try:
            self._hub.download(File(name=name, path=name), folder / name)
        except NotOnHub:
            if name == "config.json":  # more likely a wrong revision
                raise
            return None
        if name == WEIGHTS:
            with (folder / name).open("rb") as content:
                actual = hashlib.file_digest(content, "sha256").hexdigest()
            if actual != self._weights_sha256:
                raise StagingError(
                    f"checksum mismatch: {name} has SHA-256 {actual}, but the model says "
                    f"{self._weights_sha256}; correct sha256 if this is the file you mean"
                )
        return folder / name
