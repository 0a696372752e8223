"""A SageMaker Model for scoring files with Batch Transform. It costs nothing between jobs."""

import os
from collections.abc import Sequence
from typing import TypedDict, Unpack

import jsii
from aws_cdk import CfnOutput, CfnTag, Names, Stack
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sagemaker as sagemaker
from constructs import Construct

from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._validation import Problems
from decision_cdk.artifacts import (
    Architecture,
    ArtifactBucket,
    BuildSettings,
    Model,
    ModelArtifact,
    RuntimeImage,
)
from decision_cdk.artifacts._keys import grant_all, key_use
from decision_cdk.artifacts._site import BuildSite
from decision_cdk.endpoints._checks import check_not_text, check_type
from decision_cdk.endpoints.deploy_check import Check
from decision_cdk.endpoints.engine import EngineSettings
from decision_cdk.endpoints.execution_role import ExecutionRole
from decision_cdk.endpoints.hardware import DEFAULT_CPU_INSTANCE, Hardware, find_hardware
from decision_cdk.endpoints.network import Network, Placement
from decision_cdk.endpoints.runtime_settings import RuntimeSettings
from decision_cdk.endpoints.runtime_workload import RuntimeWorkload
from decision_cdk.endpoints.workload import Container, check_environment
from decision_cdk.review import describe, review_outputs
from decision_core.names import Layout

# What `decisions batch` reads from the Model, and how it names its jobs.
_INSTANCE_TYPE_TAG = "decisions:instance-type"
_DATA_TAG = "decisions:data"
_KEY_TAG = "decisions:kms-key"
_JOB_NAMES = "decisions-*"


class BatchRuntimeProps(TypedDict, total=False):
    """As on `DecisionEndpoint`. Equal values score a line as the endpoint scores a request."""

    accept_licence: str | None
    checks: Sequence[Check]
    calibration: str | os.PathLike[str] | None
    instruction: str | None
    layout: Layout
    orders: int
    repeatable: bool
    cache_mib: int | None
    max_tokens: int
    max_questions: int | None
    max_request_tokens: int | None
    max_shared_decisions: int | None
    max_body_bytes: int | None
    engine: EngineSettings
    recent_engine: bool
    repository: ecr.IRepository | None


