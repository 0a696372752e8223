"""Turns the arguments of `Model.from_*` into files to stage, and says what is wrong with them."""

import hashlib
import mmap
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager

from decision_cdk._validation import Problems, is_known, is_pending_lookup, matches
from decision_cdk.artifacts._origins import ModelFile
from decision_cdk.artifacts._stager.contents import why_not_gguf
from decision_core.classifier import KEY, Classifier
from decision_core.errors import StartupError
from decision_core.model_file import read_model_file
from decision_core.provisioning.bert import WEIGHTS
from decision_core.provisioning.published import safe_name

_SHARD = re.compile(r"(?P<stem>.*)-(?P<index>\d{5})-of-(?P<count>\d{5})(?P<suffix>\.gguf)", re.I)
#: No weights are staged under this name, as `staged_name` never starts one with "_".
PROJECTOR_NAME = "_projector.gguf"
_LONGEST_HEADER = 256 * 1024 * 1024


def shard_paths(problems: Problems, prop: str, path: str) -> list[str]:
    """Every file of the model whose first, or only, file is `path`."""
    if not is_known(path) or is_pending_lookup(path):
        return [path]
    if not path.lower().endswith(".gguf"):
        problems.add(f"{prop} ({path!r}) does not end in .gguf; name a GGUF file{_hint(path)}")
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


def _hint(path: str) -> str:
    if not path.lower().endswith((".safetensors", ".bin", ".onnx")):
        return ""
    return f", or a BERT cross-encoder's {WEIGHTS} on Hugging Face or on your disk"


def staged_name(path: str) -> str:
    if not is_known(path):
        return "model.gguf"
    return safe_name(path.rpartition("/")[2])


def gguf_files(
    problems: Problems,
    prop: str,
    first: str,
    sha256: str | Sequence[str] | None,
    version_id: str | Sequence[str] | None,
) -> tuple[ModelFile, ...]:
    paths = shard_paths(problems, prop, first)
    hashes = checksums(problems, sha256, len(paths))
    versions = per_file(problems, "version_id", version_id, len(paths))
    return tuple(
        ModelFile(name=staged_name(path), path=path, sha256=checksum, version_id=version)
        for path, checksum, version in zip(paths, hashes, versions, strict=True)
    )


def per_file(
    problems: Problems, prop: str, value: str | Sequence[str] | None, count: int
) -> Sequence[str | None]:
    if value is None:
        return [None] * count
    values = [value] if isinstance(value, str) else list(value)
    if len(values) == count:
        return values
    problems.add(
        f"{prop} has {len(values)} value(s) for {count} file(s); give one for each, in shard order"
    )
    return [None] * count


def checksums(
    problems: Problems, sha256: str | Sequence[str] | None, count: int, prop: str = "sha256"
) -> list[str | None]:
    values = per_file(problems, prop, sha256, count)
    for value in values:
        if value is not None and not matches(r"[0-9a-fA-F]{64}", value):
            problems.add(f"{prop} ({value!r}) is not valid; use the 64 hex digits of sha256sum")
    return [value and str(value).lower() for value in values]


def projector_files(
    problems: Problems,
    path: str | None,
    sha256: str | None,
    version_id: str | None = None,
) -> tuple[ModelFile, ...]:
    if path is None:
        if sha256 or version_id:
            problems.add("projector_sha256 and projector_version_id need projector; name its file")
        return ()
    if is_known(path) and not is_pending_lookup(path) and not path.lower().endswith(".gguf"):
        problems.add(f"projector ({path!r}) does not end in .gguf; name the model's mmproj file")
    [checksum] = checksums(problems, sha256, 1, "projector_sha256")
    return (ModelFile(name=PROJECTOR_NAME, path=path, sha256=checksum, version_id=version_id),)


def disk_files(problems: Problems, prop: str, path: str | os.PathLike[str]) -> list[Path]:
    # Shards are found by the given name: in a hub cache each is a link to a nameless blob.
    paths = [Path(shard) for shard in shard_paths(problems, prop, str(Path(path).expanduser()))]
    for shard in paths:
        if reason := _why_unusable(shard):
            problems.add(f"{prop} ({str(shard)!r}) {reason}")
    return paths


def hashed(path: Path, name: str) -> ModelFile:
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return ModelFile(name=name, path=str(path.resolve()), sha256=sha256)


class Header(NamedTuple):
    decision_type: str | None = None
    is_ranker: bool = False
    classifier: Classifier | None = None


def read_kind(problems: Problems, path: Path) -> Header:
    try:
        header = read_model_file(path)
    except StartupError as error:
        # Whether any other GGUF can be served is the engine's to say.
        if _mentions_classifier(path):
            problems.add(str(error))
        return Header()
    if header.lacks_pooler:
        problems.add(
            f"path ({str(path)!r}) is a ranker that would score wrongly, because it is not BERT or "
            "its converter dropped the pooler; give a BERT cross-encoder's original files"
        )
    return Header(header.decision_type, header.is_ranker, header.classifier)


def _mentions_classifier(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(KEY.encode(), 0, _LONGEST_HEADER) >= 0


def ranker_name(source: str) -> str:
    """Replies name a model after its file, so it is called as its repository or folder is."""
    return staged_name(f"{source}.gguf")


def check_plain_ranker(problems: Problems, **props: object) -> None:
    for prop in filter(props.get, props):
        problems.add(f"{prop} has no effect on a cross-encoder's original files; remove it")


def check_kind(problems: Problems, native: bool, trained: bool) -> None:
    problems.check_flag("native", native)
    problems.check_flag("trained", trained)
    if native is True and trained is True:
        problems.add("native and trained are two kinds of model; set only one")


def check_commit(problems: Problems, prefix: str, repository: str, revision: str) -> None:
    if not matches(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9_][\w.-]*", repository):
        problems.add(f"{prefix}repository ({repository!r}) is not valid; use the form 'owner/name'")
    if not matches(r"[0-9a-f]{40}", revision):
        problems.add(
            f"{prefix}revision ({revision!r}) is not a full commit hash; branches and tags move, "
            "so copy the 40 hex digits from the repository's history"
        )


def check_inner_path(problems: Problems, prop: str, path: str | None, fix: str) -> None:
    if path is not None and (not is_known(path) or {"", ".", ".."} & set(path.split("/"))):
        problems.add(f"{prop} ({path!r}) is not valid; give its path inside the {fix}")


def check_hub(problems: Problems, hub_url: str, token: secretsmanager.ISecret | None) -> None:
    problems.check_url("hub_url", hub_url, "the token" if token else None)
    if isinstance(token, str):
        # The message leaves out the value, which is probably the token itself.
        problems.add("token is a string; store it in Secrets Manager and pass the secret")


def check_object(problems: Problems, bucket: s3.IBucket, key: str) -> None:
    if isinstance(bucket, str):
        problems.add(f"bucket ({bucket!r}) is a string; pass s3.Bucket.from_bucket_name(...)")
    if key.startswith(("s3://", "/")):
        problems.add(f"key ({key!r}) is not an object key; give only the part after the bucket/")


def _why_unusable(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return why_not_gguf(file)
    except FileNotFoundError:
        return f"does not exist at {path.absolute()}; check the path, and keep shards together"
    except OSError as error:
        return f"cannot be read ({error.strerror}); name a readable GGUF file"
