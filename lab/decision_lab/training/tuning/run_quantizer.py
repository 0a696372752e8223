"""A script that quantizes to Q4_K_M: the path of libllama, the source and the target.

It has a process of its own, because the library aborts on a fault.
"""

import ctypes
import os
import sys

_Q4_K_M = 15


class _Parameters(ctypes.Structure):
    """The start of `llama_model_quantize_params`, and room for the rest of its defaults."""

    _fields_ = (("threads", ctypes.c_int32), ("kind", ctypes.c_int), ("rest", ctypes.c_int64 * 64))


if __name__ == "__main__":
    library, source, target = sys.argv[1:]
    llama = ctypes.CDLL(library)
    llama.llama_backend_init()
    llama.llama_model_quantize_default_params.restype = _Parameters
    parameters = llama.llama_model_quantize_default_params()
    parameters.kind = _Q4_K_M
    paths = map(os.fsencode, (source, target))
    sys.exit(llama.llama_model_quantize(*paths, ctypes.byref(parameters)))
