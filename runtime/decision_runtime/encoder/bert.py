"""A loaded BERT, which any number of threads may call at once."""

import ctypes
import os
import platform
import threading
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
_loaded: WeakSet["Bert"] = WeakSet()


class Bert(Encoder):
    """Each run holds one input, since int8 takes its scale from all that a run holds.

    An input that is alone gets several cores, and its result is the same to the last bit.
    """

    def __init__(self, file: ModelFile, arithmetic: Arithmetic, cores: int) -> None:
        self._is_ranker = file.is_ranker
        self._running: set[int] = set()
        try:
            self._vocabulary = Vocabulary(file)
            self._on_one_core, self._on_several = _sessions(file, arithmetic, cores)
            _loaded.add(self)
            _release_freed_memory()
            self._words = read_tensor(file, "token_embd.weight")
            self.ends = self._vocabulary.ends
            self.run(Input([self.ends[0], file.vocab_size - 1, self.ends[1]]))
        except Exception as error:  # neither library's exceptions share a base
            raise StartupError(f"{file.path} is damaged: its encoder fails with {error}") from error

    async def tokenize(self, text: str) -> Sequence[int]:
        return self._vocabulary.tokenize(text)

    async def encode(
        self, inputs: Sequence[Input], usage: Usage, seconds: float, field: str
    ) -> list[Array]:
        """In the caller's thread, and with no deadline. A server puts a queue in front of `run`."""
        with usage.timed("prefill"):
            return [self.run(each) for each in inputs]

    def run(self, given: Input, *, others_wait: bool = False) -> Array:
        inputs = {"words": self._words.take(given.tokens, axis=0)[None]}
        if self._is_ranker:
            inputs["segments"] = np.zeros((1, len(given.tokens)), np.int64)
            inputs["segments"][0, given.second_from or len(given.tokens) :] = 1
        session = self._on_one_core if others_wait or self._running else self._on_several
        self._running.add(thread := threading.get_ident())
        try:
            result: Array = session.run(None, inputs)[0][0]
        finally:
            self._running.discard(thread)
        return result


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
    # Threads that spin after a run take a core from the reply, and look like load to autoscaling.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    # It keeps a copy of the weights, to try them on another device after a failure.
    session.disable_fallback()
    session._model_bytes = None
    return session
