"""When a CPU evaluates more tokens sooner than fewer.

llama.cpp's fast attention kernel for CPUs starts at 64 tokens. A question just short of that is
answered sooner if the last few tokens of its state are evaluated again with it.
"""

from dataclasses import dataclass

from decision_core.model_file import ModelFile

_TILE_TOKENS = 64
# What the slow kernel loses for each byte of attention, in bytes of weights. SmolLM2 showed 3.
_SLOW_KERNEL_LOSS = 2


@dataclass(frozen=True)
class Tiles:
    loss: float = 0
    """In tokens' worth of time, for each token evaluated and each that it attends to."""

    @classmethod
    def on_a_cpu(cls, model: ModelFile) -> "Tiles":
        return cls(_SLOW_KERNEL_LOSS * 2 * model.attention_width / model.size_bytes)

    def overlap(self, held: int, new: int) -> int:
        """How many of the `held` tokens it pays to evaluate again beside the `new` ones."""
        missing = _TILE_TOKENS - new
        return missing if 0 < missing < min(held, self.loss * new * held) else 0
