"""One of AWS's containers, or the user's replacement, pinned to a digest."""

from difflib import get_close_matches
from enum import StrEnum
from functools import partial
from typing import Self, cast

from aws_cdk import CfnMapping, CfnOutput, CfnResource, CustomResource, Fn, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.lazy import lazy_text
from decision_cdk._deploy.providers import ArtifactProvider
from decision_cdk._deploy.sharing import fingerprint, once_per_stack
from decision_cdk._validation import Problems, is_known, is_pending_lookup, matches
from decision_cdk.artifacts._registries import REGISTRY_ACCOUNTS
from decision_cdk.artifacts.ecr import EcrImage, grant_pull


class Accelerator(StrEnum):
    """What an image's llama.cpp was compiled for."""

    CPU = "cpu"
    CUDA = "cuda"


class Architecture(StrEnum):
    """The kind of processor that an image runs on."""

    X86_64 = "x86_64"
    ARM64 = "arm64"
    """Graviton3 or later."""


class AwsContainer(StrEnum):
    """AWS's Deep Learning Containers, by the name of their repository."""

    LLAMA_CPP = "llama-cpp"
    STRANDS_DECIDER = "strands-decider"
    HUGGING_FACE_TRAINING = "huggingface-pytorch-training"


_TAGS = {
    (AwsContainer.LLAMA_CPP, Accelerator.CPU): "server-sagemaker-cpu-v1",
    (AwsContainer.LLAMA_CPP, Accelerator.CUDA): "server-sagemaker-cuda-v1",
    (AwsContainer.STRANDS_DECIDER, Accelerator.CUDA): "serve-sagemaker-cuda-v1",
    (AwsContainer.HUGGING_FACE_TRAINING, Accelerator.CUDA): (
        "2.11-transformers5.13-cu130-amzn2023-sagemaker"
    ),
}
_ID_PARTS = {
    AwsContainer.LLAMA_CPP: "Base",
    AwsContainer.STRANDS_DECIDER: "Strands",
    AwsContainer.HUGGING_FACE_TRAINING: "PyTorch",
}


