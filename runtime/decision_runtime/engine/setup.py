"""One model's file and plan, and what runs it: the engine, or an encoder in this process."""

import asyncio
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from decision_core.errors import StartupError
from decision_core.model_file import read_model_file
from decision_core.sizing import MIB, Footprint, share_memory
from decision_runtime.encoder import runs_in_process
from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.command import find_engine, find_gpus, plan_for
from decision_runtime.engine.hardware import usable_memory_mib
from decision_runtime.engine.slots import SlotPool
from decision_runtime.engine.tokenizer import Tokenizer
from decision_runtime.settings import ModelSettings


class ModelSetup:
    """What is settled before the engine starts, and so outlasts a restart."""

    def __init__(self, settings: ModelSettings, other: Path | None = None) -> None:
        """`other` is the fallback's file, which is not this model wherever it lies."""
        self.settings = settings
        self.file = read_model_file(settings.find_gguf(other))
        if self.file.is_ranker and not runs_in_process(self.file):
            raise StartupError(
                f"{self.file.path.name} is a ranker that cannot be run rightly: it must be an "
                "unquantized BERT with its pooler, which llama.cpp's converter drops. Give the "
                "model's original files instead"
            )
        self.program = None if runs_in_process(self.file) else find_engine()
        self.gpus = find_gpus(self.program) if self.program and settings.gpu_layers else {}
        self.plan = plan_for(settings, self.file, self.gpus)
        self.is_alone = True
        self.stop_hashing = threading.Event()
        """Set it to let the process exit without reading the rest of the file."""
        # A checksum that staging has not already verified is computed while the engine loads.
        hashing = ThreadPoolExecutor(1)
        self.hashed = hashing.submit(lambda: settings.sha256 or self._hash_file())
        hashing.shutdown(wait=False)

    def share_with(self, fallback: "ModelSetup") -> None:
        """Plans both models again, each with what the other leaves."""
        memory_mib = sum(self.gpus.values()) or usable_memory_mib()
        taken = share_memory(self._footprint(), fallback._footprint(), memory_mib)
        if bool(self.gpus) != bool(fallback.gpus):  # an encoder takes nothing of the other's GPU
            taken = (0, 0)
        for setup, taken_mib in zip((self, fallback), taken, strict=True):
            setup.plan = plan_for(setup.settings, setup.file, setup.gpus, taken_mib)
            setup.is_alone = False

    def _footprint(self) -> Footprint:
        return Footprint(
            model_bytes=self.file.size_bytes,
            working_mib=self.plan.working_mib,
            trained=self.file.is_encoder,
        )

    async def checksum(self) -> str:
        if not self.hashed.done():
            await asyncio.shield(asyncio.wrap_future(self.hashed))
        return self.hashed.result()

    def _hash_file(self) -> str:
        digest = hashlib.sha256()
        with self.file.path.open("rb") as file:
            while not self.stop_hashing.is_set() and (block := file.read(MIB)):
                digest.update(block)
        return digest.hexdigest()


@dataclass(eq=False)
class Backend:
    """What runs a model, and the queue in front of it. A restart replaces it."""

    setup: ModelSetup
    backlog: Backlog
    build: str
    context_tokens: int

    @classmethod
    def in_process(cls, setup: ModelSetup, deadline: float) -> "Backend":
        build = f"onnxruntime {version('onnxruntime')}"
        return cls(
            setup, Backlog(deadline), build, setup.file.tensors["position_embd.weight"].shape[0]
        )


class Engine(Backend):
    """A running llama-server."""

    def __init__(self, setup: ModelSetup, client: EngineClient, props: Any, deadline: float):
        context_tokens = props["default_generation_settings"]["n_ctx"]
        super().__init__(
            setup, Backlog(deadline), props.get("build_info", "unknown"), context_tokens
        )
        self.client = client
        self.props = props
        """What the engine reports at /props."""
        self.tokenizer = Tokenizer(client, setup.file.special_tokens)
        self.slots = SlotPool(props["total_slots"], setup.plan.batch_size)
