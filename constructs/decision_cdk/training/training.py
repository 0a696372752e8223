"""The role, storage, image and base weights of training jobs. Idle, it costs only storage."""

from dataclasses import asdict

import jsii
from aws_cdk import CfnOutput, Duration, Names, Stack, Tags
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from decision_cdk._deploy.keys import grant_all, key_use_of_jobs, require_usable_key
from decision_cdk._deploy.lazy import lazy_text
from decision_cdk._deploy.site import BuildSite
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._validation import Problems
from decision_cdk.artifacts import (
    Accelerator,
    AwsContainer,
    BaseImage,
    BuildSettings,
    ModelArtifact,
)
from decision_cdk.artifacts.bucket import PrivateBucket, with_key_of
from decision_cdk.training.image import TrainingImage
from decision_cdk.training.rules import find_base, training_hardware, weights_of
from decision_cdk.workloads.execution_role import ExecutionRole
from decision_cdk.workloads.hardware import Hardware
from decision_cdk.workloads.network import Network, Placement
from decision_core.provisioning import training_setup
from decision_core.provisioning.bases import BASES
from decision_core.provisioning.training_setup import TrainingSetup

_JOB_NAMES = "decisions-*"
# Longer than the longest job.
_KEPT_DAYS = 30


@jsii.implements(iam.IGrantable)
class DecisionTraining(Construct):
    """Where `decisions train --on` runs. Its jobs have no network."""

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        base: str | None = "qwen3.5-4b",
        instance_type: str | Hardware | None = None,
        data_bucket: s3.IBucket | None = None,
        encryption_key: kms.IKey | None = None,
        role: iam.IRole | None = None,
        network: Network | None = None,
        builds: BuildSettings | None = None,
        bucket: s3.IBucket | None = None,
        repository: ecr.IRepository | None = None,
        base_image_refresh: str | None = None,
    ) -> None:
        """
        :param base: The model to fine-tune, by its name. With None, jobs train only classifiers.
        :param instance_type: Of the jobs. Default: ml.g6e.xlarge, or ml.c6i.2xlarge with no base.
        :param data_bucket: For the jobs' cases, checkpoints and models. Default: a new bucket that
            outlives the stack.
        :param encryption_key: For the new bucket, the jobs' output and their disks. Default: the
            key of `data_bucket` or of `builds`, or else keys that AWS manages.
        :param role: Assumed by SageMaker. It is given what a job needs. Default: a new role.
        :param network: Where the jobs' instances run. It needs a route to S3.
        :param builds: As on an endpoint. Its boundary and tags apply to this construct too.
        :param bucket: Where to stage the base weights. Default: one bucket for the stack.
        :param repository: Where to push the image. Default: one repository for the stack.
        :param base_image_refresh: Any text. Change it to look up the base images' tags again.
        """
        super().__init__(scope, construct_id)
        site = BuildSite.of(self, builds)
        problems = Problems()
        base = find_base(problems, base)
        hardware = training_hardware(problems, instance_type, base)
        for prop, value in {"data_bucket": data_bucket, "bucket": bucket}.items():
            problems.check_not_text(prop, value, "s3.Bucket.from_bucket_name")
            problems.check_bucket_region(self, prop, value)
        problems.check_not_text("role", role, "iam.Role.from_role_arn")
        problems.check_not_text("repository", repository, "ecr.Repository.from_repository_name")
        problems.check_known("base_image_refresh", base_image_refresh, "text such as a date")
        if network is not None:
            problems.check_type("network", network, (Network,), "Network(vpc=vpc)")
        problems.raise_if_any(self.node.path)
        require_usable_key(self, self.node.path, encryption_key)
        assert hardware is not None

        site.adopt(self)
        self.training_name = Names.unique_resource_name(self, max_length=63, separator="-").lower()
        prefix = f"decision-endpoints/training/{self.training_name}/"
        self.data_bucket = data_bucket or self._own_bucket(prefix, encryption_key)
        self.data_uri = self.data_bucket.s3_url_for_object(prefix)
        self._data_arn = self.data_bucket.arn_for_objects(f"{prefix}*")
        self._key = encryption_key
        # One group for all jobs of the account, so it is not this stack's to manage.
        self.log_group = logs.LogGroup.from_log_group_name(self, "Logs", training_setup.LOG_GROUP)
        execution = ExecutionRole(
            self, "Role", role=role, log_group_arn=self.log_group.log_group_arn
        )
        self.role, policy = execution.role, execution.policy
        # SageMaker removes a checkpoint from S3 when the job removes it from its disk.
        self._grant_data(policy, "s3:DeleteObject")
        image = self._image(hardware, base, repository, base_image_refresh)
        image.grant_pull(policy)
        weights = None
        if base is not None:
            weights = ModelArtifact.shared(self, model=weights_of(BASES[base]), bucket=bucket)
            weights.grant_read(policy)
        placement = network and Placement(self, "Network", network=network, execution_policy=policy)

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

    @property
    def grant_principal(self) -> iam.IPrincipal:
        return self.role.grant_principal

    def grant_run(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow `decisions train --on` this construct, and so reading all its cases and models."""
        jobs = Stack.of(self).format_arn(service="sagemaker", resource=f"training-job/{_JOB_NAMES}")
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
            iam.PolicyStatement(
                actions=["logs:FilterLogEvents"], resources=[self.log_group.log_group_arn]
            ),
        ]
        acknowledge_wildcards(
            grantee,
            [jobs, self.log_group.log_group_arn],
            "Jobs and their log streams are named when they are started.",
        )
        return grant_all(grantee, *statements).combine(self._grant_data(grantee))

    def _own_bucket(self, prefix: str, key: kms.IKey | None) -> s3.IBucket:
        bucket = PrivateBucket(self, "Jobs", encryption_key=key)
        for folder in (training_setup.INPUT, training_setup.CHECKPOINTS):
            bucket.add_lifecycle_rule(
                prefix=f"{prefix}{folder}/", expiration=Duration.days(_KEPT_DAYS)
            )
        return bucket

    def _image(
        self,
        hardware: Hardware,
        base: str | None,
        repository: ecr.IRepository | None,
        refresh: str | None,
    ) -> TrainingImage:
        start = engine = BaseImage.shared(self, accelerator=hardware.accelerator, refresh=refresh)
        if base is not None:  # AWS publishes it only for CUDA, and it runs on a CPU too
            start = BaseImage.shared(
                self,
                accelerator=Accelerator.CUDA,
                container=AwsContainer.HUGGING_FACE_TRAINING,
                refresh=refresh,
            )
        return TrainingImage(self, "Image", base=start, engine=engine, repository=repository)

    def _grant_data(self, grantee: iam.IGrantable, *more: str) -> iam.Grant:
        grant = grant_all(
            grantee,
            iam.PolicyStatement(
                actions=["s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject", *more],
                resources=[self._data_arn],
            ),
            iam.PolicyStatement(actions=["s3:ListBucket"], resources=[self.data_bucket.bucket_arn]),
        )
        acknowledge_wildcards(grantee, [self._data_arn], "Each job has a folder here.")
        with_key_of(self.data_bucket, lambda key: grant_all(grantee, *key_use_of_jobs(key)))
        if self._key is not None:
            grant_all(grantee, *key_use_of_jobs(self._key))
        return grant
