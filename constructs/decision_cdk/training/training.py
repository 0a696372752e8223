"""The role, storage, image and base weights of training jobs. Idle, it costs only storage."""

from dataclasses import asdict, dataclass

from aws_cdk import CfnOutput, Duration, Stack, Tags
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.keys import grant_all, job_key_statements, require_usable_key
from decision_cdk._deploy.lazy import lazy_text
from decision_cdk._props import takes_props
from decision_cdk._validation import Problems
from decision_cdk.artifacts import (
    Accelerator,
    Architecture,
    AwsContainer,
    BaseImage,
    BuildSettings,
    Model,
    ModelArtifact,
)
from decision_cdk.artifacts._origins import PUBLIC_HUB, HubOrigin, ModelFile
from decision_cdk.artifacts.bucket import PrivateBucket
from decision_cdk.training.image import TrainingImage
from decision_cdk.workloads.hardware import DEFAULT_GPU_INSTANCE, Hardware
from decision_cdk.workloads.jobs import JobProps, JobResources, job_hardware
from decision_cdk.workloads.network import Placement
from decision_core.provisioning import training_setup
from decision_core.provisioning.bases import BASES, Base, base_named
from decision_core.provisioning.training_setup import TrainingSetup
from decision_core.sizing import MIB

# Longer than the longest job.
_KEPT_DAYS = 30
_CLASSIFIER_INSTANCE = "ml.c6i.2xlarge"
_NOT_OFFERED = ("ml.c6i.large",)
# The model is merged in F32. The rest is for the adapter, its optimizer and the activations.
_BYTES_FOR_A_PARAMETER, _SPARE_MIB = 4, 5120


@dataclass(frozen=True, kw_only=True)
class DecisionTrainingProps(JobProps):
    base: str | None = "qwen3.5-4b"
    """The model to fine-tune. With None, jobs train only classifiers. Default: qwen3.5-4b."""
    instance_type: str | Hardware | None = None
    """The jobs' instance type. Default: ml.g6e.xlarge, or ml.c6i.2xlarge with no `base`."""
    encryption_key: kms.IKey | None = None
    """For the new bucket, the jobs' output and their disks. Default: that of the data's bucket."""
    builds: BuildSettings | None = None
    """Sets the stack's build settings, whose boundary and tags apply. Default: the stack's."""
    bucket: s3.IBucket | None = None
    """Your bucket for the base model's weights. Default: one for the stack."""
    repository: ecr.IRepository | None = None
    """Your repository for the image. Default: one for the stack."""
    base_image_refresh: str | None = None
    """Any new text looks up the base images' tags again. Default: the first deploy's images."""