@jsii.implements(iam.IGrantable)
class DecisionBatch(Construct):
    """What `decisions batch --model` runs. It shares its image with the stack's endpoints."""

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        model: Model | ModelArtifact = Model.QWEN3_5_4B,
        instance_type: str | Hardware | None = None,
        data_bucket: s3.IBucket | None = None,
        bucket: s3.IBucket | None = None,
        image: RuntimeImage | str | None = None,
        base_image_uri: str | None = None,
        base_image_refresh: str | None = None,
        role: iam.IRole | None = None,
        network: Network | None = None,
        builds: BuildSettings | None = None,
        **runtime: Unpack[BatchRuntimeProps],
    ) -> None:
        """
        :param model: It is staged as an archive, the only form that Batch Transform takes.
        :param instance_type: Of the jobs. Default: the model's, or else ml.c6i.8xlarge.
        :param data_bucket: For the jobs' input and results; its KMS key is the jobs' too.
            Default: the stack's `ArtifactBucket`, which is emptied with the stack.
        :param role: Assumed by SageMaker. It is given what a job needs. Default: a new role.
        :param network: Where the jobs' instances run. It needs a route to S3.
        :param builds: As on an endpoint. Its boundary and tags apply to this construct too.
        """
        super().__init__(scope, construct_id)
        site = BuildSite.of(self, builds)
        workload = RuntimeWorkload(
            model=model,
            bucket=bucket,
            archive=not isinstance(model, ModelArtifact),
            image=image,
            base_image_uri=base_image_uri,
            base_image_refresh=base_image_refresh,
            log_retention=None,
            settings=RuntimeSettings(**runtime),
        )
        problems = Problems()
        if instance_type is None:
            instance_type = workload.default_instance_type or DEFAULT_CPU_INSTANCE
        hardware = _batch_hardware(problems, instance_type)
        check_not_text(problems, "data_bucket", data_bucket, "s3.Bucket.from_bucket_name")
        problems.check_bucket_region(self, "data_bucket", data_bucket)
        check_not_text(problems, "role", role, "iam.Role.from_role_arn")
        if network is not None:
            check_type(problems, "network", network, (Network,), "Network(vpc=vpc)")
        _check_model(problems, workload)
        workload.check(problems, hardware)
        problems.raise_if_any(self.node.path)
        assert hardware is not None

        name = Names.unique_resource_name(self, max_length=63, separator="-").lower()
        container = workload.bind(self, hardware, name)
        check_environment(problems, container.environment)
        problems.raise_if_any(self.node.path)

        site.govern(self)
        self.hardware = hardware
        self.image = container.image
        self.model_artifact = container.artifact
        self.data_bucket = data_bucket or ArtifactBucket.shared(self)
        prefix = f"decision-endpoints/batch/{name}/"
        self.data_uri = self.data_bucket.s3_url_for_object(prefix)
        self._data_arn = self.data_bucket.arn_for_objects(f"{prefix}*")
        # One group for all jobs of the account, so it is not this stack's to manage.
        self.log_group = logs.LogGroup.from_log_group_name(
            self, "Logs", "/aws/sagemaker/TransformJobs"
        )
        execution = ExecutionRole(
            self, "Role", role=role, log_group_arn=self.log_group.log_group_arn
        )
        self.role = execution.role
        self.cfn_model = self._model(container, execution)
        if network is not None:
            self._place(network, execution)
        self.model_name = self.cfn_model.attr_model_name
        facts = describe(
            self,
            model=container.artifact.model,
            instance_types=[hardware.instance_type],
            min_instances=0,
            max_instances=1,
        )
        self.outputs = {
            "ModelName": CfnOutput(self, "ModelName", value=self.model_name),
            "Data": CfnOutput(self, "Data", value=self.data_uri),
            **review_outputs(self, facts),
        }

    @property
    def grant_principal(self) -> iam.IPrincipal:
        return self.role.grant_principal

    def grant_run(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow `decisions batch` on this Model. Access to the files that it is given is yours."""
        stack = Stack.of(self)
        models = stack.format_arn(service="sagemaker", resource="model", resource_name="*")
        jobs = stack.format_arn(
            service="sagemaker", resource="transform-job", resource_name=_JOB_NAMES
        )
        statements = [
            # By tag: the Model's name changes with every update, and so cannot be exported.
            iam.PolicyStatement(
                actions=["sagemaker:DescribeModel", "sagemaker:ListTags"],
                resources=[models],
                conditions={"StringEquals": {f"aws:ResourceTag/{_DATA_TAG}": self.data_uri}},
            ),
            iam.PolicyStatement(
                actions=[
                    "sagemaker:AddTags",
                    "sagemaker:CreateTransformJob",
                    "sagemaker:DescribeTransformJob",
                    "sagemaker:StopTransformJob",
                ],
                resources=[jobs],
            ),
            iam.PolicyStatement(
                actions=["logs:FilterLogEvents"], resources=[self.log_group.log_group_arn]
            ),
            *self._data_use(),
        ]
        if isinstance(grantee, Construct):
            acknowledge_wildcards(
                grantee,
                [models, jobs, self._data_arn, self.log_group.log_group_arn],
                "Jobs, their files and their log streams are named when they are started.",
            )
        return grant_all(grantee, *statements)

    def _data_use(self) -> list[iam.PolicyStatement]:
        key = self.data_bucket.encryption_key
        statements = [
            iam.PolicyStatement(
                actions=["s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject"],
                resources=[self._data_arn],
            ),
            iam.PolicyStatement(actions=["s3:ListBucket"], resources=[self.data_bucket.bucket_arn]),
            *key_use(key, "kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:GenerateDataKey"),
        ]
        # For the disk of the job's instance.
        for statement in key_use(key, "kms:CreateGrant"):
            statement.add_condition("Bool", {"kms:GrantIsForAWSResource": "true"})
            statements.append(statement)
        return statements

    def _model(self, container: Container, execution: ExecutionRole) -> sagemaker.CfnModel:
        container.artifact.grant_read(execution.policy)
        container.image.grant_pull(execution.policy)
        execution.policy.add_statements(*self._data_use())
        acknowledge_wildcards(execution.policy, [self._data_arn], "Each job has a folder here.")
        tags = {_INSTANCE_TYPE_TAG: self.hardware.instance_type, _DATA_TAG: self.data_uri}
        if key := self.data_bucket.encryption_key:
            tags[_KEY_TAG] = key.key_arn
        model = sagemaker.CfnModel(
            self,
            "Model",
            execution_role_arn=self.role.role_arn,
            enable_network_isolation=True,
            primary_container=sagemaker.CfnModel.ContainerDefinitionProperty(
                image=container.image.image_uri,
                environment=dict(container.environment),
                model_data_url=container.artifact.s3_uri,
            ),
            tags=[CfnTag(key=name, value=value) for name, value in tags.items()],
        )
        execution.precede(model)
        return model

    def _place(self, network: Network, execution: ExecutionRole) -> None:
        placement = Placement(self, "Network", network=network, execution_policy=execution.policy)
        self.cfn_model.vpc_config = sagemaker.CfnModel.VpcConfigProperty(
            subnets=placement.subnet_ids, security_group_ids=placement.security_group_ids
        )


def _batch_hardware(problems: Problems, instance_type: str | Hardware) -> Hardware | None:
    if isinstance(instance_type, list | tuple):
        problems.add(f"instance_type ({instance_type!r}) is a pool, which a job lacks; name one")
        return None
    hardware = find_hardware(instance_type, problems)
    if hardware and hardware.architecture is Architecture.ARM64:
        problems.add(
            f"instance_type ({hardware.instance_type!r}) is a Graviton type, which Batch "
            "Transform does not offer; use ml.c6i or ml.c7i"
        )
    elif hardware and hardware.instance_type.startswith("ml.r5."):
        problems.add(
            f"instance_type ({hardware.instance_type!r}) is not offered by Batch Transform; "
            "use ml.r6i or ml.r7i"
        )
    return hardware


def _check_model(problems: Problems, workload: RuntimeWorkload) -> None:
    if workload.weights and workload.weights.is_strands:
        problems.add(
            "model is a Strands Decider checkpoint, whose container does not read JSON Lines; "
            "use a GGUF, or an endpoint"
        )
    elif isinstance(workload.model, ModelArtifact) and not workload.model.is_archive:
        problems.add(
            f"model ({workload.model.node.path}) is staged uncompressed, and Batch Transform takes "
            "only an archive; make it with archive=True"
        )
