"""Writes GGUFs of real architectures with seeded random weights."""

from collections.abc import Callable, Sequence
from pathlib import Path

import gguf
import numpy as np

from decision_lab.local.cache import cache_entry
from decision_lab.local.convert import add_smollm2_vocabulary, add_weights, finish
from decision_lab.local.models import download_checkpoint


class RandomModel:
    def __init__(self, target: Path, architecture: str, *, quantize: bool) -> None:
        self.writer = gguf.GGUFWriter(target, architecture)
        self.writer.add_file_type(7 if quantize else 0)
        self._quantize = quantize
        self._random = np.random.default_rng(35)

    def vocabulary(self, user_defined: Sequence[str], size: int = 0) -> int:
        """SmolLM2's, filled up to `size` with tokens that no text has."""
        checkpoint = download_checkpoint("smollm2-135m")
        return add_smollm2_vocabulary(self.writer, checkpoint, user_defined, size)

    def matrix(self, name: str, *shape: int, bias: bool = False) -> None:
        values = self._random.standard_normal(shape, dtype=np.float32)
        values /= np.float32(np.prod(shape[1:]) ** 0.5)
        add_weights(self.writer, name, values, quantize=self._quantize and shape[-1] % 32 == 0)
        if bias:
            self.constant(name.replace(".weight", ".bias"), shape[0], 0)

    def norm(self, name: str, size: int, *, bias: bool = False) -> None:
        self.constant(f"{name}.weight", size, 1)
        if bias:
            self.constant(f"{name}.bias", size, 0)

    def constant(self, name: str, size: int, value: float) -> None:
        self.writer.add_tensor(name, np.full(size, value, dtype=np.float32))


def random_model(
    name: str, architecture: str, fill: Callable[[RandomModel], None], *, quantize: bool = False
) -> Path:
    """Cached under `name`, so a change to `fill` needs a new name."""
    with cache_entry(f"{name}.gguf") as target:
        if not target.exists():
            unfinished = target.with_suffix(".part")
            model = RandomModel(unfinished, architecture, quantize=quantize)
            fill(model)
            finish(model.writer)
            unfinished.replace(target)
    return target
