"""The original files of cross-encoders: the pinned one's, and tiny ones with random weights."""

import json
import string

import numpy as np

from decision_core.provisioning.catalogue import CATALOGUE
from decision_lab.local.hub import download

PINNED = CATALOGUE["MINILM_RANKER"]
BERLIN = "How many people live in Berlin?"
PASSAGES = [
    "Berlin is well known for its museums.",
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
    "kilometers.",
]

_MARKERS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_LETTERS = [*string.ascii_letters, "é"]
_PIECES = [*_MARKERS, *_LETTERS, "\u2028", *(f"##{letter}" for letter in _LETTERS)]
_WIDTH, _INNER, _POSITIONS = 32, 64, 64


def are_the_model_cards(scores):
    """For `PASSAGES`, as nearly as int8 allows. The runtime's tests hold F32 to 0.01."""
    logits = [np.log(score / (1 - score)) for score in scores]
    return np.allclose(logits, [-4.320078, 8.607138], rtol=0, atol=0.3)


def pinned_files():
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    return {name: download(PINNED.repository, PINNED.revision, name) for name in names}


def tiny_checkpoint(folder, *, dtype="F32", edit=lambda tensors: tensors, files=None, **config):
    """`files` replaces some, or with None leaves them out. Each weight fits every `dtype`."""
    config = {
        "architectures": ["BertForSequenceClassification"],
        "model_type": "bert",
        "hidden_act": "gelu",
        "hidden_size": _WIDTH,
        "id2label": {"0": "LABEL_0"},
        "intermediate_size": _INNER,
        "max_position_embeddings": _POSITIONS,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "type_vocab_size": 2,
        "vocab_size": len(_PIECES),
    } | config
    contents = {
        "config.json": {key: value for key, value in config.items() if value is not None},
        "tokenizer.json": tokenizer(),
        "model.safetensors": _safetensors(edit(_tensors()), dtype),
    } | (files or {})
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        if content is not None:
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            (folder / name).write_bytes(data)
    return folder


def tokenizer(*, lowercase=True, added=()):
    return {
        "added_tokens": [
            {"content": text, "special": text in _MARKERS} for text in (*_MARKERS, *added)
        ],
        "normalizer": {"type": "BertNormalizer", "lowercase": lowercase, "strip_accents": None},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "continuing_subword_prefix": "##",
            "vocab": {piece: index for index, piece in enumerate(_PIECES)},
        },
    }


def vocab_txt(end="\n"):
    return "".join(piece + end for piece in _PIECES).encode()


def _tensors():
    layer, square = "bert.encoder.layer.0", (_WIDTH, _WIDTH)
    layers = {
        "bert.embeddings.LayerNorm": (_WIDTH,),
        **{f"{layer}.attention.self.{name}": square for name in ("query", "key", "value")},
        f"{layer}.attention.output.dense": square,
        f"{layer}.attention.output.LayerNorm": (_WIDTH,),
        f"{layer}.intermediate.dense": (_INNER, _WIDTH),
        f"{layer}.output.dense": (_WIDTH, _INNER),
        f"{layer}.output.LayerNorm": (_WIDTH,),
        "bert.pooler.dense": square,
        "classifier": (1, _WIDTH),
    }
    rows = {"word": len(_PIECES), "position": _POSITIONS, "token_type": 2}
    shapes = {f"bert.embeddings.{name}_embeddings.weight": (n, _WIDTH) for name, n in rows.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    chance = np.random.default_rng(0)
    return {name: chance.integers(-32, 32, shape) / 64 for name, shape in shapes.items()}


def _safetensors(tensors, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        stored = values.astype({"F16": "<f2", "I8": "i1"}.get(dtype, "<f4"))
        if dtype == "BF16":
            stored = (stored.view("<u4") >> 16).astype("<u2")
        place = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": place}
        data += stored.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data
