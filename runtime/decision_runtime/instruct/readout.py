"""Reads every option's probability from one forward pass.

The engine lists only its likeliest tokens, and an option can be missing from them. Adding the
same bias to each option's logit lifts them all into the list and leaves their ratios as they
were. A mild bias also leaves enough of the other tokens to tell how much mass the options had.
"""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from decision_runtime.errors import EngineError
from decision_runtime.job import Reading, Tokens

# The options' mass is recovered from float32 sums, to about 6e-8 * e**bias.
_MILD_BIAS = 8.0
# For the rare option that the mild bias leaves out. It costs a second pass.
_STRONG_BIAS = 60.0
# The mass is counted over this many tokens, since the engine sorts them at 0.2 ms a thousand.
# SmolLM2-135M, which is very unsure of itself, has 0.0004 beyond them.
_CANDIDATES = 8192
# After the mild bias, tokens this much less likely than the first are dropped before that sort.
_NEGLIGIBLE = 1e-10
_OTHER_TOKENS = 16
# Its first random number is nearly 0, so the engine draws the likeliest token. An unlikely one may
# be part of a character, for which the engine returns no list.
_SEED = 69304
_MIN_FLOAT32 = 1e-45  # the engine leaves out what float32 rounds to 0

Complete = Callable[[Mapping[str, Any]], Awaitable[Mapping[str, Any]]]


async def read_options(complete: Complete, options: Tokens) -> Reading:
    try:
        mild = await _top_tokens(complete, options, _MILD_BIAS)
    except EngineError:  # older engines fail when the token that they draw is not valid UTF-8
        mild = {}
    if all(token in mild for token in options):
        return interpret(mild, options, _MILD_BIAS)
    strong = await _top_tokens(complete, options, _STRONG_BIAS)
    if not any(token in strong for token in options):
        raise EngineError("llama-server returned no probability for any option")
    return interpret(strong, options, _STRONG_BIAS, mild)


def interpret(
    listed: Mapping[int, float],
    options: Tokens,
    bias: float,
    mild: Mapping[int, float] | None = None,
) -> Reading:
    weights = [listed.get(token, _MIN_FLOAT32) for token in options]
    total = math.fsum(weights)
    if mild and any(token in mild for token in options):
        listed, bias = mild, _MILD_BIAS
    unbiased = {t: p * math.exp(-bias) if t in options else p for t, p in listed.items()}
    # An option that only the second pass listed must not count among the other tokens.
    seen = math.fsum(w for token, w in zip(options, weights, strict=True) if token in listed)
    ours = math.fsum(listed.get(token, 0.0) for token in options) * total / seen
    others = math.fsum(p for token, p in listed.items() if token not in options)
    if bias == _MILD_BIAS:
        others = max(others, 1 - ours)
    mass = ours / (ours + others * math.exp(bias))
    likeliest = max(unbiased, key=unbiased.__getitem__)
    return Reading([weight / total for weight in weights], mass, likeliest)


async def _top_tokens(complete: Complete, options: Tokens, bias: float) -> dict[int, float]:
    reply = await complete(
        {
            "logit_bias": [[token, bias] for token in options],
            # The rare labels of a long menu rank far down.
            "n_probs": len(options) * (1 if len(options) <= 26 else 8) + _OTHER_TOKENS,
            "post_sampling_probs": True,
            # Stated in full, so that defaults meant for chat cannot bend a probability.
            "samplers": ["min_p", "top_k"],
            "min_p": _NEGLIGIBLE if bias == _MILD_BIAS else 0,
            "top_k": _CANDIDATES,
            "temperature": 1,
            "mirostat": 0,
            "backend_sampling": False,
            "seed": _SEED,
        }
    )
    positions = reply.get("completion_probabilities") or [{"top_probs": []}]
    return {entry["id"]: entry["prob"] for entry in positions[0]["top_probs"] if entry["prob"]}


def sampling_for_prefill(token: int) -> dict[str, Any]:
    """Sampling for a pass whose answer is not wanted: it draws `token`, which is safe to print."""
    return {"logit_bias": [[token, 100]], "samplers": ["top_k"], "top_k": 1, "mirostat": 0}
