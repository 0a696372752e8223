"""Decides when it pays to reuse a prefix, from this hardware's timings and from the traffic."""

import statistics
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass

from decision_core.model_file import ModelFile
from decision_runtime.job import Tokens

_KEPT_SAMPLES = 64
_USUAL_TOKENS = 64
# A copy that is never made is never timed again, so one is tried after this many refusals.
_REFUSALS_BEFORE_RETRY = 1000
# A new state of this length is expected to return as often as others like it have.
_LONG_STATE_TOKENS = 48
_REMEMBERED_PREFIXES = 4096
# Returns are averaged over about 50 new states.
_DECAY = 0.98
_TILE_TOKENS = 64
# What the slow kernel loses for each byte of attention, in bytes of weights. SmolLM2 showed 3.
_SLOW_KERNEL_LOSS = 2


class LinearCost:
    """Fits seconds = fixed + per_unit * size to the latest timings."""

    def __init__(self) -> None:
        self.fixed = self.per_unit = 0.0
        self._samples: deque[tuple[int, float]] = deque(maxlen=_KEPT_SAMPLES)
        self._fastest: dict[int, tuple[int, float]] = {}

    def seconds(self, size: int) -> float:
        return self.fixed + self.per_unit * size

    def record(self, size: int, seconds: float) -> None:
        if size <= 0:
            return
        dropped = self._samples[0] if len(self._samples) == _KEPT_SAMPLES else None
        self._samples.append((size, seconds))
        # Noise only adds time, so each order of size is judged by its fastest sample.
        best = self._fastest.get(size.bit_length())
        if best and seconds / size > best[1] / best[0] and dropped not in self._fastest.values():
            return  # the fastest samples are the same, and so is the line through them
        slowest_first = sorted(self._samples, key=lambda sample: -sample[1] / sample[0])
        self._fastest = {sample[0].bit_length(): sample for sample in slowest_first}
        fastest = self._fastest.values()
        # A small job that took longer than a large one was disturbed.
        points = [(n, t) for n, t in fastest if not any(m > n and u < t for m, u in fastest)]
        sizes, times = zip(*points, strict=True)
        if max(sizes) >= 2 * min(sizes):
            self.fixed = max(0.0, statistics.linear_regression(sizes, times).intercept)
        elif self.fixed:  # sizes this alike show how the speed has changed, and no more
            self.fixed *= sum(times) / sum(map(self.seconds, sizes))
        self.fixed = min(self.fixed, 0.9 * min(times))
        self.per_unit = (sum(times) - len(times) * self.fixed) / sum(sizes)


class Costs:
    """The costs of passes, saves and restores. An untimed one counts as free, so it is tried."""

    def __init__(self, size_of: Callable[[int], int], *, always: bool = False) -> None:
        """`size_of` gives the bytes of a snapshot of so many tokens."""
        self.passes, self.saves, self.restores = LinearCost(), LinearCost(), LinearCost()
        self.size_of = size_of
        self._always = always
        self._refusals = 0
        self._slowest_pass = 0.0

    def record_pass(self, tokens: int, seconds: float) -> None:
        self.passes.record(tokens, seconds)
        if not self.passes.fixed:  # one size alone says little about another
            return
        usual = self.passes.seconds(_USUAL_TOKENS)
        if usual < self._slowest_pass / 2:  # whatever slowed the passes slowed the copies too
            self.saves, self.restores, self._slowest_pass = LinearCost(), LinearCost(), 0.0
        self._slowest_pass = max(self._slowest_pass, usual)

    def gain(self, tokens: int, held: int) -> float:
        """Seconds spared by restoring `tokens` into a slot that holds the first `held` of them."""
        return self.passes.per_unit * (tokens - held) - self.restores.seconds(self.size_of(tokens))

    def restoring_pays(self, tokens: int, held: int) -> bool:
        return tokens > held and (self._always or self.gain(tokens, held) >= 0)

    def saving_pays(self, tokens: int, instruction: int, uses: float) -> bool:
        """Whether `uses` restores win back the save, and the pass that must end at the prefix."""
        if self._always:
            return uses > 0
        gain = self.gain(tokens, 0) - max(0.0, self.gain(instruction, 0))
        return uses * gain > self.passes.fixed + self.saves.seconds(self.size_of(tokens))

    def should_restore(self, tokens: int, held: int) -> bool:
        return self.restoring_pays(tokens, held) or (tokens > held and self._retry())

    def should_save(self, tokens: int, instruction: int, uses: float) -> bool:
        return self.saving_pays(tokens, instruction, uses) or (uses >= 1 and self._retry())

    def _retry(self) -> bool:
        """Counts a refusal. Now and then, it forgets what the copies cost."""
        self._refusals = (self._refusals + 1) % _REFUSALS_BEFORE_RETRY
        if not self._refusals:
            self.saves, self.restores = LinearCost(), LinearCost()
        return not self._refusals


class Demand:
    """Predicts how often a prefix will be needed again, from the traffic so far."""

    def __init__(self) -> None:
        self._visits: OrderedDict[int, int] = OrderedDict()
        # As if one state had come, and returned once.
        self._new = self._returns = 1.0

    def visit(self, prefix: Tokens, own_tokens: int) -> float:
        """Counts a request for `prefix`, and returns the number of further ones to expect."""
        earlier = self._visits.pop(key := hash(prefix), 0)
        self._visits[key] = earlier + 1
        if len(self._visits) > _REMEMBERED_PREFIXES:
            self._visits.popitem(last=False)
        if own_tokens < _LONG_STATE_TOKENS:
            return earlier
        expected = max(earlier, self._returns / self._new)
        if not earlier:
            self._new, self._returns = self._new * _DECAY + 1, self._returns * _DECAY
        elif earlier < 8:  # one popular state says little about the next
            self._returns += 1
        return expected


@dataclass(frozen=True)
class Tiles:
    """llama.cpp's fast attention kernel for CPUs starts at a tile of 64 tokens.

    A question just short of that is answered sooner if the end of its state is evaluated again.
    """

    loss: float = 0
    """The slow kernel's extra time, in tokens, for each pair of a new token and an earlier one."""

    @classmethod
    def on_a_cpu(cls, model: ModelFile) -> "Tiles":
        return cls(_SLOW_KERNEL_LOSS * 2 * model.attention_width / model.size_bytes)

    def overlap(self, held: int, new: int) -> int:
        """How many of the `held` tokens it pays to evaluate again beside the `new` ones."""
        missing = _TILE_TOKENS - new
        return missing if 0 < missing < min(held, self.loss * new * held) else 0
