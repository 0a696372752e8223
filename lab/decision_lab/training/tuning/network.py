"""The model in PyTorch: a frozen base, its LoRA adapter, and the letters' probabilities."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from decision_lab.errors import LocalError
from decision_runtime.engine.tokenizer import common_length
from decision_runtime.job import Prompt

_RANK = 16
_TOKENS_AT_ONCE = 2048
#: What the backward pass keeps, roughly, for each token, layer and unit of width.
_ACTIVATION_BYTES = 160
_MOST_ACTIVATION_BYTES = 4 << 30


class Network:
    def __init__(self, checkpoint: Path) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        base = _load(checkpoint, self.device)
        base.gradient_checkpointing_enable({"use_reentrant": False})
        self._trunk, self._head = base.get_decoder(), base.get_output_embeddings()
        config = base.config.get_text_config()
        self.width: int = config.hidden_size
        self._token_bytes = _ACTIVATION_BYTES * self.width * config.num_hidden_layers
        # A recurrent layer overwrites its state, so no gradient could flow back through it.
        self._can_share = set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
        torch.manual_seed(0)
        adapter = peft.LoraConfig(r=_RANK, lora_alpha=2 * _RANK, target_modules="all-linear")
        self._model: Any = peft.get_peft_model(base, adapter)
        self.parameters: dict[str, Any] = {
            name: each for name, each in self._model.named_parameters() if each.requires_grad
        }

    def read(self, prompts: Sequence[Prompt]) -> Iterator[list[tuple[int, Any]]]:
        """Each prompt's index and its options' log probabilities, in parts that fit in memory."""
        order = sorted(range(len(prompts)), key=lambda at: -len(prompts[at].tokens))
        while order:
            count = max(1, _TOKENS_AT_ONCE // len(prompts[order[0]].tokens))
            part, order = order[:count], order[count:]
            states = self._last_states([prompts[at].tokens for at in part])
            yield [
                (at, self._letters(state, prompts[at].answer_tokens))
                for at, state in zip(part, states, strict=True)
            ]

    def adapter(self) -> dict[str, Any]:
        return {name: each.detach().to("cpu", copy=True) for name, each in self.parameters.items()}

    def set_adapter(self, weights: Mapping[str, Any]) -> None:
        with torch.no_grad():
            for name, each in self.parameters.items():
                each.copy_(weights[name])

    def save_merged(self, folder: Path) -> None:
        """In F32, because 16 bits would round the smaller changes away. It ends the training."""
        self._model.float().merge_and_unload().save_pretrained(folder, max_shard_size="2GB")

    def _last_states(self, rows: Sequence[tuple[int, ...]]) -> Any:
        longest = max(map(len, rows))
        is_large = longest * len(rows) * self._token_bytes > _MOST_ACTIVATION_BYTES
        # In training mode, a layer forgets its activations and computes them again.
        recomputes = is_large and torch.is_grad_enabled()
        self._model.train(recomputes)
        shared, cache = 0, None
        if self._can_share and not recomputes and len(rows) > 1:
            start = reduce(lambda a, b: a[: common_length(a, b)], (row[:-1] for row in rows))
            if shared := len(start):
                cache = self._trunk(self._tensor([start]), use_cache=True).past_key_values
                cache.batch_repeat_interleave(len(rows))
        # No token sees a later one, so padding on the right needs no mask.
        padded = self._tensor([row[shared:] + (0,) * (longest - len(row)) for row in rows])
        states = self._trunk(padded, past_key_values=cache, use_cache=bool(shared))
        return states.last_hidden_state[range(len(rows)), [len(row) - shared - 1 for row in rows]]

    def _letters(self, state: Any, tokens: Sequence[int]) -> Any:
        logits = self._head.weight[list(tokens)].float() @ state.float()
        if self._head.bias is not None:
            logits = logits + self._head.bias[list(tokens)]
        return logits.log_softmax(-1)

    def _tensor(self, rows: Sequence[Sequence[int]]) -> Any:
        return torch.tensor(rows, device=self.device)


def _load(checkpoint: Path, device: str) -> Any:
    halves = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    try:
        model, loaded = transformers.AutoModelForCausalLM.from_pretrained(
            checkpoint,
            dtype=torch.bfloat16 if halves else torch.float32,
            device_map=device,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except (OSError, ValueError) as error:
        raise LocalError(f"could not load {checkpoint} as a language model: {error}") from error
    if missing := sorted(loaded["missing_keys"]):  # transformers would fill them at random
        raise LocalError(f"{checkpoint} lacks {len(missing)} of its weights, such as {missing[0]}")
    return model
