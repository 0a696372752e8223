"""SmolLM2's forward pass in numpy, from the publisher's own files.

It shares nothing with llama.cpp, the GGUF converter's layout or the runtime's tokenizing.
"""

import json

import jinja2
import numpy as np
from tokenizers import Tokenizer

from decision_lab.local.convert import read_safetensors


class ReferenceModel:
    def __init__(self, checkpoint):
        self.config = json.loads((checkpoint / "config.json").read_text())
        self.weights = dict(read_safetensors(checkpoint / "model.safetensors"))
        self.tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json")).compile()
        settings = json.loads((checkpoint / "tokenizer_config.json").read_text())
        self.template = jinja2.Template(settings["chat_template"])
        self._known = {}  # each engine is asked the same prompts

    def render(self, system, user):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return self.template.render(messages=messages, add_generation_prompt=True)

    def tokens(self, prompt, *, all_text=False):
        return list(self.tokenizer.encode(prompt, encode_special_tokens=all_text).ids)

    def next_token_probabilities(self, tokens):
        if (key := tuple(tokens)) not in self._known:
            self._known[key] = self._forward(tokens)
        return self._known[key]

    def _forward(self, tokens):
        weights, config = self.weights, self.config
        x = weights["model.embed_tokens.weight"][tokens]
        for layer in range(config["num_hidden_layers"]):
            name = f"model.layers.{layer}"
            x = x + self._attend(self._norm(x, f"{name}.input_layernorm"), f"{name}.self_attn")
            h = self._norm(x, f"{name}.post_attention_layernorm")
            gate = self._project(h, f"{name}.mlp.gate_proj")
            swish = gate * (1 + np.tanh(gate / 2)) / 2
            hidden = swish * self._project(h, f"{name}.mlp.up_proj")
            x = x + self._project(hidden, f"{name}.mlp.down_proj")
        logits = self._project(self._norm(x[-1], "model.norm"), "model.embed_tokens")
        return softmax(logits.astype(np.float64))

    def _project(self, x, name):
        return x @ self.weights[f"{name}.weight"].T

    def _norm(self, x, name):
        mean_square = (x * x).mean(-1, keepdims=True) + self.config["rms_norm_eps"]
        return x / np.sqrt(mean_square) * self.weights[f"{name}.weight"]

    def _attend(self, x, name):
        length, heads = len(x), self.config["num_attention_heads"]
        size = x.shape[1] // heads
        q, k, v = (
            self._project(x, f"{name}.{part}_proj").reshape(length, -1, size).swapaxes(0, 1)
            for part in "qkv"
        )
        k, v = (np.repeat(part, heads // len(part), axis=0) for part in (k, v))
        scores = self._rotate(q) @ self._rotate(k).swapaxes(1, 2) / size**0.5
        scores += np.triu(np.full((length, length), -np.inf, dtype=np.float32), 1)
        mixed = (softmax(scores) @ v).swapaxes(0, 1).reshape(length, -1)
        return self._project(mixed, f"{name}.o_proj")

    def _rotate(self, x):
        _, length, size = x.shape
        speeds = self.config["rope_theta"] ** (-np.arange(0, size, 2) / size)
        angles = np.outer(np.arange(length), speeds)
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        first, second = np.split(x, 2, axis=-1)
        return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def softmax(values):
    weights = np.exp(values - values.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)
