"""What is settled about a model before its engine starts, and so outlasts a restart."""

import asyncio
import hashlib
import threading

from decision_core.model_file import read_model_file
from decision_core.sizing import MIB
from decision_runtime.engine.command import find_engine, find_gpus, plan_for
from decision_runtime.settings import ModelSettings


class ModelSetup:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.program = find_engine()
        self.file = read_model_file(settings.find_gguf())
        self.gpus = find_gpus(self.program) if settings.gpu_layers else {}
        self.plan = plan_for(settings, self.file, self.gpus)
        self.stop_hashing = threading.Event()
        """Set it to let the process exit without reading the rest of the file."""
        # A checksum that staging has not already verified is computed while the engine loads.
        self._checksum = asyncio.create_task(
            asyncio.to_thread(lambda: settings.sha256 or self._hash_file())
        )

    async def checksum(self) -> str:
        return await asyncio.shield(self._checksum)

    def _hash_file(self) -> str:
        digest = hashlib.sha256()
        with self.file.path.open("rb") as file:
            while not self.stop_hashing.is_set() and (block := file.read(MIB)):
                digest.update(block)
        return digest.hexdigest()
