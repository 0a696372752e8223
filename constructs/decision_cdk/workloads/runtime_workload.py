"""Our runtime in front of llama-server, which serves every GGUF."""

from dataclasses import dataclass

from constructs import Construct

from decision_cdk._validation import Problems
from decision_cdk.artifacts import BaseImage, EngineImage, Model, RuntimeImage
from decision_cdk.workloads.engine import as_environment
from decision_cdk.workloads.fit import check_fit, needed_mib, plan_for
from decision_cdk.workloads.hardware import Hardware
from decision_cdk.workloads.model_workload import ModelWorkload, in_container
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.workload import Container, Host
from decision_core.names import Env

_ALL_LAYERS = -1
# The runtime gives up this long before SageMaker does, so that its reason gets back.
_REPLY_SECONDS = 3


@dataclass(frozen=True, kw_only=True)
class RuntimeWorkload(ModelWorkload):
    image_kind = RuntimeImage

    settings: RuntimeSettings

    def check(self, problems: Problems, hardware: Hardware | None) -> None:
        super().check(problems, hardware)
        settings = self.settings
        settings.check(problems)
        if model := self.weights:
            settings.check_against(problems, model)
            if hardware and isinstance(settings.max_tokens, int):
                ubatch_size = getattr(settings.engine, "ubatch_size", None)
                check_fit(problems, model, hardware, settings.max_tokens, ubatch_size)
        if self.image is not None:
            for prop in ("repository", "recent_engine"):
                if getattr(settings, prop):
                    problems.add(f"{prop} has no effect beside image; remove one")
        if isinstance(self.image, RuntimeImage) and model and hardware:
            _check_engine(problems, self.image.base, model, hardware)

    def needed_mib(self, hardware: Hardware) -> int:
        model, ubatch_size = self.weights, self.settings.engine.ubatch_size
        return needed_mib(model, hardware, self.settings.max_tokens, ubatch_size) if model else 0

    def bind(self, scope: Construct, host: Host) -> Container:
        hardware, endpoint_name, time_limit = host
        artifact = self._artifact(scope)
        model, settings, engine = artifact.model, self.settings, self.settings.engine
        image = self._image(scope, hardware) if self.image else self._built(scope, hardware, model)
        plan = plan_for(
            model,
            hardware,
            settings.max_tokens,
            slots=1 if settings.repeatable else engine.parallel,
            ubatch_size=engine.ubatch_size,
        )
        variables = {
            Env.ENDPOINT_NAME: endpoint_name,
            Env.GGUF_PATH: in_container(model.gguf_file),
            Env.MMPROJ_PATH: in_container(model.projector_file),
            Env.MODEL_SOURCE: model.source,
            Env.MODEL_REVISION: model.revision,
            Env.MODEL_SHA256: model.sha256,
            Env.N_GPU_LAYERS: _ALL_LAYERS if hardware.gpus else 0,
            Env.THREADS: engine.threads or plan.threads,
            Env.DEADLINE_SECONDS: time_limit and f"{time_limit - _REPLY_SECONDS:g}",
            **settings.variables(),
        }
        environment = {
            name.value: str(value) for name, value in variables.items() if value is not None
        }
        # The runtime plans the rest itself. The slots are fixed here because scaling follows them.
        environment |= as_environment({"parallel": str(plan.slots)} | engine.flags())
        calibration = settings.read_calibration(Problems())  # `check` has reported any
        return Container(
            image=image,
            artifact=artifact,
            environment=environment | settings.long_variables(calibration),
            slots=plan.slots,
            flags_reviews=calibration is not None and calibration.has_threshold,
        )

    def _built(self, scope: Construct, hardware: Hardware, model: Model) -> RuntimeImage:
        base, repository = self._base_image(scope, hardware), self.settings.repository
        if not (model.serving.needs_recent_engine or self.settings.recent_engine):
            return RuntimeImage.shared(scope, base=base, repository=repository)
        engine = EngineImage.shared(
            scope,
            base=base,
            cuda_architectures=hardware.cuda_architectures,
            repository=repository,
        )
        return RuntimeImage.shared(scope, base=engine, repository=repository)


def _check_engine(
    problems: Problems, base: BaseImage | EngineImage, model: Model, hardware: Hardware
) -> None:
    if isinstance(base, BaseImage):
        if model.serving.needs_recent_engine and base.is_published:
            problems.add(
                f"image has AWS's llama.cpp, which is too old for model ({model.source}); "
                "build it with RuntimeImage(base=EngineImage(...))"
            )
        return
    for member in hardware.members:
        gpu = member.cuda_architecture
        if gpu and base.cuda_architectures and gpu not in base.cuda_architectures:
            problems.add(
                f"image is compiled for cuda_architectures {base.cuda_architectures}, but "
                f"instance_type ({member.instance_type!r}) needs {gpu}; add it"
            )
