"""Reads the environment, and names every value that is wrong."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from decision_core.calibration import Calibration
from decision_core.errors import StartupError
from decision_core.limits import LEAST_BODY_BYTES, LEAST_PROMPT_TOKENS, MAX_ORDERS
from decision_core.long_values import unpack
from decision_core.names import DEFAULT_INSTRUCTION, ENGINE_PREFIX, Env, Layout
from decision_core.sizing import MIB
from decision_runtime.logs import hide, log

T = TypeVar("T")
D = TypeVar("D")

# AWS's sample needs these; the GGUF and llama-server make them unnecessary here.
_ACCEPTED_AND_UNUSED = {
    "SEMIF_TOKENIZER_SOURCE",
    "SEMIF_TOKENIZER_REVISION",
    "SEMIF_LLAMA_CPP_LIB_DIR",
}
# The runtime could not reach the engine if these were changed.
_RESERVED_FLAGS = {
    "host",
    "api-key",
    "api-key-file",
    "api-prefix",
    "slot-save-path",
    "ssl-key-file",
    "ssl-cert-file",
}
_SECRET_FLAG = re.compile(r"(^|-)(token|key|secret|password|url|code)$")
_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str
    port: int
    model_dir: Path
    gguf_path: Path | None
    mmproj_path: Path | None
    model_source: str | None
    model_revision: str | None
    model_sha256: str | None
    threads: int | None
    slots: int | None
    gpu_layers: int
    instruction: str
    layout: Layout
    orders: int
    repeatable: bool
    always_reuse: bool
    calibration: Calibration | None
    checks: Sequence[Any]
    cache_mib: int | None
    deadline_seconds: float
    hang_seconds: float
    endpoint_name: str
    max_tokens: int
    max_request_tokens: int
    max_shared_decisions: int
    max_questions: int
    max_body_bytes: int
    max_in_flight: int
    engine_flags: Mapping[str, str]
    """From `SM_LLAMA_CPP_*`, by flag name. "true" is a bare flag and "false" drops it."""

    def find_gguf(self) -> Path:
        if self.gguf_path:
            if not self.gguf_path.is_file():
                raise StartupError(f"{Env.GGUF_PATH} ({self.gguf_path}) is not a file")
            return self.gguf_path
        found = sorted(
            path
            for path in self.model_dir.rglob("*")
            if path.suffix.lower() == ".gguf"
            and path.is_file()
            and not _LATER_PART.search(path.name)
            # macOS adds a hidden twin of each file to an archive.
            and not path.name.lower().startswith((".", "mmproj"))
        )
        if len(found) != 1:
            names = ", ".join(str(path.relative_to(self.model_dir)) for path in found) or "none"
            raise StartupError(
                f"{Env.MODEL_DIR} ({self.model_dir}) must hold one GGUF model, but holds {names}; "
                f"name the file in {Env.GGUF_PATH}"
            )
        return found[0]


def read_settings(environ: Mapping[str, str]) -> Settings:
    problems: list[str] = []

    def read(name: str, parse: Callable[[str], T], default: D) -> T | D:
        if not environ.get(name, "").strip():
            return default
        try:
            return parse(environ[name].strip())
        except ValueError as error:
            problems.append(f"{name} ({environ[name]!r}) must be {error}")
            return default

    def read_json(name: str, parse: Callable[[Any], T], default: D) -> T | D:
        try:
            value = unpack(name, environ)
            return default if value is None else parse(value)
        except ValueError as error:
            problems.append(f"{name} is not valid: {error}")
            return default

    # AWS's container reads the first three itself, and so do we.
    own = ("MODEL", "MODEL_DIR", "PORT")
    model, model_dir, port = (ENGINE_PREFIX + name for name in own)
    flags = {
        name.removeprefix(ENGINE_PREFIX).lower().replace("_", "-"): value
        for name, value in environ.items()
        if name.startswith(ENGINE_PREFIX) and name not in (model, model_dir, port)
    }
    for flag, value in flags.items():
        if _SECRET_FLAG.search(flag) and len(value.strip()) > len("false"):
            hide(value.strip())
    problems += [
        f"{ENGINE_PREFIX}{flag.upper().replace('-', '_')} is the runtime's to set; remove it"
        for flag in sorted(_RESERVED_FLAGS & flags.keys())
    ]
    positive, any_port = _integer(1), _integer(1, 65535)
    usual_port = read("SAGEMAKER_BIND_TO_PORT", any_port, read(port, any_port, 8080))
    in_batch = read("SAGEMAKER_BATCH", _boolean, False)
    mmproj_path = read(Env.MMPROJ_PATH, Path, read(ENGINE_PREFIX + "MMPROJ", Path, None))
    settings = Settings(
        host=read(Env.HOST, _host, "0.0.0.0"),
        port=read(Env.PORT, any_port, usual_port),
        model_dir=read(Env.MODEL_DIR, Path, read(model_dir, Path, Path("/opt/ml/model"))),
        gguf_path=read(Env.GGUF_PATH, Path, read(model, Path, None)),
        mmproj_path=mmproj_path,
        model_source=read(Env.MODEL_SOURCE, str, None),
        model_revision=read(Env.MODEL_REVISION, str, None),
        model_sha256=read(Env.MODEL_SHA256, str, None),
        threads=read(Env.THREADS, positive, None),
        slots=read(ENGINE_PREFIX + "PARALLEL", positive, None),
        gpu_layers=read(Env.N_GPU_LAYERS, _integer(-1), 0),
        instruction=read(Env.INSTRUCTION, str, DEFAULT_INSTRUCTION),
        layout=read(Env.LAYOUT, _layout, Layout.STATE_FIRST),
        orders=read(Env.ORDERS, _integer(1, MAX_ORDERS), 1),
        repeatable=read(Env.REPEATABLE, _boolean, False),
        always_reuse=read(Env.ALWAYS_REUSE, _boolean, False),
        calibration=read_json(Env.CALIBRATION, Calibration.from_json, None),
        checks=read_json(Env.CHECKS, _list, []),
        cache_mib=read(Env.CACHE_MIB, _integer(0), None),
        # By default SageMaker gives up at 600 s or 60 s; the rest is for the answer to get back.
        deadline_seconds=read(Env.DEADLINE_SECONDS, _seconds, 597.0 if in_batch else 57.0),
        hang_seconds=read(Env.HANG_SECONDS, _seconds, 10.0),
        endpoint_name=read(Env.ENDPOINT_NAME, str, "local"),
        max_tokens=read(Env.MAX_TOKENS, _integer(LEAST_PROMPT_TOKENS), 4096),
        max_request_tokens=read(Env.MAX_REQUEST_TOKENS, _integer(LEAST_PROMPT_TOKENS), 8192),
        max_shared_decisions=read(Env.MAX_SHARED_DECISIONS, positive, 8),
        max_questions=read(Env.MAX_QUESTIONS, positive, 64),
        # With images, SageMaker's own limit.
        max_body_bytes=read(
            Env.MAX_BODY_BYTES, _integer(LEAST_BODY_BYTES), 6 * MIB if mmproj_path else 262_144
        ),
        max_in_flight=read(Env.MAX_IN_FLIGHT, positive, 256),
        engine_flags=flags,
    )
    if problems:
        raise StartupError("; ".join(problems))
    known = {*Env, *_ACCEPTED_AND_UNUSED}
    for name in environ:
        if name.startswith("SEMIF_") and re.sub(r"_\d+$", "", name) not in known:
            log("unknown_setting", level="warning", name=name)
    return settings


def _integer(lowest: int, highest: float = math.inf) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if re.fullmatch(r"-?[0-9]{1,15}", text) and lowest <= int(text) <= highest:
            return int(text)
        limit = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise ValueError(f"a whole number {limit}")

    return parse


def _host(text: str) -> str:
    try:
        text.encode("idna")
    except UnicodeError:
        raise ValueError("an address of this machine, such as 0.0.0.0") from None
    return text


def _seconds(text: str) -> float:
    if re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text) and float(text) > 0:
        return float(text)
    raise ValueError("a number of seconds above 0")


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return text.lower() in ("true", "1")


def _layout(text: str) -> Layout:
    if text.lower() not in list(Layout):
        raise ValueError(" or ".join(Layout))
    return Layout(text.lower())


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError("it must be a JSON list")
    return value
