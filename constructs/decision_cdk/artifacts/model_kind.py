"""What each kind of model can do, so that other code need not ask which kind it has."""

from dataclasses import dataclass

from decision_cdk.artifacts.base_image import AwsContainer
from decision_core.names import Metric


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    title: str
    """Its name in error messages."""
    container: AwsContainer = AwsContainer.LLAMA_CPP
    """What the image is, or is built on."""
    needs_recent_engine: bool = False
    """Whether the llama.cpp in AWS's container is too old for it."""
    builds_prompts: bool = False
    """Whether our runtime writes its prompts, so that their wording and layout can be chosen."""
    is_language_model: bool = True
    """Whether each decision is a prompt, which needs a slot. It then answers any question.

    Any other model is an encoder, which runs in the runtime's own process and uses no GPU.
    """
    chats: bool = False
    reads_images: bool = False
    reads_lines: bool = True
    """Whether it takes JSON Lines, as Batch Transform sends them."""
    uses_every_gpu: bool = True
    metrics: frozenset[Metric] = frozenset(Metric)
    """What the container reports, beside SageMaker's own metrics."""
    default_instance_type: str | None = None
    """For a model that is not in the catalogue."""


INSTRUCT = ModelKind(title="an instruct model", builds_prompts=True, chats=True)
NATIVE = ModelKind(title="a native decision model", needs_recent_engine=True, reads_images=True)
TRAINED = ModelKind(
    title="a trained model", is_language_model=False, default_instance_type="ml.c6i.large"
)
RANKER = ModelKind(title="a ranker", is_language_model=False, default_instance_type="ml.c6i.large")
STRANDS = ModelKind(
    title="a Strands Decider model",
    container=AwsContainer.STRANDS_DECIDER,
    reads_lines=False,
    uses_every_gpu=False,
    metrics=frozenset(),
    default_instance_type="ml.g6.xlarge",
)