class DecisionTraining(JobResources):
    """Where `decisions train --on` runs. `DecisionTrainingProps` describes its keywords."""

    @takes_props(DecisionTrainingProps)
    def __init__(self, scope: Construct, construct_id: str, props: DecisionTrainingProps) -> None:
        super().__init__(scope, construct_id)
        manager = BuildManager.of(self, props.builds)
        problems = Problems()
        base = find_base(problems, props.base)
        hardware = training_hardware(problems, props.instance_type, base)
        self._check_job_props(problems, props)
        problems.check_not_text("bucket", props.bucket, "s3.Bucket.from_bucket_name")
        problems.check_bucket_region(self, "bucket", props.bucket)
        problems.check_not_text(
            "repository", props.repository, "ecr.Repository.from_repository_name"
        )
        problems.check_known("base_image_refresh", props.base_image_refresh, "text such as a date")
        problems.raise_if_any(self.node.path)
        require_usable_key(self, self.node.path, props.encryption_key)
        assert hardware is not None

        manager.apply_tags_and_boundary(self)
        self.training_name = self._unique_name()
        prefix = f"decision-endpoints/training/{self.training_name}/"
        self._use_folder(
            props.data_bucket or self._own_bucket(prefix, props.encryption_key), prefix
        )
        self._key = props.encryption_key
        policy = self._add_role(props.role, training_setup.LOG_GROUP).policy
        # SageMaker removes a checkpoint from S3 when the job removes it from its disk.
        self._grant_data(policy, "s3:DeleteObject")
        image = self._image(hardware, props)
        image.grant_pull(policy)
        weights = None
        if base is not None:
            weights = ModelArtifact.shared(
                self, model=base_weights(BASES[base]), bucket=props.bucket
            )
            weights.grant_read(policy)
        placement = props.network and Placement(self, props.network, policy)

        def described() -> str:
            key = self._key or self.data_bucket.encryption_key  # `builds` may bring it later
            facts = TrainingSetup(
                role=self.role.role_arn,
                image=image.image_uri,
                instance_type=hardware.instance_type,
                has_gpu=bool(hardware.gpus),
                has_local_disk=hardware.has_local_disk,
                data=self.data_uri,
                base=base,
                base_uri=weights.s3_uri if weights else None,
                key=key.key_arn if key else None,
                subnets=placement.subnet_ids if placement else [],
                security_groups=placement.security_group_ids if placement else [],
            )
            return Stack.of(self).to_json_string(asdict(facts))

        self._parameter = ssm.StringParameter(
            self,
            "Site",
            parameter_name=training_setup.PARAMETERS + self.training_name,
            description="What `decisions train --on` needs to start a job",
            string_value=lazy_text(described),
        )
        Tags.of(self._parameter).add(training_setup.INSTANCE_TYPE_TAG, hardware.instance_type)
        self.outputs = {
            "TrainingName": CfnOutput(self, "TrainingName", value=self.training_name),
            "Data": CfnOutput(self, "Data", value=self.data_uri),
        }

    def grant_run(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow `decisions train --on` this construct, and so reading all its cases and models."""
        jobs = self._jobs_arn("training-job")
        statements = [
            iam.PolicyStatement(
                actions=["ssm:GetParameter", "ssm:ListTagsForResource"],
                resources=[self._parameter.parameter_arn],
            ),
            iam.PolicyStatement(
                actions=["sagemaker:CreateTrainingJob"],
                resources=[jobs],
                conditions={"Bool": {"sagemaker:NetworkIsolation": "true"}},
            ),
            iam.PolicyStatement(
                actions=[
                    "sagemaker:AddTags",
                    "sagemaker:DescribeTrainingJob",
                    "sagemaker:StopTrainingJob",
                ],
                resources=[jobs],
            ),
            iam.PolicyStatement(
                actions=["iam:PassRole"],
                resources=[self.role.role_arn],
                conditions={"StringEquals": {"iam:PassedToService": "sagemaker.amazonaws.com"}},
            ),
        ]
        return self._grant_run(grantee, statements, [jobs])

    def _own_bucket(self, prefix: str, key: kms.IKey | None) -> s3.IBucket:
        bucket = PrivateBucket(self, "Jobs", encryption_key=key)
        for folder in (training_setup.INPUT, training_setup.CHECKPOINTS):
            bucket.add_lifecycle_rule(
                prefix=f"{prefix}{folder}/", expiration=Duration.days(_KEPT_DAYS)
            )
        return bucket

    def _image(self, hardware: Hardware, props: DecisionTrainingProps) -> TrainingImage:
        refresh = props.base_image_refresh
        start = engine = BaseImage.shared(self, accelerator=hardware.accelerator, refresh=refresh)
        if props.base is not None:  # AWS publishes it only for CUDA, and it runs on a CPU too
            start = BaseImage.shared(
                self,
                accelerator=Accelerator.CUDA,
                container=AwsContainer.HUGGING_FACE_TRAINING,
                refresh=refresh,
            )
        return TrainingImage(self, "Image", base=start, engine=engine, repository=props.repository)

    def _grant_data(self, grantee: iam.IGrantable, *more_actions: str) -> iam.Grant:
        grant = super()._grant_data(grantee, *more_actions)
        if self._key is not None:
            grant_all(grantee, *job_key_statements(self._key))
        return grant


def find_base(problems: Problems, base: object) -> str | None:
    if base is None:
        return None
    if not (name := base_named(base) if isinstance(base, str) else None):
        problems.add(
            f"base ({base!r}) is not a model that can be fine-tuned; use one of "
            f"{', '.join(map(repr, BASES))}, or None to train only classifiers"
        )
    return name


def training_hardware(
    problems: Problems, instance_type: str | Hardware | None, base: str | None
) -> Hardware | None:
    default = DEFAULT_GPU_INSTANCE if base else _CLASSIFIER_INSTANCE
    if (hardware := job_hardware(instance_type, default, problems)) is None:
        return None
    prop = f"instance_type ({hardware.instance_type!r})"
    if hardware.architecture is Architecture.ARM64 or hardware.instance_type in _NOT_OFFERED:
        problems.add(f"{prop} is not offered for training; use {_CLASSIFIER_INSTANCE} or a GPU")
    elif base:
        needed = BASES[base].parameters * _BYTES_FOR_A_PARAMETER // MIB + _SPARE_MIB
        # A job uses one GPU.
        memory = hardware.gpu_memory_mib // hardware.gpus if hardware.gpus else hardware.memory_mib
        if memory < needed:
            problems.add(
                f"{prop} has {memory} MiB{' on a GPU' if hardware.gpus else ''}, and tuning {base} "
                f"needs about {needed}; use {DEFAULT_GPU_INSTANCE}"
            )
    return hardware


def base_weights(base: Base) -> Model:
    """The base model's files, for a `ModelArtifact` to verify and stage."""
    return Model(
        source=base.repository,
        revision=base.revision,
        size_bytes=2 * base.parameters,
        gguf_file=None,
        files=tuple(
            ModelFile(name=name, path=name, sha256=pin) for name, pin in base.files.items()
        ),
        origin=HubOrigin(
            hub_url=PUBLIC_HUB, repository=base.repository, revision=base.revision, token=None
        ),
    )
