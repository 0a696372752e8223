"""A base image with a recent llama.cpp, which native decision models need."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from aws_cdk import Stack
from aws_cdk import aws_codebuild as codebuild
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._deploy.build import Build
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.providers import ArtifactProvider
from decision_cdk._deploy.sharing import fingerprint, once_per_stack
from decision_cdk._props import takes_props
from decision_cdk._validation import Problems
from decision_cdk.artifacts._built_image import BuiltImage, ImageProps, build_step, shared_id
from decision_cdk.artifacts.base_image import Accelerator, BaseImage
from decision_cdk.artifacts.ecr import ImageRepository
from decision_core.provisioning.engine_recipe import recipe_hash

_BUILD_STEPS = ("Dockerfile.engine", "compile_engine.sh")


@dataclass(frozen=True, kw_only=True)
class EngineImageProps(ImageProps):
    base: BaseImage
    """What to compile on. It needs `python3` with venv, and dnf or the compilers."""
    cuda_architectures: Sequence[int] = ()
    """The compute capabilities that a CUDA base needs, like `[89]`. Default: none, for a CPU."""
    compute_type: codebuild.ComputeType = codebuild.ComputeType.LARGE
    """The size of the build's machine. Default: LARGE, the most that a new account may use."""


class EngineImage(BuiltImage):
    """Compiles llama.cpp, unless that is done. `EngineImageProps` describes its keywords."""

    _kind = "EngineImage"

    @classmethod
    def shared(
        cls,
        scope: Construct,
        *,
        base: BaseImage,
        cuda_architectures: Sequence[int] = (),
        repository: ecr.IRepository | None = None,
        log_retention: logs.RetentionDays | None = None,
        builds: BuildSettings | None = None,
    ) -> Self:
        """The stack's one engine for these inputs."""
        numbers = _checked(base, cuda_architectures)
        ArtifactProvider.shared(scope, log_retention, builds)
        target = repository or ImageRepository.shared(scope)
        name = shared_id(scope, "Engine", base, target) + "".join(f"Sm{n}" for n in numbers)
        create = partial(cls, base=base, cuda_architectures=numbers, repository=target)
        return once_per_stack(scope, name, create)

    @takes_props(EngineImageProps)
    def __init__(self, scope: Construct, construct_id: str, props: EngineImageProps) -> None:
        base, numbers = props.base, _checked(props.base, props.cuda_architectures)
        stack = Stack.of(scope)
        self._earlier = [
            other
            for other in stack.node.find_all()
            if isinstance(other, EngineImage) and Stack.of(other) is stack
        ]
        steps = [build_step(name) for name in _BUILD_STEPS]
        if not numbers:
            # A CPU build skips this package. Leaving it out of the hash keeps built images valid.
            steps = [step.replace(" cuda-nvml-devel", "") for step in steps]
        super().__init__(
            scope,
            construct_id,
            description=f"Compiles llama.cpp for {base.accelerator.name} decision endpoints",
            packages=["decision_core.provisioning.engine_recipe"],
            properties={
                "Kind": "engine",
                # Only what the compiler sees, so that no other change compiles again.
                "SourceHash": fingerprint(scope, recipe_hash(), steps, numbers, length=64),
                **({"CudaArchitectures": ",".join(map(str, numbers))} if numbers else {}),
            },
            base=base,
            props=props,
        )
        self.base = base
        self.cuda_architectures = numbers

    def _new_build(self) -> Build:
        build = super()._new_build()
        # A new account runs one LARGE build at a time, and queueing would use up the time limit.
        for other in self._earlier:
            self._image.node.add_dependency(other._image)
        return build


def _checked(base: BaseImage, cuda_architectures: Sequence[int]) -> list[int]:
    problems = Problems()
    prop = f"cuda_architectures ({cuda_architectures!r})"
    if not isinstance(cuda_architectures, list | tuple) or not all(
        isinstance(number, int) and number >= 50 for number in cuda_architectures
    ):
        problems.add(f"{prop} is not valid; write compute capability 8.9 as [89]")
    elif base.accelerator is Accelerator.CUDA and not cuda_architectures:
        problems.add(f"{prop} is empty, but base is for CUDA; use [89] for ml.g6 and ml.g6e")
    elif base.accelerator is Accelerator.CPU and cuda_architectures:
        problems.add(f"{prop} has no effect on a CPU base; remove it")
    problems.raise_if_any("EngineImage")
    return sorted(set(cuda_architectures))
