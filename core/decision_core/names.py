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
    """The runtime reads these environment variables, which the constructs set from their props.

    If a value is wrong, the runtime names the variable and does not start. The variables of AWS's
    sample keep their meaning, but `SEMIF_TOKENIZER_*` and `SEMIF_LLAMA_CPP_LIB_DIR` are ignored.

    `SM_LLAMA_CPP_X_Y=v` passes `--x-y v` to llama-server, over the runtime's own flags. `true`
    gives a flag with no value, and `false` removes it. `SM_LLAMA_CPP_PARALLEL` sets the slots.
    """

    HOST = "SEMIF_HOST"
    """The address to listen on."""
    PORT = "SEMIF_PORT"
    """The port to listen on."""
    MODEL_DIR = "SEMIF_MODEL_DIR"
    """A folder that holds exactly one GGUF model."""
    GGUF_PATH = "SEMIF_GGUF_PATH"
    """The GGUF to load instead, or its first part if it is split."""
    MMPROJ_PATH = "SEMIF_MMPROJ_PATH"
    """The projector, which is the file that a model needs to read images."""
    MODEL_SOURCE = "SEMIF_MODEL_SOURCE"
    """The source that replies report. By default, the file's name."""
    MODEL_REVISION = "SEMIF_MODEL_REVISION"
    """The revision that replies report."""
    MODEL_SHA256 = "SEMIF_MODEL_SHA256"
    """The checksum that replies report. By default, it is computed."""
    THREADS = "SEMIF_THREADS"
    """The engine's threads. By default, the physical cores within the container's limit."""
    N_GPU_LAYERS = "SEMIF_N_GPU_LAYERS"
    """The layers on the GPU, or -1 for all. Startup fails if they cannot run there."""
    INSTRUCTION = "SEMIF_INSTRUCTION"
    """The text of an instruct model's system turn."""
    LAYOUT = "SEMIF_LAYOUT"
    """The order of the prompt, `state-first` or `question-first`."""
    ORDERS = "SEMIF_ORDERS"
    """How many orders of a question's options are averaged."""
    REPEATABLE = "SEMIF_REPEATABLE"
    """Turns off reuse and batching, so that a request always gives the same figures."""
    ALWAYS_REUSE = "SEMIF_ALWAYS_REUSE"
    """Reuses prefixes even when that is slower, so token counts do not depend on timing."""
    CALIBRATION = "SEMIF_CALIBRATION"
    """A calibration, as JSON. A long value continues in variables that end in `_2`, `_3`, ..."""
    CHECKS = "SEMIF_CHECKS"
    """Deploy checks, as a JSON list. A long value continues like a calibration."""
    QUESTIONS = "SEMIF_QUESTIONS"
    """The questions that a language model lists, as JSON. It continues like a calibration."""
    CACHE_MIB = "SEMIF_CACHE_MIB"
    """The memory for snapshots. By default, a quarter of what is spare, up to 4096."""
    DEADLINE_SECONDS = "SEMIF_DEADLINE_SECONDS"
    """The time to answer a request or start a stream. In a batch job, the default is 597."""
    HANG_SECONDS = "SEMIF_HANG_SECONDS"
    """How long to wait for a silent engine, or for a caller that stops reading its stream."""
    ENDPOINT_NAME = "SEMIF_ENDPOINT_NAME"
    """The value of the metrics' dimension `EndpointName`."""
    MAX_TOKENS = "SEMIF_MAX_TOKENS"
    """The longest prompt of one decision."""
    MAX_REQUEST_TOKENS = "SEMIF_MAX_REQUEST_TOKENS"
    """The tokens that the `decisions` of one request share evenly."""
    MAX_SHARED_DECISIONS = "SEMIF_MAX_SHARED_DECISIONS"
    """The most `decisions` in one request."""
    MAX_QUESTIONS = "SEMIF_MAX_QUESTIONS"
    """The most `questions` in one request."""
    MAX_BODY_BYTES = "SEMIF_MAX_BODY_BYTES"
    """The largest body. The default is 2 MiB with a ranker, and 6 MiB if a model reads images."""
    MAX_IN_FLIGHT = "SEMIF_MAX_IN_FLIGHT"
    """The most requests that may be running or queued. AWS's sample allows 1."""
    FALLBACK_GGUF_PATH = "SEMIF_FALLBACK_GGUF_PATH"
    """The GGUF of a second model. It shares every setting that has no `FALLBACK` form."""
    FALLBACK_MMPROJ_PATH = "SEMIF_FALLBACK_MMPROJ_PATH"
    """The fallback's projector."""
    FALLBACK_MODEL_SOURCE = "SEMIF_FALLBACK_MODEL_SOURCE"
    """The source that the fallback's replies report."""
    FALLBACK_MODEL_REVISION = "SEMIF_FALLBACK_MODEL_REVISION"
    """The revision that the fallback's replies report."""
    FALLBACK_MODEL_SHA256 = "SEMIF_FALLBACK_MODEL_SHA256"
    """The checksum that the fallback's replies report."""
    FALLBACK_CALIBRATION = "SEMIF_FALLBACK_CALIBRATION"
    """The fallback's own calibration."""
    FALLBACK_WHEN_UNSURE = "SEMIF_FALLBACK_WHEN_UNSURE"
    """Sends the fallback the decisions that the first model would flag for review."""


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
    FIRST_MODEL_TIME = "FirstModelTime"
    FAULTS = "Faults"
    TOP_PROBABILITY = "TopProbability"
    ENGINE_RESTARTS = "EngineRestarts"
