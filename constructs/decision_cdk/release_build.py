"""Builds an image and stages weights with no endpoint, for `decisions release` to describe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from aws_cdk import Annotations, Stack
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._props import takes_props
from decision_cdk._validation import Problems, is_known, matches
from decision_cdk.artifacts import (
    ArtifactBucket,
    ImageRepository,
    Model,
    ModelArtifact,
    RuntimeImage,
)
from decision_cdk.artifacts.bucket import with_key_of
from decision_cdk.artifacts.ecr import PULL_ACTIONS
from decision_cdk.outputs import add_outputs
from decision_cdk.workloads.aws_workloads import ChatWorkload
from decision_cdk.workloads.engine import EngineSettings
from decision_cdk.workloads.hardware import InstanceTypes, find_hardware
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.runtime_workload import decision_workload
from decision_cdk.workloads.workload import ModelProps
from decision_core.provisioning.release import MODELS_FOLDER

_ACCOUNT, _ORGANIZATION = r"\d{12}", r"o-[a-z0-9]{10,32}"


@dataclass(frozen=True, kw_only=True)
class ReleaseBuildProps(ModelProps):
    model: Model | ModelArtifact = Model.QWEN3_5_4B
    """The weights, or an artifact that already stages them. Default: `Model.QWEN3_5_4B`."""
    fallback: Model | ModelArtifact | None = None
    """A second model in the container, for what the first cannot answer. Default: none."""
    instance_type: InstanceTypes | None = None
    """The type, or the types, that the image must run on. Default: the model's own type."""
    readers: Sequence[str] = ()
    """The ids of the accounts, or of an organization, that may host or copy it. Default: none."""
    chat: bool = False
    """Builds for a `ChatEndpoint`. Default: for decisions."""
    recent_engine: bool = False
    """Compiles a recent llama.cpp for an instruct model too. Default: only for a native model."""
    repository: ecr.IRepository | None = None
    """Your repository for the image. Default: one for the stack."""
    release: None = field(default=None, init=False)
    image: None = field(default=None, init=False)


class ReleaseBuild(Construct):
    """Builds what an endpoint needs, and keeps it. `ReleaseBuildProps` describes its keywords."""

    @takes_props(ReleaseBuildProps)
    def __init__(self, scope: Construct, construct_id: str, props: ReleaseBuildProps) -> None:
        super().__init__(scope, construct_id)
        problems = Problems()
        problems.check_flag("chat", props.chat)
        _check_readers(problems, props.readers)
        settings = RuntimeSettings(
            fallback=props.fallback, recent_engine=props.recent_engine, repository=props.repository
        )
        workload = decision_workload(props, settings)
        if props.chat is True:
            workload = ChatWorkload(props=props, engine=EngineSettings(), context_tokens=1)
            for prop in settings.changed():
                problems.add(f"{prop} has no effect beside chat, which builds no image; remove it")
        hardware = find_hardware(props.instance_type, workload.default_instance_type, problems)
        workload.check_build(problems, hardware)
        problems.raise_if_any(self.node.path)
        assert hardware is not None

        BuildManager.of(self, props.builds)
        artifacts = workload.artifacts(self, hardware)
        self.image, self.model_artifact = artifacts.image, artifacts.artifact
        stores: list[s3.IBucket | ecr.IRepository] = [self.model_artifact.bucket]
        if isinstance(self.image, RuntimeImage):
            stores.append(self.image.repository)
        for store in stores:
            if isinstance(store, ArtifactBucket | ImageRepository):
                store._keep()
        if props.readers:
            self._allow_readers(_principals(props.readers))
        self.outputs = add_outputs(self, artifacts, hardware, {}, workload.review())

    def _allow_readers(self, principals: list[iam.IPrincipal]) -> None:
        """Only the resource policies. A reader's roles get their side when it hosts the release."""
        bucket = self.model_artifact.bucket
        models = [bucket.bucket_arn, bucket.arn_for_objects(f"{MODELS_FOLDER}/*")]
        for principal in principals:
            read = iam.PolicyStatement(
                principals=[principal], actions=["s3:GetObject", "s3:ListBucket"], resources=models
            )
            self._add(bucket, "bucket", read)
            if isinstance(self.image, RuntimeImage):
                pull = iam.PolicyStatement(principals=[principal], actions=list(PULL_ACTIONS))
                self._add(self.image.repository, "repository", pull)
            with_key_of(bucket, partial(self._allow_key, principal))

    def _allow_key(self, principal: iam.IPrincipal, key: kms.IKey) -> None:
        decrypt = iam.PolicyStatement(
            principals=[principal], actions=["kms:Decrypt"], resources=["*"]
        )
        through_s3 = {"kms:ViaService": f"s3.{Stack.of(self).region}.amazonaws.com"}
        decrypt.add_condition("StringLike", through_s3)
        self._add(key, "key", decrypt)

    def _add(
        self, store: s3.IBucket | ecr.IRepository | kms.IKey, name: str, allow: iam.PolicyStatement
    ) -> None:
        if not store.add_to_resource_policy(allow).statement_added:
            Annotations.of(self).add_warning_v2(
                f"decision-endpoints:imported-{name}",
                f"The {name} is imported, so readers get no access to it. Have its owner allow "
                f"them {', '.join(allow.actions)} in its policy.",
            )


def _check_readers(problems: Problems, readers: object) -> None:
    is_list = isinstance(readers, list | tuple)
    for reader in readers if isinstance(readers, list | tuple) else [readers]:
        is_id = not is_known(reader) or matches(f"{_ACCOUNT}|{_ORGANIZATION}", reader)
        if not (is_list and is_id):
            problems.add(
                f"readers ({reader!r}) is not valid; write it like ['111122223333', 'o-a1b2c3d4e5']"
            )


def _principals(readers: Sequence[str]) -> list[iam.IPrincipal]:
    return [
        iam.OrganizationPrincipal(reader)
        if matches(_ORGANIZATION, reader)
        else iam.AccountPrincipal(reader)
        for reader in dict.fromkeys(readers)
    ]
