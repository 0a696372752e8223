"""The names of the runtime's settings and metrics, shared with the constructs."""

from enum import StrEnum

#: `SM_LLAMA_CPP_X_Y=v` reaches llama-server as `--x-y v`, as in AWS's container.
ENGINE_PREFIX = "SM_LLAMA_CPP_"
DEFAULT_INSTRUCTION = (
    "You read a situation and answer a multiple-choice question about it. "
    "Reply with the letter of the best option only."
)
NATIVE_PROMPT_VERSION, TRAINED_PROMPT_VERSION = "native-v1", "trained-v1"


class Env(StrEnum):
    HOST = "SEMIF_HOST"
    PORT = "SEMIF_PORT"
    MODEL_DIR = "SEMIF_MODEL_DIR"
    GGUF_PATH = "SEMIF_GGUF_PATH"
    MMPROJ_PATH = "SEMIF_MMPROJ_PATH"
    MODEL_SOURCE = "SEMIF_MODEL_SOURCE"
    MODEL_REVISION = "SEMIF_MODEL_REVISION"
    MODEL_SHA256 = "SEMIF_MODEL_SHA256"
    THREADS = "SEMIF_THREADS"
    N_GPU_LAYERS = "SEMIF_N_GPU_LAYERS"
    INSTRUCTION = "SEMIF_INSTRUCTION"
    LAYOUT = "SEMIF_LAYOUT"
    ORDERS = "SEMIF_ORDERS"
    REPEATABLE = "SEMIF_REPEATABLE"
    ALWAYS_REUSE = "SEMIF_ALWAYS_REUSE"
    CALIBRATION = "SEMIF_CALIBRATION"
    CHECKS = "SEMIF_CHECKS"
    CACHE_MIB = "SEMIF_CACHE_MIB"
    DEADLINE_SECONDS = "SEMIF_DEADLINE_SECONDS"
    HANG_SECONDS = "SEMIF_HANG_SECONDS"
    ENDPOINT_NAME = "SEMIF_ENDPOINT_NAME"
    MAX_TOKENS = "SEMIF_MAX_TOKENS"
    MAX_REQUEST_TOKENS = "SEMIF_MAX_REQUEST_TOKENS"
    MAX_SHARED_DECISIONS = "SEMIF_MAX_SHARED_DECISIONS"
    MAX_QUESTIONS = "SEMIF_MAX_QUESTIONS"
    MAX_BODY_BYTES = "SEMIF_MAX_BODY_BYTES"
    MAX_IN_FLIGHT = "SEMIF_MAX_IN_FLIGHT"
    FALLBACK_GGUF_PATH = "SEMIF_FALLBACK_GGUF_PATH"
    FALLBACK_MMPROJ_PATH = "SEMIF_FALLBACK_MMPROJ_PATH"
    FALLBACK_MODEL_SOURCE = "SEMIF_FALLBACK_MODEL_SOURCE"
    FALLBACK_MODEL_REVISION = "SEMIF_FALLBACK_MODEL_REVISION"
    FALLBACK_MODEL_SHA256 = "SEMIF_FALLBACK_MODEL_SHA256"
    FALLBACK_CALIBRATION = "SEMIF_FALLBACK_CALIBRATION"
    FALLBACK_WHEN_UNSURE = "SEMIF_FALLBACK_WHEN_UNSURE"


class Layout(StrEnum):
    """Which part of a decision comes first in the prompt, and so can be reused."""

    STATE_FIRST = "state-first"
    QUESTION_FIRST = "question-first"

    @property
    def prompt_version(self) -> str:
        """Raise it with any change of wording, which voids calibrations."""
        return f"{self}-v1"

    @property
    def adjusted_prompt_version(self) -> str:
        """For a chat template whose date is fixed, or whose ending is moved to the answer."""
        return f"{self}-v2"


class Role(StrEnum):
    """Which of a container's models: an answer's `answered_by`, and a log line's `engine`."""

    MODEL = "model"
    FALLBACK = "fallback"


METRIC_NAMESPACE = "DecisionEndpoints"
METRIC_DIMENSION = "EndpointName"


class Metric(StrEnum):
    DECISIONS = "Decisions"
    QUEUE_TIME = "QueueTime"
    TOKENS_EVALUATED = "TokensEvaluated"
    TOKENS_REUSED = "TokensReused"
    REFUSALS = "Refusals"
    REVIEWS = "Reviews"
    FALLBACKS = "Fallbacks"
    FAULTS = "Faults"
    TOP_PROBABILITY = "TopProbability"
    ENGINE_RESTARTS = "EngineRestarts"
