"""Our runtime in front of llama-server, which serves every GGUF."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Annotations
from constructs import Construct

from decision_cdk._validation import Problems
from decision_cdk.artifacts import BaseImage, EngineImage, Model, ModelArtifact, RuntimeImage
from decision_cdk.artifacts._joined import join
from decision_cdk.workloads.aws_workloads import StrandsWorkload
from decision_cdk.workloads.container import Container, Host, in_container, too_large
from decision_cdk.workloads.engine import as_environment
from decision_cdk.workloads.fit import check_fit, has_room, needed_mib, plans_for
from decision_cdk.workloads.hardware import Hardware, ServerlessWorker
from decision_cdk.workloads.model_rules import check_models, flags_reviews, warn_if_all_reviewed
from decision_cdk.workloads.release_rules import check_settings
from decision_cdk.workloads.review import Review, review_models
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.workload import ModelProps, Workload, check_is_model, weights_of
from decision_core.limits import SERVERLESS_MEMORY, USUAL_SERVERLESS_MB
from decision_core.long_values import pack
from decision_core.names import Env

_ALL_LAYERS = -1
# The runtime gives up this long before SageMaker does, so that its reason gets back.
_REPLY_SECONDS = 3
# An encoder's requests are brief, so they add only a few to those that a slow model holds.
_TRAINED_REQUESTS_IN_FLIGHT = 4
_SERVERLESS_BODY_BYTES = 4 * 1024 * 1024
_SERVERLESS_QUICK_START_BYTES = 10**9


@dataclass(frozen=True, kw_only=True)
class RuntimeWorkload(Workload):
    image_kind = RuntimeImage
    released_as = "runtime"

    settings: RuntimeSettings

    @property
    def models(self) -> list[Model]:
        first, fallback = super().models, weights_of(self.settings.fallback)
        return [*first, fallback] if first and fallback and not self.props.release else first

    @property
    def _ubatch_size(self) -> int | None:
        return self.settings.effective_engine.ubatch_size

    def check(self, problems: Problems, hardware: Hardware | None) -> None:
        self.check_build(problems, hardware)
        settings, models = self.settings, self.models
        settings.check(problems)
        if self.settings.fallback is None and len(models) < 2:
            for prop in (prop for prop in settings.changed() if prop.startswith("fallback_")):
                value = getattr(settings, prop)
                problems.add(f"{prop} ({value!r}) has no effect without fallback; remove it")
        if models:
            check_models(problems, settings, models)
        if isinstance(hardware, ServerlessWorker):
            self._check_serverless(problems)

    def check_build(self, problems: Problems, hardware: Hardware | None) -> None:
        super().check_build(problems, hardware)
        settings, models = self.settings, self.models
        problems.check_flag("recent_engine", settings.recent_engine)
        importer = "ecr.Repository.from_repository_name"
        problems.check_not_text("repository", settings.repository, importer)
        if settings.fallback is not None:
            self._check_fallback(problems)
        if models and hardware and isinstance(settings.max_tokens, int):
            check_fit(problems, models, hardware, settings.max_tokens, self._ubatch_size)
        if hardware and hardware.gpus and self.has_only_encoders:
            for ranker in [model for model in models if model.is_ranker][:1]:
                problems.add(_unused_gpu(ranker, hardware))
        if (image := self.props.image) is not None:
            for prop in filter(vars(settings).get, ("repository", "recent_engine")):
                problems.add(f"{prop} has no effect beside image; remove one")
        if isinstance(image, RuntimeImage) and hardware:
            _check_engine(problems, image.base, models, hardware)

    def needed_mib(self, hardware: Hardware) -> int:
        return needed_mib(self.models, hardware, self.settings.max_tokens, self._ubatch_size)

    def has_room(self, hardware: Hardware) -> bool:
        max_tokens = self.settings.max_tokens
        is_valid = isinstance(max_tokens, int) and max_tokens > 0
        return is_valid and has_room(self.models, hardware, max_tokens, self._ubatch_size)

    def bind(self, scope: Construct, host: Host) -> Container:
        hardware, endpoint_name, time_limit = host
        artifacts = self.artifacts(scope, hardware)
        settings, engine, models = self.settings, self.settings.effective_engine, artifacts.models
        is_serverless = isinstance(hardware, ServerlessWorker)
        if is_serverless:
            _warn_if_slow_to_start(scope, models)
            _warn_if_over_quota(scope, hardware.memory_mib)
        if hardware.gpus and self.has_only_encoders:
            # Not refused as a ranker is, since endpoints of earlier versions did use the GPU.
            Annotations.of(scope).add_warning_v2(
                "decision-endpoints:unused-gpu", _unused_gpu(models[0], hardware)
            )
        plans = plans_for(
            models,
            hardware,
            settings.max_tokens,
            # A serverless container gets one request at a time.
            slots=1 if settings.repeatable or is_serverless else engine.parallel,
            ubatch_size=engine.ubatch_size,
        )
        slow = [p.slots for p, m in zip(plans, models, strict=True) if m.kind.is_language_model]
        quick = [
            p.slots for p, m in zip(plans, models, strict=True) if not m.kind.is_language_model
        ]
        threads = engine.threads or plans[0].threads
        variables = {
            Env.ENDPOINT_NAME: endpoint_name,
            **_model_variables(models),
            Env.N_GPU_LAYERS: _ALL_LAYERS if hardware.gpus else 0,
            # Only a serverless container itself can count its cores.
            Env.THREADS: engine.threads if is_serverless else threads,
            Env.DEADLINE_SECONDS: time_limit and f"{time_limit - _REPLY_SECONDS:g}",
            **settings.variables(),
        }
        environment = {
            name.value: str(value) for name, value in variables.items() if value is not None
        }
        # The runtime plans the rest itself. The slots are fixed here because scaling follows them.
        parallel = {"parallel": str(min(slow))} if slow else {}
        environment |= as_environment(parallel | engine.flags())
        calibrations = settings.read_calibrations(Problems())  # `check` has reported any
        warn_if_all_reviewed(scope, models, calibrations)
        slow_slots = len(slow) * min(slow, default=0)
        environment |= settings.long_variables(calibrations)
        environment |= self._listing(scope, environment)
        if self.props.release:
            problems = Problems()
            check_settings(problems, self.props.release, environment)
            problems.raise_if_any(scope.node.path)
        return Container(
            artifacts=artifacts,
            environment=environment,
            slots=slow_slots + sum(quick),
            full_load=slow_slots + _TRAINED_REQUESTS_IN_FLIGHT * len(quick) if slow else max(quick),
            busy_cores=0 if slow or hardware.gpus else min(threads, hardware.cores),
            flags_reviews=any(map(flags_reviews, models, calibrations)),
        )

    def review(self) -> Review:
        return review_models(Problems(), self.settings, self.models)

    def _listing(self, scope: Construct, environment: dict[str, str]) -> dict[str, str]:
        """A trained model lists its own questions, so `questions=` starts no new fleet for it."""
        if not (questions := self.review().unlisted):
            return {}
        listing, release = pack(Env.QUESTIONS, questions), self.props.release
        is_too_old = release and not release._lists_questions
        cause = "the release is too old" if is_too_old else too_large(environment | listing)
        if cause:
            Annotations.of(scope).add_warning_v2(
                "decision-endpoints:unlisted-questions",
                f"The questions were checked, but the endpoint cannot list them: {cause}.",
            )
        return {} if cause else listing

    def _given_build_props(self) -> list[str]:
        own = filter(vars(self.settings).get, ("fallback", "recent_engine", "repository"))
        return [*super()._given_build_props(), *own]

    def _weights(self, scope: Construct) -> tuple[ModelArtifact, list[Model]]:
        if self.settings.fallback is None:
            return super()._weights(scope)
        model = self.props.effective_model
        is_packed = isinstance(model, ModelArtifact) and model.is_archive
        return join(
            scope,
            self._stage(scope, model),
            self._stage(scope, self.settings.fallback),
            archive=self.props.archive or is_packed or bool(self.archive_for),
            log_retention=self.props.log_retention,
        )

    def _image(self, scope: Construct, hardware: Hardware) -> BaseImage | RuntimeImage:
        if self.props.image:
            return super()._image(scope, hardware)
        base, repository = self._base_image(scope, hardware), self.settings.repository
        needs_recent = any(model.kind.needs_recent_engine for model in self.models)
        if not (needs_recent or self.settings.recent_engine):
            return RuntimeImage.shared(scope, base=base, repository=repository)
        engine = EngineImage.shared(
            scope, base=base, cuda_architectures=hardware.cuda_architectures, repository=repository
        )
        return RuntimeImage.shared(scope, base=engine, repository=repository)

    def _check_fallback(self, problems: Problems) -> None:
        check_is_model(problems, "fallback", fallback := self.settings.fallback)
        if (model := weights_of(fallback)) and model.kind.container is not self.container:
            problems.add(
                f"fallback is {model.kind.title}, which needs a container of its own; use a GGUF"
            )

    def _check_serverless(self, problems: Problems) -> None:
        body_bytes = self.settings.max_body_bytes
        if isinstance(body_bytes, int) and body_bytes > _SERVERLESS_BODY_BYTES:
            problems.add(
                f"max_body_bytes ({body_bytes}) is more than a serverless endpoint takes; "
                f"use {_SERVERLESS_BODY_BYTES} or less"
            )
        if self.settings.effective_engine.parallel not in (None, 1):
            problems.add(
                "engine.parallel has no effect on a serverless endpoint, whose containers get one "
                "request at a time; set Serverless(max_concurrency=...)"
            )


def decision_workload(
    props: ModelProps, settings: RuntimeSettings, archive_for: str | None = None
) -> Workload:
    """The container that serves the model. A wrong model is reported by its `check`."""
    is_strands = any(model.is_strands for model in props.models)
    kind = StrandsWorkload if is_strands else RuntimeWorkload
    return kind(props=props, settings=settings, archive_for=archive_for)


def _model_variables(models: Sequence[Model]) -> dict[Env, str | None]:
    return {
        Env[prefix + name.name]: value
        for prefix, model in zip(("", "FALLBACK_"), models, strict=False)
        for name, value in {
            Env.GGUF_PATH: in_container(model.gguf_file),
            Env.MMPROJ_PATH: in_container(model.projector_file),
            Env.MODEL_SOURCE: model.source,
            Env.MODEL_REVISION: model.revision,
            Env.MODEL_SHA256: model.sha256,
        }.items()
    }


def _unused_gpu(model: Model, hardware: Hardware) -> str:
    return (
        f"instance_type ({hardware.instance_type!r}) pays for a GPU, which {model.kind.title} does "
        f"not use; use a CPU type such as {model.kind.default_instance_type}, or in the ready-made "
        "app a CPU stack"
    )


def _warn_if_slow_to_start(scope: Construct, models: Sequence[Model]) -> None:
    if (size := sum(model.size_bytes or 0 for model in models)) > _SERVERLESS_QUICK_START_BYTES:
        Annotations.of(scope).add_warning_v2(
            "decision-endpoints:serverless-size",
            f"Each cold start loads {size / 1e9:.1f} GB of weights, on a few vCPUs. A serverless "
            "container has 3 minutes to start and 60 seconds to answer, and may miss both. Use a "
            "trained model, or an instance with min_instances=0.",
        )


def _warn_if_over_quota(scope: Construct, memory_mib: int) -> None:
    if memory_mib <= USUAL_SERVERLESS_MB:
        return
    Annotations.of(scope).add_warning_v2(
        "decision-endpoints:serverless-memory",
        f"The endpoint asks for {memory_mib} MB, and the quota '{SERVERLESS_MEMORY}' is "
        f"{USUAL_SERVERLESS_MB} in a new account, where the deploy would fail after its builds. "
        "Check it with `decisions doctor`, or use less memory, with a smaller model or a lower "
        "max_tokens if need be.",
    )


def _check_engine(
    problems: Problems, base: BaseImage | EngineImage, models: Sequence[Model], hardware: Hardware
) -> None:
    if isinstance(base, BaseImage):
        too_new = [model for model in models if model.kind.needs_recent_engine]
        if too_new and base.is_published:
            problems.add(
                f"image has AWS's llama.cpp, which is too old for model ({too_new[0].source}); "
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
