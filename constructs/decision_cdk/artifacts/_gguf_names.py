"""The names of GGUF files: shards, and what a file is called once it is staged."""

import re

from decision_cdk._validation import Problems, is_known, is_pending_lookup

_SHARD = re.compile(r"(?P<stem>.*)-(?P<index>\d{5})-of-(?P<count>\d{5})(?P<suffix>\.gguf)", re.I)


def shard_paths(problems: Problems, prop: str, path: str) -> list[str]:
    """Every file of the model whose first, or only, file is `path`."""
    if not is_known(path) or is_pending_lookup(path):
        return [path]
    if not path.lower().endswith(".gguf"):
        problems.add(f"{prop} ({path!r}) does not end in .gguf; name a GGUF file")
    match = _SHARD.fullmatch(path)
    if match is None:
        return [path]
    paths = [
        f"{match['stem']}-{index:05}-of-{match['count']}{match['suffix']}"
        for index in range(1, max(int(match["count"]), 1) + 1)
    ]
    if path != paths[0]:
        problems.add(f"{prop} ({path!r}) is not the first shard; name {paths[0]!r}")
    return paths


def staged_name(path: str) -> str:
    """A name that is safe in S3 keys, templates and the shell script of AWS's container."""
    if not is_known(path):
        return "model.gguf"
    stem = path.rpartition("/")[2][: -len(".gguf")]
    safe = re.sub(r"[^A-Za-z0-9._-]+", "_", stem).replace("-OF-", "-of-")
    return f"{safe}.gguf" if safe[:1].isalnum() else f"model{safe}.gguf"
