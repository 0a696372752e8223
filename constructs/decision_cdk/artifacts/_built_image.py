"""What the images that CodeBuild makes have in common: one build, one repository, a digest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aws_cdk import CustomResource, Stack
from aws_cdk import aws_codebuild as codebuild
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from constructs import Construct

from decision_cdk._deploy.build import Build, BuildProps, Built
from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.keys import secret_id, secret_statements
from decision_cdk._deploy.lazy import lazy_text
from decision_cdk._deploy.packaging import locate
from decision_cdk._deploy.sharing import fingerprint
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._validation import Problems
from decision_cdk.artifacts.base_image import Accelerator, Architecture, BaseImage
from decision_cdk.artifacts.ecr import LOGIN_ACTION, PULL_ACTIONS, ImageRepository, grant_pull

_IMAGER = f"{__package__}._imager"
# An image is built on its own kind of processor: emulation would not compile the engine in time.
_BUILD_IMAGES = {
    Architecture.X86_64: codebuild.LinuxBuildImage.AMAZON_LINUX_2023_5,
    Architecture.ARM64: codebuild.LinuxArmBuildImage.AMAZON_LINUX_2023_STANDARD_3_0,
}
_PUSH_ACTIONS = (
    "ecr:CompleteLayerUpload",
    "ecr:InitiateLayerUpload",
    "ecr:PutImage",
    "ecr:UploadLayerPart",
)


@dataclass(frozen=True, kw_only=True)
class ImageProps(BuildProps):
    repository: ecr.IRepository | None = None
    """Your repository, which is never emptied. Default: the stack's `ImageRepository`."""
    # Not SMALL, which stages models: a new account may run only one build of each size.
    compute_type: codebuild.ComputeType = codebuild.ComputeType.MEDIUM
    """The size of the build's machine. Default: MEDIUM."""


class BuiltImage(Built):
    """An image that `_imager` builds on `base`, unless the repository already holds it."""

    _kind: str

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        description: str,
        packages: Sequence[str],
        properties: Mapping[str, str],
        base: "BaseImage | BuiltImage",
        props: ImageProps,
    ) -> None:
        super().__init__(scope, construct_id)
        BuildManager.of(self, props.builds)
        self.accelerator: Accelerator = base.accelerator
        self.architecture: Architecture = base.architecture
        self.repository: ecr.IRepository = props.repository or ImageRepository.shared(self)
        problems = Problems()
        problems.check_region(self, "repository", self.repository)
        problems.raise_if_any(type(self).__name__)
        self.repository_arn: str = self.repository.repository_arn
        self._base_repository_arn = base.repository_arn
        self._description, self._packages, self._props = description, packages, props
        # The tag follows from these properties, so a rollback finds its image and builds nothing.
        self._properties = {
            "BaseImage": base.image_uri,
            "RepositoryUri": self.repository.repository_uri,
            **properties,
        }
        self._add_build()
        digest = lazy_text(lambda: self._image.get_att_string("Digest"))
        self.image_uri: str = self.repository.repository_uri_for_digest(digest)

    def _new_build(self) -> Build:
        settings, target = BuildManager.of(self).settings, self.repository_arn
        build = Build(
            self,
            "Build",
            description=self._description,
            script=_IMAGER,
            packages=self._packages,
            script_needs=[
                iam.PolicyStatement(actions=[LOGIN_ACTION], resources=["*"]),
                iam.PolicyStatement(
                    actions=list(PULL_ACTIONS), resources=[self._base_repository_arn, target]
                ),
                iam.PolicyStatement(actions=list(_PUSH_ACTIONS), resources=[target]),
                *secret_statements(settings.package_index_credentials),
            ],
            variables=_package_index(settings),
            build_image=_BUILD_IMAGES[self.architecture],
            needs_docker=True,
            compute_type=self._props.compute_type,
            props=self._props,
        )
        acknowledge_wildcards(build.policy, ["*"], "Logging in to ECR has no resource to name.")
        self._image: CustomResource = build.run(
            "Image",
            resource_type=f"Custom::{self._kind}",
            properties=self._properties | {"SourceLocation": build.source_location},
            handler_needs=[iam.PolicyStatement(actions=["ecr:BatchGetImage"], resources=[target])],
        )
        return build

    def grant_pull(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow pulling from the image's repository."""
        return grant_pull(grantee, self.repository_arn)


def build_step(name: str) -> str:
    """The text of a Dockerfile or script of `_imager`."""
    return (locate(_IMAGER) / name).read_text()


def _package_index(settings: BuildSettings) -> dict[str, str]:
    """Not part of the image's tag: every package is pinned by its hash, wherever it comes from."""
    variables = {}
    if settings.package_index_url is not None:
        variables["PACKAGE_INDEX_URL"] = settings.package_index_url
    if settings.package_index_credentials is not None:
        variables["PACKAGE_INDEX_SECRET"] = secret_id(settings.package_index_credentials)
    return variables


def shared_id(
    scope: Construct, kind: str, base: BaseImage | BuiltImage, repository: ecr.IRepository
) -> str:
    """The construct id of the stack's one image of this kind, base and repository."""
    base_path = base.node.path.removeprefix(f"{Stack.of(scope).node.path}/")
    inputs = fingerprint(scope, base_path, repository.repository_arn)
    return f"Decision{kind}{base.accelerator.title()}{inputs}"
