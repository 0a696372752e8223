"""The options of a chat that could harm the engine, and those whose default differs here."""

from collections.abc import Mapping
from typing import Any

from decision_runtime.errors import InvalidRequest

# The engine allocates these windows whole, though it can never look back beyond its context.
_PENALTY_WINDOWS = ("repeat_last_n", "dry_penalty_last_n")
_LENGTHS = ("n_predict", "max_completion_tokens", "max_tokens")
_BUDGETS = ("reasoning_budget_tokens", "thinking_budget_tokens")
_THINKING_FLAGS = {"reasoning", "reasoning-budget", "reasoning-effort"}
_MAX_ITEMS = {"samplers": 16, "dry_sequence_breakers": 64}
# OpenAI's 20 for each token, over a full default context. The engine keeps them all until the end.
_MAX_PROBABILITIES = 100_000
_DEFAULT_TOP_LOGPROBS = 20


def require_safe_sampling(body: dict[str, Any], context_tokens: int) -> None:
    for field in ("n", "n_cmpl"):  # each further answer would take a slot behind our back
        if body.get(field) not in (None, 1):
            raise InvalidRequest(f"{field} must be 1; send one request for each answer")
    # Older engines abort on these.
    if body.get("mirostat") not in (None, 0, 1, 2):
        raise InvalidRequest("mirostat must be 0, 1 or 2")
    for field in ("grammar", "json_schema", "response_format", "tools"):
        if body.get("ignore_eos") and body.get(field):
            raise InvalidRequest(f"ignore_eos cannot be used with {field}, which must end")
    for field in _PENALTY_WINDOWS:
        if _count(body, field) > context_tokens:
            body[field] = context_tokens
    for field, most in _MAX_ITEMS.items():
        if isinstance(items := body.get(field), list | str) and len(items) > most:
            raise InvalidRequest(f"{field} holds {len(items)} items, and the limit is {most}")
    _limit_probabilities(body, context_tokens)


def think_only_if_asked(body: dict[str, Any], engine_flags: Mapping[str, str]) -> None:
    """A thought would use up a short max_tokens, and on a CPU the whole deadline."""
    variables = body.get("chat_template_kwargs") or {}
    if not isinstance(variables, dict):
        raise InvalidRequest("chat_template_kwargs must be an object")
    asked = (
        any(value for name, value in variables.items() if "thinking" in name)
        or (body.get("reasoning_effort") or variables.get("reasoning_effort") or "none") != "none"
        or any(body.get(field) for field in _BUDGETS)
    )
    configured = _THINKING_FLAGS & engine_flags.keys() or any(
        word in engine_flags.get("chat-template-kwargs", "") for word in ("thinking", "reasoning")
    )
    if not asked and not configured:
        body["chat_template_kwargs"] = {"enable_thinking": False} | variables
        body["thinking_budget_tokens"] = 0  # for a template that has no switch


def _limit_probabilities(body: dict[str, Any], context_tokens: int) -> None:
    listed = {field: _count(body, field) for field in ("n_probs", "top_logprobs", "logprobs")}
    field, each = max(listed.items(), key=lambda item: item[1])
    lengths = [_count(body, name) for name in _LENGTHS if body.get(name) is not None]
    tokens = min(context_tokens, max(lengths)) if lengths and min(lengths) > 0 else context_tokens
    if each > _DEFAULT_TOP_LOGPROBS and each * tokens > _MAX_PROBABILITIES:
        raise InvalidRequest(
            f"{field} ({each}) for up to {tokens} tokens makes more than {_MAX_PROBABILITIES} "
            "probabilities; lower it or max_tokens"
        )


def _count(body: dict[str, Any], field: str) -> int:
    """0 unless it is a number, which the engine reports itself."""
    value = body.get(field)
    if not isinstance(value, int | float):
        return 0
    # In the engine's 32 bits, a very negative number wraps round to a large one.
    if value < -1 or (field not in _PENALTY_WINDOWS + _LENGTHS and value < 0):
        raise InvalidRequest(f"{field} ({value}) is too low")
    return int(value)
