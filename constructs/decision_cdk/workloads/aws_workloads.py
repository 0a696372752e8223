"""AWS's containers that run unchanged, without our runtime."""

from dataclasses import dataclass

from aws_cdk import Annotations
from constructs import Construct

from decision_cdk._validation import Problems
from decision_cdk.artifacts import Accelerator, BaseImage
from decision_cdk.artifacts.model_kind import STRANDS
from decision_cdk.workloads.container import Container, Host, in_container
from decision_cdk.workloads.engine import EngineSettings, as_environment
from decision_cdk.workloads.fit import check_fit
from decision_cdk.workloads.hardware import Hardware, ServerlessWorker
from decision_cdk.workloads.question_file import read_questions
from decision_cdk.workloads.review import Review, review_models
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.workload import Workload
from decision_core.sizing import plan_engine

# The container batches a request's questions, and AWS measured one request at a time as fastest.
_STRANDS_SLOTS = 1
# AWS compiles its kernels for compute capabilities 8.0 to 9.0: from the A100 to the H100.
_STRANDS_GPUS = range(80, 91)


@dataclass(frozen=True, kw_only=True)
class ChatWorkload(Workload):
    """AWS's llama.cpp container, which serves chat."""

    engine: EngineSettings
    context_tokens: int

    def check_build(self, problems: Problems, hardware: Hardware | None) -> None:
        super().check_build(problems, hardware)
        problems.check_type("engine", self.engine, EngineSettings, "EngineSettings(parallel=2)")
        for model in self.models[:1]:
            if not model.kind.chats:
                problems.add(
                    f"model ({model.source}) makes decisions only and cannot chat; "
                    "use a DecisionEndpoint, or an instruct model such as Model.QWEN3_5_4B"
                )
            elif hardware:
                check_fit(problems, [model], hardware)
        problems.check_count("context_tokens", self.context_tokens, required=True)

    def bind(self, scope: Construct, host: Host) -> Container:
        hardware = host.hardware
        artifacts = self.artifacts(scope, hardware)
        [model] = artifacts.models
        plan = plan_engine(
            cores=hardware.cores,
            memory_mib=hardware.memory_mib,
            gpu_memory_mib=hardware.gpu_memory_mib,
            model_bytes=model.size_bytes,
            context_tokens=self.context_tokens,
            slots=self.engine.parallel,
        )
        flags = plan.flags()
        if hardware.accelerator is Accelerator.CUDA:
            # The default, "auto", quietly leaves the layers that do not fit on the CPU.
            flags["n-gpu-layers"] = "all"
        if not _sets_thinking(self.engine):
            # Thinking would use up a small max_tokens, and on a CPU SageMaker's 60 seconds.
            flags["reasoning"] = "off"
        if path := in_container(model.gguf_file):
            # Left alone, the container takes any .gguf, which may be a split model's second part.
            flags["model"] = path
        if projector := in_container(model.projector_file):
            flags["mmproj"] = projector
        return Container(
            artifacts=artifacts,
            environment=as_environment(flags | self.engine.flags()),
            slots=plan.slots,
            full_load=plan.slots,
        )


def _sets_thinking(engine: EngineSettings) -> bool:
    flags = engine.flags()
    variables = flags.get("chat-template-kwargs", "")
    return bool(flags.keys() & {"reasoning", "reasoning-budget", "reasoning-effort"}) or any(
        word in variables for word in ("thinking", "reasoning")
    )


@dataclass(frozen=True, kw_only=True)
class StrandsWorkload(Workload):
    """AWS's Strands Decider container, which answers System One requests itself."""

    container = STRANDS.container
    released_as = "strands-decider"

    settings: RuntimeSettings

    def check_build(self, problems: Problems, hardware: Hardware | None) -> None:
        super().check_build(problems, hardware)
        for prop in self.settings.changed():
            if prop not in ("accept_licence", "questions"):
                problems.add(
                    f"{prop} has no effect on {STRANDS.title}, which AWS's own container "
                    "serves; remove it"
                )
        read_questions(problems, self.settings.questions)
        if isinstance(hardware, ServerlessWorker):
            problems.add(
                "serverless has no GPU, which Strands Decider's container needs; remove it"
            )
        elif hardware and not hardware.gpus:
            problems.add(
                f"instance_type ({hardware.instance_type!r}) has no GPU, which Strands Decider's "
                f"container needs; use {self.default_instance_type}"
            )
        elif hardware and self.models:
            check_fit(problems, self.models, hardware)
            if fault := self._lacks_kernels(hardware.members[0]):
                problems.add(fault)

    def bind(self, scope: Construct, host: Host) -> Container:
        hardware = host.hardware
        for other_type in hardware.members[1:]:
            if fault := self._lacks_kernels(other_type):
                Annotations.of(scope).add_warning_v2("decision-endpoints:strands-gpu", fault)
        return Container(
            artifacts=self.artifacts(scope, hardware),
            environment={
                "DECIDER_MAX_CONCURRENCY": str(_STRANDS_SLOTS),
                # Otherwise a state that is too long is silently cut.
                "DECIDER_ARGS": "--strict-window",
            },
            slots=_STRANDS_SLOTS,
            full_load=_STRANDS_SLOTS,
        )

    def review(self) -> Review:
        return review_models(Problems(), self.settings, self.models)

    def _lacks_kernels(self, hardware: Hardware) -> str | None:
        image = self.props.image
        own_uri = self.props.base_image_uri or isinstance(image, str)
        is_own = own_uri or (isinstance(image, BaseImage) and not image.is_published)
        if is_own or (gpu := hardware.cuda_architecture) is None or gpu in _STRANDS_GPUS:
            return None
        return (
            f"instance_type ({hardware.instance_type!r}) has compute capability {gpu / 10}, and "
            "the kernels of Strands Decider's container need 8.0 to 9.0; use ml.g6, ml.g6e or ml.g5"
        )
