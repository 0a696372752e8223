"""How a recent llama-server is compiled: the same files serve the image and a local machine."""

import hashlib
from pathlib import Path

RECIPE_FILES = tuple(
    Path(__file__).with_name(name) for name in ("compile.py", "source.txt", "tools.txt")
)


def recipe_hash() -> str:
    """Changes exactly when the engine must be compiled again."""
    contents = (path.read_bytes().replace(b"\r\n", b"\n") for path in RECIPE_FILES)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]
