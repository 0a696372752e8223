"""Reads the environment, and names every value that is wrong.

A setting is one field: `name: Annotated[type, parser, variable, ...] = default`. Of several
variables, the first that is set counts.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, get_args

from decision_core.calibration import Calibration
from decision_core.errors import StartupError
from decision_core.limits import LEAST_BODY_BYTES, LEAST_PROMPT_TOKENS, MAX_ORDERS
from decision_core.long_values import unpack
from decision_core.names import DEFAULT_INSTRUCTION, ENGINE_PREFIX, Env, Layout
from decision_core.sizing import MIB
from decision_runtime.logs import hide_secret, log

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
# AWS's container reads these itself, and so do we, so they are not passed on as flags.
_AWS_MODEL, _AWS_MODEL_DIR, _AWS_PORT = (ENGINE_PREFIX + n for n in ("MODEL", "MODEL_DIR", "PORT"))
_RANKER_BODY_BYTES = 2 * MIB
_SECRET_FLAG = re.compile(r"(^|-)(token|key|secret|password|url|code)$")
_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$", re.IGNORECASE)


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


def _object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("it must be a JSON object")
    return value


@dataclass(frozen=True)
class _Json:
    """The parser of a JSON value, which may continue in further variables."""

    parse: Callable[[Any], object]


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """What each model in the container has for itself."""

    model_dir: Annotated[Path, Path, Env.MODEL_DIR, _AWS_MODEL_DIR] = Path("/opt/ml/model")
    gguf_path: Annotated[Path | None, Path, Env.GGUF_PATH, _AWS_MODEL] = None
    mmproj_path: Annotated[Path | None, Path, Env.MMPROJ_PATH, ENGINE_PREFIX + "MMPROJ"] = None
    source: Annotated[str | None, str, Env.MODEL_SOURCE] = None
    revision: Annotated[str | None, str, Env.MODEL_REVISION] = None
    sha256: Annotated[str | None, str, Env.MODEL_SHA256] = None
    threads: Annotated[int | None, _integer(1), Env.THREADS] = None
    slots: Annotated[int | None, _integer(1), ENGINE_PREFIX + "PARALLEL"] = None
    gpu_layers: Annotated[int, _integer(-1), Env.N_GPU_LAYERS] = 0
    instruction: Annotated[str, str, Env.INSTRUCTION] = DEFAULT_INSTRUCTION
    layout: Annotated[Layout, _layout, Env.LAYOUT] = Layout.STATE_FIRST
    orders: Annotated[int, _integer(1, MAX_ORDERS), Env.ORDERS] = 1
    repeatable: Annotated[bool, _boolean, Env.REPEATABLE] = False
    always_reuse: Annotated[bool, _boolean, Env.ALWAYS_REUSE] = False
    calibration: Annotated[Calibration | None, _Json(Calibration.from_json), Env.CALIBRATION] = None
    checks: Annotated[Sequence[Any], _Json(_list), Env.CHECKS] = ()
    cache_mib: Annotated[int | None, _integer(0), Env.CACHE_MIB] = None
    max_tokens: Annotated[int, _integer(LEAST_PROMPT_TOKENS), Env.MAX_TOKENS] = 4096
    engine_flags: Mapping[str, str]
    """From `SM_LLAMA_CPP_*`, by flag name. "true" is a bare flag and "false" drops it."""
    is_fallback: bool = False

    def variable(self, name: Env) -> Env:
        """The variable that sets for this model what `name` sets for the first."""
        return Env.__members__.get(f"FALLBACK_{name.name}", name) if self.is_fallback else name

    def find_gguf(self, other: Path | None = None) -> Path:
        """`other` is the fallback's file, which may lie in the same folder."""
        if self.gguf_path:
            if not self.gguf_path.is_file():
                name = self.variable(Env.GGUF_PATH)
                raise StartupError(f"{name} ({self.gguf_path}) is not a file")
            return self.gguf_path
        found = sorted(
            path
            for path in self.model_dir.rglob("*")
            if path.suffix.lower() == ".gguf"
            and path.is_file()
            and not (other and path.resolve() == other.resolve())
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


@dataclass(frozen=True, kw_only=True)
class FallbackSettings:
    """The fields of `ModelSettings` that the fallback does not share with the first model."""

    gguf_path: Annotated[Path | None, Path, Env.FALLBACK_GGUF_PATH] = None
    mmproj_path: Annotated[Path | None, Path, Env.FALLBACK_MMPROJ_PATH] = None
    source: Annotated[str | None, str, Env.FALLBACK_MODEL_SOURCE] = None
    revision: Annotated[str | None, str, Env.FALLBACK_MODEL_REVISION] = None
    sha256: Annotated[str | None, str, Env.FALLBACK_MODEL_SHA256] = None
    calibration: Annotated[
        Calibration | None, _Json(Calibration.from_json), Env.FALLBACK_CALIBRATION
    ] = None

    def beside(self, first: ModelSettings) -> ModelSettings:
        flags = {name: value for name, value in first.engine_flags.items() if name != "mmproj"}
        return replace(first, **vars(self), engine_flags=flags, is_fallback=True)


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    """What holds for the whole container, whichever model answers."""

    host: Annotated[str, _host, Env.HOST] = "0.0.0.0"
    port: Annotated[int, _integer(1, 65535), Env.PORT, "SAGEMAKER_BIND_TO_PORT", _AWS_PORT] = 8080
    endpoint_name: Annotated[str, str, Env.ENDPOINT_NAME] = "local"
    in_batch: Annotated[bool, _boolean, "SAGEMAKER_BATCH"] = False
    # SageMaker gives up at 60 s, or 600 s in a batch job; the rest is for the answer to get back.
    deadline_seconds: Annotated[float, _seconds, Env.DEADLINE_SECONDS] = 57.0
    hang_seconds: Annotated[float, _seconds, Env.HANG_SECONDS] = 10.0
    max_request_tokens: Annotated[int, _integer(LEAST_PROMPT_TOKENS), Env.MAX_REQUEST_TOKENS] = 8192
    max_shared_decisions: Annotated[int, _integer(1), Env.MAX_SHARED_DECISIONS] = 8
    max_questions: Annotated[int, _integer(1), Env.MAX_QUESTIONS] = 64
    max_body_bytes: Annotated[int, _integer(LEAST_BODY_BYTES), Env.MAX_BODY_BYTES] = 262_144
    max_in_flight: Annotated[int, _integer(1), Env.MAX_IN_FLIGHT] = 256
    fallback_when_unsure: Annotated[bool, _boolean, Env.FALLBACK_WHEN_UNSURE] = False
    questions: Annotated[Mapping[str, Any] | None, _Json(_object), Env.QUESTIONS] = None
    expects_images: bool


@dataclass(frozen=True, kw_only=True)
class Settings(ServerSettings):
    model: ModelSettings
    fallback: ModelSettings | None = None
    has_default_body_limit: bool = True

    def for_a_ranker(self) -> "Settings":
        """A thousand candidates need a larger body than a decision."""
        larger = max(self.max_body_bytes, _RANKER_BODY_BYTES)
        return replace(self, max_body_bytes=larger) if self.has_default_body_limit else self


def read_settings(environ: Mapping[str, str]) -> Settings:
    flags = {
        name.removeprefix(ENGINE_PREFIX).lower().replace("_", "-"): value
        for name, value in environ.items()
        if name.startswith(ENGINE_PREFIX) and name not in (_AWS_MODEL, _AWS_MODEL_DIR, _AWS_PORT)
    }
    for flag, value in flags.items():
        if _SECRET_FLAG.search(flag) and len(value.strip()) > len("false"):
            hide_secret(value.strip())
    problems = [
        f"{ENGINE_PREFIX}{flag.upper().replace('-', '_')} is the runtime's to set; remove it"
        for flag in sorted(_RESERVED_FLAGS & flags.keys())
    ]
    server = _read_fields(ServerSettings, environ, problems)
    model = ModelSettings(**_read_fields(ModelSettings, environ, problems), engine_flags=flags)
    second = FallbackSettings(**_read_fields(FallbackSettings, environ, problems))
    if not second.gguf_path and (any(vars(second).values()) or server.get("fallback_when_unsure")):
        problems.append(f"a SEMIF_FALLBACK_* variable is set, but {Env.FALLBACK_GGUF_PATH} is not")
    if problems:
        raise StartupError("; ".join(problems))
    if server.get("in_batch"):
        server.setdefault("deadline_seconds", 597.0)
    server["has_default_body_limit"] = "max_body_bytes" not in server
    if expects_images := bool(model.mmproj_path or second.mmproj_path):
        server.setdefault("max_body_bytes", 6 * MIB)  # SageMaker's own limit
    known = {*Env, *_ACCEPTED_AND_UNUSED}
    for name in environ:
        if name.startswith("SEMIF_") and re.sub(r"_\d+$", "", name) not in known:
            log("unknown_setting", level="warning", name=name)
    fallback = second.beside(model) if second.gguf_path else None
    return Settings(**server, expects_images=expects_images, model=model, fallback=fallback)


def _read_fields(group: type, environ: Mapping[str, str], problems: list[str]) -> dict[str, Any]:
    """The values of the fields that `environ` sets. Adds what is wrong to `problems`."""
    values: dict[str, Any] = {}
    for field in fields(group):
        declared = get_args(field.type)
        for name in declared[2:]:
            parser = declared[1]
            try:
                if not isinstance(parser, _Json):
                    if text := environ.get(name, "").strip():
                        values.setdefault(field.name, parser(text))
                elif (value := unpack(name, environ)) is not None:
                    values.setdefault(field.name, parser.parse(value))
            except ValueError as error:
                long = isinstance(parser, _Json)
                wrong = "is not valid:" if long else f"({environ[name]!r}) must be"
                problems.append(f"{name} {wrong} {error}")
    return values