class BaseImage(Construct):
    """Resolves a tag to a digest at the first deploy, and gives the same props the same one.

    :param accelerator: Picks AWS's CPU or CUDA container, or says which of them yours stands for.
    :param architecture: x86 or Graviton. Images that are built on this one follow. Default: x86.
    :param container: Which of AWS's containers this is, or stands for. Default: llama.cpp.
    :param refresh: Any text, such as today's date. A new value resolves the tag again, and an
        earlier value goes back to its image. Default: the image of the first deploy.
    :param image_uri: Your image in a private ECR repository of the stack's region, with a tag
        or a digest. Default: AWS's container.
    :param log_retention: For the stack's build logs; the longest asked for wins. Default: a month.
    :param builds: Sets the stack's build settings. Default: those that the stack has.
    """

    @classmethod
    def shared(
        cls,
        scope: Construct,
        *,
        accelerator: Accelerator,
        architecture: Architecture = Architecture.X86_64,
        container: AwsContainer = AwsContainer.LLAMA_CPP,
        refresh: str | None = None,
        image_uri: str | None = None,
        log_retention: logs.RetentionDays | None = None,
        builds: BuildSettings | None = None,
    ) -> Self:
        """The stack's one base image for these inputs."""
        _check(scope, accelerator, architecture, container, refresh, image_uri)
        ArtifactProvider.shared(scope, log_retention, builds)
        is_default = refresh is None and image_uri is None
        variant = "" if is_default else fingerprint(scope, refresh, image_uri)
        kind = _ID_PARTS[container]
        arm = "Arm" if architecture == Architecture.ARM64 else ""
        construct_id = f"Decision{kind}{accelerator.title()}{arm}{variant}"
        create = partial(
            cls,
            accelerator=accelerator,
            architecture=architecture,
            container=container,
            refresh=refresh,
            image_uri=image_uri,
        )
        return once_per_stack(scope, construct_id, create)

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        accelerator: Accelerator,
        architecture: Architecture = Architecture.X86_64,
        container: AwsContainer = AwsContainer.LLAMA_CPP,
        refresh: str | None = None,
        image_uri: str | None = None,
        log_retention: logs.RetentionDays | None = None,
        builds: BuildSettings | None = None,
    ) -> None:
        super().__init__(scope, construct_id)
        replacement = _check(self, accelerator, architecture, container, refresh, image_uri)
        self.accelerator = Accelerator(accelerator)
        self.architecture = Architecture(architecture)
        self.container = AwsContainer(container)
        self.is_published = replacement is None
        image = replacement or self._published_image()
        self.repository_arn = image.repository_arn(Stack.of(self))
        provider = ArtifactProvider.shared(self, log_retention, builds)
        lookup = iam.PolicyStatement(actions=["ecr:BatchGetImage"], resources=[self.repository_arn])
        history = once_per_stack(self, "DecisionBaseImages", _DigestHistory)
        # New inputs make a new resource, and the old one stays until the update has succeeded.
        # So a rollback keeps the old digest, wherever the tag has moved since.
        pin = provider.add_resource(
            self,
            f"Digest{fingerprint(self, image.repository, image.reference, refresh, image_uri)}",
            resource_type="Custom::ImageDigest",
            properties={
                "Account": image.account,
                "Region": image.region,
                "RepositoryName": image.repository,
                "Reference": image.reference,
            },
            after=[provider.add_policy(self, "HandlerPolicy", [lookup]), history.policy],
        )
        history.add(pin)
        self.image_uri = f"{image.repository_uri}@{pin.get_att_string('Digest')}"
        self.output = CfnOutput(
            self,
            "Uri",
            value=self.image_uri,
            description=f"The {self.accelerator.name} base image, as resolved at deploy time",
        )

    def grant_pull(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow pulling from the image's repository."""
        return grant_pull(grantee, self.repository_arn)

    def _published_image(self) -> EcrImage:
        stack = Stack.of(self)
        if is_known(stack.region):
            account = REGISTRY_ACCOUNTS[stack.region]
        else:
            registries = once_per_stack(stack, "DecisionRegistries", _registry_mapping)
            account = registries.find_in_map(stack.region, "account")
        suffix = "-arm64" if self.architecture is Architecture.ARM64 else ""
        return EcrImage(
            account=account,
            region=stack.region,
            domain=stack.url_suffix,
            repository=f"{self.container}{suffix}",
            reference=_TAGS[self.container, self.accelerator],
        )


class _DigestHistory(Construct):
    """Records the stack's digests, so that an earlier `refresh` can go back to its image."""

    def __init__(self, scope: Construct, construct_id: str) -> None:
        super().__init__(scope, construct_id)
        stack, provider = Stack.of(self), ArtifactProvider.shared(self)
        # Not by the stack's name, which a later stack may have too.
        name = f"/decision-endpoints/base-images/{Fn.select(2, Fn.split('/', stack.stack_id))}"
        keeping = iam.PolicyStatement(
            actions=["ssm:DeleteParameter", "ssm:GetParameter", "ssm:PutParameter"],
            resources=[stack.format_arn(service="ssm", resource=f"parameter{name}")],
        )
        self.policy = provider.add_policy(self, "HandlerPolicy", [keeping])
        provider.function.add_environment("DIGEST_HISTORY", name)
        self._lines: list[str] = []
        provider.add_resource(
            self,
            "History",
            resource_type="Custom::DigestHistory",
            properties={"Parameter": name, "Digests": lazy_text(lambda: "\n".join(self._lines))},
            after=[self.policy],
        )

    def add(self, pin: CustomResource) -> None:
        logical_id = cast(CfnResource, pin.node.default_child).logical_id
        self._lines.append(f"{logical_id} {pin.ref} {pin.get_att_string('Digest')}")


def _check(
    scope: Construct,
    accelerator: Accelerator,
    architecture: Architecture,
    container: AwsContainer,
    refresh: str | None,
    image_uri: str | None,
) -> EcrImage | None:
    """Raise for wrong props, and return the parsed `image_uri`."""
    problems = Problems()
    region = Stack.of(scope).region
    if accelerator not in list(Accelerator):
        problems.add(f"accelerator ({accelerator!r}) is unknown; use Accelerator.CPU or .CUDA")
    elif (container, accelerator) not in _TAGS:
        offered = ", ".join(f"{name} for {kind.name}" for name, kind in _TAGS)
        problems.add(f"container ({container!s}) is not published for {accelerator}; use {offered}")
    if architecture not in list(Architecture):
        problems.add(
            f"architecture ({architecture!r}) is unknown; use Architecture.X86_64 or .ARM64"
        )
    elif architecture == Architecture.ARM64 and accelerator == Accelerator.CUDA and not image_uri:
        problems.add("AWS publishes no CUDA container for ARM64; use X86_64, or pass image_uri")
    if refresh is not None and not (isinstance(refresh, str) and is_known(refresh)):
        problems.add(f"refresh ({refresh!r}) is not plain text; use a date such as '2027-01-15'")

    image = None if image_uri is None else EcrImage.parse(image_uri)
    if image_uri is None:
        if is_known(region) and region not in REGISTRY_ACCOUNTS:
            problems.add(_unknown_region(region))
    elif is_pending_lookup(image_uri):
        # Any image will do, as the app runs again once the lookup has.
        stack = Stack.of(scope)
        host = f"{stack.account}.dkr.ecr.{region}.{stack.url_suffix}"
        image = EcrImage.parse(f"{host}/pending:lookup")
    elif image is None:
        problems.add(
            f"image_uri ({image_uri!r}) is not a private ECR image with a tag or digest, and "
            "SageMaker pulls nothing else; use <account>.dkr.ecr.<region>.amazonaws.com/"
            "<repository>:<tag> or repository.repository_uri_for_tag(tag)"
        )
    elif is_known(region) and is_known(image.region) and image.region != region:
        problems.add(
            f"image_uri ({image_uri!r}) is in {image.region}, and SageMaker pulls only from the "
            f"stack's region; copy the image to {region}"
        )
    problems.raise_if_any("BaseImage")
    return image


def _unknown_region(region: str) -> str:
    [nearest] = get_close_matches(region.lower(), REGISTRY_ACCOUNTS, n=1, cutoff=0)
    if not matches(r"[a-z]+(-[a-z]+)+-\d+", region):
        return f"the stack's region ({region!r}) is not a region's name; write it like {nearest!r}"
    return (
        f"no registry of AWS's containers is known in region {region!r} (the nearest name is "
        f"{nearest!r}); if it is a new region, copy the container to your own ECR repository and "
        "pass it as image_uri"
    )


def _registry_mapping(stack: Stack, construct_id: str) -> CfnMapping:
    mapping = {region: {"account": account} for region, account in REGISTRY_ACCOUNTS.items()}
    return CfnMapping(stack, construct_id, mapping=mapping)
