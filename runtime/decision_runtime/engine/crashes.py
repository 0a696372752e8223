"""Says where the engine crashed, in words that cannot have come from a request.

Once it serves, the engine's output can quote requests, line breaks and all. So nothing is copied
from it but a line number, and only beside a name from these lists.
"""

import re
from collections.abc import Iterable

_SOURCES = (  # noqa: SIM905
    "ggml.c ggml-alloc.c ggml-backend.cpp ggml-cpu.c ggml-cuda.cu ops.cpp common.cpp sampling.cpp "
    "llama-batch.cpp llama-context.cpp llama-grammar.cpp llama-graph.cpp llama-kv-cache.cpp "
    "llama-memory-recurrent.cpp llama-sampler.cpp llama-vocab.cpp clip.cpp mtmd.cpp "
    "server-common.cpp server-context.cpp server-decision.cpp server-task.cpp"
).split()
_CAUSES = (
    "CUDA error: out of memory",
    "CUDA error: an illegal memory access",
    "CUDA error: no kernel image",
    "CUDA error",
    "std::bad_alloc",
    "std::length_error",
    "std::out_of_range",
    "std::runtime_error",
)
_PLACE = re.compile(r"([\w-]{1,40}\.(?:c|cpp|cu|h)):(\d{1,5}): ")


def crash_clues(last_lines: Iterable[str]) -> list[str]:
    """The cause and the place of an abort, from the engine's last lines of output."""
    text = "\n".join(last_lines)
    causes = [cause for cause in _CAUSES if cause in text][:1]
    places = [f"{file}:{line}" for file, line in _PLACE.findall(text)[-1:] if file in _SOURCES]
    return causes + places
