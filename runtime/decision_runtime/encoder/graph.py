"""Writes BERT as an ONNX graph. Only numbers come from the file, so a model cannot bring code."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from decision_core.classifier import Arithmetic
from decision_core.model_file import ModelFile
from decision_runtime.encoder import FLOAT_TYPES, MEAN_POOLING

Array = NDArray[Any]
_FUSED = "com.microsoft"
# Without VNNI, x86 adds two products in 16 bits. Larger weights could overflow there.
_LARGEST_WEIGHT = 63


def read_tensor(file: ModelFile, name: str) -> Array:
    """A copy, since a mapped file that was overwritten would crash the process."""
    kind, shape, offset = file.tensors[name]
    return np.fromfile(file.path, FLOAT_TYPES[kind], math.prod(shape), offset=offset).reshape(shape)


def bert_graph(file: ModelFile, arithmetic: Arithmetic) -> bytes:
    """It takes lists, with an entry for each text, and runs the texts one after another.

    `words` are a text's rows of the table of tokens. A ranker also takes their `segments`.
    """
    graph, layers = _Graph(file, arithmetic), file.get("block_count")
    words = np.dtype(FLOAT_TYPES[file.tensors["token_embd.weight"].kind])
    kinds = {"words": helper.np_dtype_to_tensor_dtype(words)}
    kinds |= {"segments": TensorProto.INT64} if file.is_ranker else {}
    is_mean = file.get("pooling_type") == MEAN_POOLING
    states = graph.embeddings()
    for at in range(layers):
        states = graph.layer(states, f"blk.{at}", first_only=at == layers - 1 and not is_mean)
    pooled = graph.node("ReduceMean", states, axes=[1], keepdims=0)
    result = graph.logit(pooled) if file.is_ranker else graph.node("LpNormalization", pooled)
    one, many = helper.make_tensor_value_info, helper.make_tensor_sequence_value_info
    inputs = [one(f"text.{name}", kind, None) for name, kind in kinds.items()]
    body = helper.make_graph(graph.nodes, "text", inputs, [one(result, TensorProto.FLOAT, None)])
    texts = helper.make_graph(
        [helper.make_node("SequenceMap", list(kinds), ["results"], body=body)],
        "texts",
        [many(name, kind, None) for name, kind in kinds.items()],
        [many("results", TensorProto.FLOAT, None)],
        graph.constants,
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    return bytes(helper.make_model(texts, opset_imports=opsets, ir_version=9).SerializeToString())


def _quantized(weights: Array) -> tuple[Array, Array]:
    """The transposed weights as whole numbers, and the scale of each output."""
    scales = np.maximum(np.abs(weights).max(axis=1), 1e-12) / np.float32(_LARGEST_WEIGHT)
    return np.rint(weights.T / scales).astype(np.int8), scales


class _Graph:
    def __init__(self, file: ModelFile, arithmetic: Arithmetic) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._file, self._arithmetic = file, arithmetic

    def node(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def embeddings(self) -> str:
        positions, types = self._read("position_embd.weight"), self._read("token_types.weight")
        words = self.node("Cast", "text.words", to=TensorProto.FLOAT)
        if self._file.is_ranker:
            words = self.node("Add", words, self.node("Gather", types, "text.segments"))
        else:
            positions = positions + np.atleast_2d(types)[0]
        length = self.node("Shape", "text.words", start=1, end=2)
        used = self.node("Slice", positions[None], np.array([0]), length, np.array([1]))
        return self._normalized(words, used, "token_embd_norm")

    def layer(self, states: str, name: str, *, first_only: bool) -> str:
        """With `first_only`, the result is for the first token alone, which saves most work."""
        attended = self._attention(states, name)
        if first_only:
            first = (np.array([0]), np.array([1]), np.array([1]))
            states, attended = (self.node("Slice", each, *first) for each in (states, attended))
        mixed = self._linear(attended, f"{name}.attn_output")
        states = self._normalized(mixed, states, f"{name}.attn_output_norm")
        # Released models were fitted on llama.cpp, which approximates GELU.
        gelu = "Gelu" if self._file.is_ranker else "FastGelu"
        wide = self.node(gelu, self._linear(states, f"{name}.ffn_up"), domain=_FUSED)
        narrow = self._linear(wide, f"{name}.ffn_down")
        return self._normalized(narrow, states, f"{name}.layer_output_norm")

    def logit(self, first: str) -> str:
        pooled = self.node("Tanh", self._exact_linear(first, "cls"))
        return self._exact_linear(pooled, "cls.output")

    def _attention(self, states: str, name: str) -> str:
        weights, bias = (
            np.concatenate([self._read(f"{name}.attn_{each}.{part}") for each in "qkv"])
            for part in ("weight", "bias")
        )
        fused = {"num_heads": self._file.get("attention.head_count"), "domain": _FUSED}
        if self._arithmetic == "float32":
            return self.node("Attention", states, weights.T, bias, **fused)
        quantized = self.node("DynamicQuantizeLinear", states)
        self.nodes[-1].output.extend([scale := f"{quantized}.scale", zero := f"{quantized}.zero"])
        whole, scales = _quantized(weights)
        return self.node("QAttention", quantized, whole, bias, scale, scales, "", zero, **fused)

    def _linear(self, states: str, name: str) -> str:
        if self._arithmetic == "float32":
            return self._exact_linear(states, name)
        weights, bias = _quantized(self._read(f"{name}.weight")), self._read(f"{name}.bias")
        return self.node("DynamicQuantizeMatMul", states, *weights, "", bias, domain=_FUSED)

    def _exact_linear(self, states: str, name: str) -> str:
        product = self.node("MatMul", states, np.atleast_2d(self._read(f"{name}.weight")).T)
        return self.node("Add", product, self._read(f"{name}.bias"))

    def _normalized(self, states: str, skipped: str, name: str) -> str:
        # The fused SkipLayerNormalization made a whole run a seventh slower.
        return self.node(
            "LayerNormalization",
            self.node("Add", states, skipped),
            *(self._read(f"{name}.{part}") for part in ("weight", "bias")),
            epsilon=self._file.get("attention.layer_norm_epsilon"),
        )

    def _read(self, name: str) -> Array:
        return read_tensor(self._file, name).astype(np.float32)

    def _constant(self, values: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(values), name))
        return name
