"""A script that runs llama.cpp's converter: the source's folder, then the converter's arguments.

It has a process of its own, because the converter brings its own version of the `gguf` package.
"""

import runpy
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    source = Path(sys.argv.pop(1))
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    qwen = import_module("conversion.qwen").Qwen3_5TextModel
    # It would fuse some of Qwen3.5's tensors, which older engines then cannot load.
    qwen._SHARED_INPUT_MERGES = ()
    # The layer that drafts further tokens has no part in a decision, and is not tuned.
    qwen.no_mtp = True
    runpy.run_path(str(source / "convert_hf_to_gguf.py"), run_name="__main__")
