"""What an endpoint or a job needs to know of the container that it runs, whichever that is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from aws_cdk import Stack
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from constructs import Construct

from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._validation import Problems
from decision_cdk.artifacts import AwsContainer, BaseImage, Model, ModelArtifact, RuntimeImage
from decision_cdk.artifacts.ecr import EcrImage
from decision_cdk.artifacts.model import catalogue_name
from decision_cdk.artifacts.release import Release
from decision_cdk.artifacts.released import ReleasedArtifacts
from decision_cdk.workloads.container import Artifacts, Container, Host
from decision_cdk.workloads.fit import needed_mib, usual_instance_type
from decision_cdk.workloads.hardware import Hardware
from decision_cdk.workloads.release_rules import check_place, check_release, instance_type_for
from decision_cdk.workloads.review import Review, review_models
from decision_cdk.workloads.runtime_settings import RuntimeSettings


@dataclass(frozen=True, kw_only=True)
class ModelProps:
    """The props that choose the weights and the image."""

    model: Model | ModelArtifact | None = None
    """The weights, or an artifact that already stages them. Default: `Model.QWEN3_5_4B`."""
    release: Release | None = None
    """An image and weights that are already built, in place of `model`. Default: build them."""
    bucket: s3.IBucket | None = None
    """Your bucket for the weights, which is never emptied. Default: one for the stack."""
    archive: bool = False
    """Stores the weights as `model.tar.gz`, as serverless and batch need. Default: unpacked."""
    image: RuntimeImage | BaseImage | str | None = None
    """An existing image or its private ECR URI. Default: AWS's container, plus any runtime."""
    base_image_uri: str | None = None
    """A private ECR image to start from. Default: AWS's container."""
    base_image_refresh: str | None = None
    """Any new text looks up the base image's tag again. Default: the first deploy's image."""
    builds: BuildSettings | None = None
    """Sets the stack's build settings, as `Builds.of(stack).apply` does. Default: the stack's."""
    log_retention: logs.RetentionDays | None = None
    """For the container's logs and the stack's build logs. Default: one month."""

    @property
    def effective_model(self) -> Model | ModelArtifact:
        return Model.QWEN3_5_4B if self.model is None else self.model

    @property
    def models(self) -> list[Model]:
        """The release's models, or else the one model. Empty if the prop is not valid."""
        if isinstance(self.release, Release):
            return self.release.models
        return [model] if (model := weights_of(self.effective_model)) else []


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    """One kind of container, with the user's props for it."""

    container: ClassVar[AwsContainer] = AwsContainer.LLAMA_CPP
    image_kind: ClassVar[type[BaseImage | RuntimeImage]] = BaseImage
    released_as: ClassVar[str] = "llama-cpp"

    props: ModelProps
    archive_for: str | None = None
    """Names the mode that needs `model.tar.gz`, for the error message."""

    @property
    def models(self) -> list[Model]:
        """The model and then any fallback. One whose prop is not valid is left out."""
        return self.props.models

    @property
    def default_instance_type(self) -> str:
        if isinstance(self.props.release, Release):
            return instance_type_for(self.props.release)
        return usual_instance_type(self.models or [Model.QWEN3_5_4B])

    @property
    def has_only_encoders(self) -> bool:
        """Whether it has trained models or rankers, and no language model."""
        return bool(self.models) and not any(m.kind.is_language_model for m in self.models)

    def check(self, problems: Problems, hardware: Hardware | None) -> None:
        """Report every wrong prop. `hardware` is None if the instance type is one of them."""
        self.check_build(problems, hardware)

    def check_build(self, problems: Problems, hardware: Hardware | None) -> None:
        """Report the wrong props among those that choose the image and the weights."""
        if self.props.release is None:
            self._check_weights(problems)
            self._check_image(problems, hardware)
        else:
            self._check_release(problems, hardware)

    def needed_mib(self, hardware: Hardware) -> int:
        """The least memory that the models run in, or 0 if that is unknown. Call after `check`."""
        return needed_mib(self.models, hardware)

    def review(self) -> Review:
        """Who answers each question, and how well. Call after `check`."""
        return review_models(Problems(), RuntimeSettings(), self.models)

    def has_room(self, hardware: Hardware) -> bool:
        """Whether the models are known to fit, one request at a time. Safe before `check`."""
        return False

    @abstractmethod
    def bind(self, scope: Construct, host: Host) -> Container:
        """Find or create the image and the weights, and configure the container for `host`."""

    def artifacts(self, scope: Construct, hardware: Hardware) -> Artifacts:
        if (release := self.props.release) is None:
            artifact, models = self._weights(scope)
            return Artifacts(self.released_as, self._image(scope, hardware), artifact, models)
        problems = Problems()
        check_place(problems, release, Stack.of(scope), hardware)
        problems.raise_if_any(scope.node.path)
        released = ReleasedArtifacts.shared(scope, release)
        return Artifacts(self.released_as, released, released, self.models)

    def _check_weights(self, problems: Problems) -> None:
        props, model = self.props, self.props.effective_model
        check_is_model(problems, "model", model)
        problems.check_flag("archive", props.archive or False)
        problems.check_not_text("bucket", props.bucket, "s3.Bucket.from_bucket_name")
        if not isinstance(model, ModelArtifact):
            return
        for prop in filter(vars(props).get, ("bucket", "archive")):
            problems.add(
                f"{prop} has no effect when model is a ModelArtifact; pass it to the ModelArtifact"
            )
        # With a fallback, both models are staged again in one new archive.
        if self.archive_for and not model.is_archive and len(self.models) == 1:
            problems.add(
                f"model ({model.node.path}) is staged uncompressed, and {self.archive_for} takes "
                "only an archive; make it with archive=True"
            )

    def _check_image(self, problems: Problems, hardware: Hardware | None) -> None:
        props, image = self.props, self.props.image
        problems.check_known("base_image_refresh", props.base_image_refresh, "text such as a date")
        for prop, uri in (("image", image), ("base_image_uri", props.base_image_uri)):
            # The permission to pull names the repository, so a URI cannot be one whole token.
            if isinstance(uri, str) and EcrImage.parse(uri) is None:
                problems.check_known(prop, uri, "repository.repository_uri_for_tag(parameter)")
        if image is None:
            return
        example = f"{self.image_kind.__name__}(...) or a URI"
        problems.check_type("image", image, self.image_kind | str, example)
        for prop in ("base_image_uri", "base_image_refresh"):
            if (value := getattr(props, prop)) is not None:
                problems.add(f"{prop} ({value!r}) has no effect beside image; remove one")
        if isinstance(image, BaseImage | RuntimeImage) and hardware is not None:
            for has, needs in (
                (image.accelerator, hardware.accelerator),
                (image.architecture, hardware.architecture),
            ):
                if has is not needs:
                    problems.add(
                        f"image is for {has.name}, but instance_type "
                        f"({hardware.instance_type!r}) needs {needs.name}; change one"
                    )
        if isinstance(image, BaseImage) and image.container is not self.container:
            problems.add(
                f"image is a {image.container} container, but the model needs "
                f"{self.container}; change one"
            )

    def _given_build_props(self) -> list[str]:
        """The props that were given and that only a build would use."""
        names = ("model", "bucket", "archive", "image", "base_image_uri", "base_image_refresh")
        return list(filter(vars(self.props).get, names))

    def _check_release(self, problems: Problems, hardware: Hardware | None) -> None:
        release = self.props.release
        problems.check_type("release", release, Release, "Release.from_file('release.json')")
        for prop in self._given_build_props():
            problems.add(f"{prop} has no effect beside release, which is built already; remove one")
        if isinstance(release, Release):
            check_release(problems, release, self.released_as, hardware, self.archive_for)

    def _weights(self, scope: Construct) -> tuple[ModelArtifact, list[Model]]:
        """The artifact that the container mounts, and the models with their paths in it."""
        archive = self.props.archive or bool(self.archive_for)
        return self._stage(scope, self.props.effective_model, archive=archive), self.models

    def _stage(
        self, scope: Construct, model: Model | ModelArtifact, *, archive: bool = False
    ) -> ModelArtifact:
        if isinstance(model, ModelArtifact):
            return model
        props = self.props
        # A fallback goes to the bucket of the model's own artifact.
        bucket = props.model.bucket if isinstance(props.model, ModelArtifact) else props.bucket
        return ModelArtifact.shared(
            scope, model=model, bucket=bucket, archive=archive, log_retention=props.log_retention
        )

    def _image(self, scope: Construct, hardware: Hardware) -> BaseImage | RuntimeImage:
        image = self.props.image
        return image if isinstance(image, Construct) else self._base_image(scope, hardware)

    def _base_image(self, scope: Construct, hardware: Hardware) -> BaseImage:
        props = self.props
        return BaseImage.shared(
            scope,
            accelerator=hardware.accelerator,
            architecture=hardware.architecture,
            container=self.container,
            refresh=props.base_image_refresh,
            image_uri=props.image if isinstance(props.image, str) else props.base_image_uri,
            log_retention=props.log_retention,
        )


def check_is_model(problems: Problems, prop: str, value: object) -> None:
    example = f"Model.{catalogue_name(value) or 'from_hugging_face(...)'}"
    problems.check_type(prop, value, Model | ModelArtifact, example)


def weights_of(model: object) -> Model | None:
    if isinstance(model, ModelArtifact):
        return model.model
    return model if isinstance(model, Model) else None
