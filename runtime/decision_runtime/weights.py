"""The model's file, and its checksum."""

import asyncio
import hashlib
import threading

from decision_core.model_file import ModelFile
from decision_core.sizing import MIB


class Weights:
    """A checksum that staging has not already verified is computed while the engine loads."""

    def __init__(self, file: ModelFile, verified_sha256: str | None) -> None:
        self.file = file
        self._abandoned = threading.Event()
        self._checksum = asyncio.create_task(
            asyncio.to_thread(lambda: verified_sha256 or self._compute())
        )

    async def checksum(self) -> str:
        return await asyncio.shield(self._checksum)

    def abandon(self) -> None:
        """Lets the process exit without reading the rest of the file."""
        self._abandoned.set()

    def _compute(self) -> str:
        digest = hashlib.sha256()
        with self.file.path.open("rb") as file:
            while not self._abandoned.is_set() and (block := file.read(MIB)):
                digest.update(block)
        return digest.hexdigest()
