"""A loaded BERT, which any number of threads may call at once."""

import ctypes
import os
import platform
import threading
import time
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
import onnxruntime

from decision_core.classifier import Arithmetic
from decision_core.errors import StartupError
from decision_core.model_file import ModelFile
from decision_runtime.encoder import Encoder, Input
from decision_runtime.encoder.graph import Array, bert_graph, read_tensor
from decision_runtime.encoder.vocabulary import Vocabulary
from decision_runtime.usage import Usage

# A short text has too little work for more.
_MOST_THREADS_FOR_ONE = 4
# After a run, a session's threads spin for this long, since waking them would slow the next.
_SPIN_SECONDS = 0.003
# Autoscaling takes spinning for load. So a short input gets several cores only after this many
# runs that each followed the last at once, as those of a caller's loop do.
_STREAK = 3
_SHORT_TOKENS = {"int8": 48, "float32": 16}
_loaded: WeakSet["Bert"] = WeakSet()


class Bert(Encoder):
    """Inputs are read one by one, since int8 takes its scale from all that a product holds.

    An input that is alone may get several cores, and its result is the same to the last bit.
    """

    def __init__(self, file: ModelFile, arithmetic: Arithmetic, cores: int) -> None:
        self._is_ranker = file.is_ranker
        self._running: set[int] = set()
        self._short_tokens, self._streak, self._ended = _SHORT_TOKENS[arithmetic], 0, 0.0
        try:
            self._vocabulary = Vocabulary(file)
            self._on_one_core, self._on_several = _sessions(file, arithmetic, cores)
            _loaded.add(self)
            _release_freed_memory()
            self._words = read_tensor(file, "token_embd.weight")
            self.ends = self._vocabulary.ends
            self.run([Input([self.ends[0], file.vocab_size - 1, self.ends[1]])])
        except Exception as error:  # neither library's exceptions share a base
            raise StartupError(f"{file.path} is damaged: its encoder fails with {error}") from error

    async def tokenize(self, text: str) -> Sequence[int]:
        return self._vocabulary.tokenize(text)

    async def encode(
        self, inputs: Sequence[Input], usage: Usage, seconds: float, field: str
    ) -> list[Array]:
        """In the caller's thread, and with no deadline. A server puts a queue in front of `run`."""
        with usage.timed("prefill"):
            return [self.run([each])[0] for each in inputs]

    def run(self, inputs: Sequence[Input], *, others_wait: bool = False) -> list[Array]:
        feed = {"words": [self._words.take(each.tokens, axis=0)[None] for each in inputs]}
        if self._is_ranker:
            feed["segments"] = list(map(_segments, inputs))
        self._streak = self._streak + 1 if time.monotonic() < self._ended + _SPIN_SECONDS else 0
        pays = self._streak >= _STREAK or len(inputs[0].tokens) > self._short_tokens
        is_alone = not (others_wait or self._running)
        session = self._on_several if is_alone and pays else self._on_one_core
        self._running.add(thread := threading.get_ident())
        try:
            return [each[0] for each in session.run(["results"], feed)[0]]
        finally:
            self._running.discard(thread)
            self._ended = time.monotonic()


def _segments(given: Input) -> Array:
    segments = np.zeros((1, len(given.tokens)), np.int64)
    segments[0, given.second_from or len(given.tokens) :] = 1
    return segments


def _after_fork() -> None:
    """A child has none of a session's threads, and freeing it would wait for them for ever."""
    for bert in _loaded:
        if bert._on_several is not bert._on_one_core:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(bert._on_several))
            bert._on_several = bert._on_one_core


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)


def _sessions(file: ModelFile, arithmetic: Arithmetic, cores: int) -> tuple[Any, Any]:
    graph, threads = bert_graph(file, arithmetic), min(cores, _MOST_THREADS_FOR_ONE)
    _release_freed_memory()
    one = _session(graph, 1)
    return one, _session(graph, threads) if threads > 1 else one


def _release_freed_memory() -> None:
    """Loading frees hundreds of megabytes, which glibc would keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _session(graph: bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # The graph is fused already, and another version might otherwise change its arithmetic.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # it raises its errors too
    # It would keep a plan of memory for each length of text.
    options.enable_mem_pattern = False
    options.add_session_config_entry(
        "session.intra_op.spin_duration_us", f"{_SPIN_SECONDS * 1e6:.0f}"
    )
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    # It keeps a copy of the weights, to try them on another device after a failure.
    session.disable_fallback()
    session._model_bytes = None
    return session
