"""A SageMaker Model for scoring files with Batch Transform. It costs nothing between jobs."""

from dataclasses import dataclass, field

from aws_cdk import CfnOutput, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._props import takes_props
from decision_cdk._validation import Problems
from decision_cdk.artifacts import Architecture, ArtifactBucket, RuntimeImage
from decision_cdk.artifacts.bucket import PrivateBucket, with_key_of
from decision_cdk.outputs import add_outputs, instance_facts
from decision_cdk.workloads.container import Host, check_environment
from decision_cdk.workloads.hardware import Hardware
from decision_cdk.workloads.jobs import JobProps, JobResources, job_hardware
from decision_cdk.workloads.network import Placement
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.runtime_workload import RuntimeWorkload
from decision_cdk.workloads.workload import ModelProps

# `decisions batch` reads these tags from the Model.
_INSTANCE_TYPE_TAG = "decisions:instance-type"
_DATA_TAG = "decisions:data"
_KEY_TAG = "decisions:kms-key"


@dataclass(frozen=True, kw_only=True)
class DecisionBatchProps(JobProps, RuntimeSettings, ModelProps):
    instance_type: str | Hardware | None = None
    """The jobs' instance type. Default: the model's, or else ml.c6i.8xlarge."""
    image: RuntimeImage | str | None = None
    """An existing runtime image, or its private ECR URI. Default: the deploy builds one."""
    # These are not keywords here: the weights are always an archive, and jobs share a log group.
    archive: bool = field(default=False, init=False)
    log_retention: None = field(default=None, init=False)


class DecisionBatch(JobResources):
    """What `decisions batch --model` runs. `DecisionBatchProps` describes its keywords.

    With the same props as a `DecisionEndpoint`, it has the same image and gives the same answers.
    """

    @takes_props(DecisionBatchProps)
    def __init__(self, scope: Construct, construct_id: str, props: DecisionBatchProps) -> None:
        super().__init__(scope, construct_id)
        manager = BuildManager.of(self, props.builds)
        workload = RuntimeWorkload(props=props, settings=props, archive_for="Batch Transform")
        problems = Problems()
        hardware = job_hardware(props.instance_type, workload.default_instance_type, problems)
        self._check_job_props(problems, props)
        _check_batch_transform(problems, workload, hardware)
        workload.check(problems, hardware)
        problems.raise_if_any(self.node.path)
        assert hardware is not None

        name = self._unique_name()
        container = workload.bind(self, Host(hardware, name))
        check_environment(problems, container.environment)
        problems.raise_if_any(self.node.path)

        manager.apply_tags_and_boundary(self)
        self.hardware = hardware
        self.image, self.model_artifact = container.artifacts.image, container.artifacts.artifact
        bucket = props.data_bucket or (
            PrivateBucket(self, "Jobs") if props.release else ArtifactBucket.shared(self)
        )
        self._use_folder(bucket, f"decision-endpoints/batch/{name}/")
        execution = self._add_role(props.role, "/aws/sagemaker/TransformJobs")
        placement = Placement(self, props.network, execution.policy) if props.network else None
        self.cfn_model = container.add_model(self, execution, placement)
        self._grant_data(execution.policy)
        tags = self.cfn_model.tags
        tags.set_tag(_INSTANCE_TYPE_TAG, hardware.instance_type)
        tags.set_tag(_DATA_TAG, self.data_uri)
        with_key_of(self.data_bucket, lambda key: tags.set_tag(_KEY_TAG, key.key_arn))
        self.model_name = self.cfn_model.attr_model_name
        facts = instance_facts([hardware.instance_type], 0, 1)
        self.outputs = {
            "ModelName": CfnOutput(self, "ModelName", value=self.model_name),
            "Data": CfnOutput(self, "Data", value=self.data_uri),
            **add_outputs(self, container.artifacts, hardware, facts, workload.review()),
        }

    def grant_run(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow `decisions batch` on this Model. Grant access to its input files separately."""
        models = Stack.of(self).format_arn(service="sagemaker", resource="model/*")
        jobs = self._jobs_arn("transform-job")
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
        ]
        return self._grant_run(grantee, statements, [models, jobs])


def _check_batch_transform(
    problems: Problems, workload: RuntimeWorkload, hardware: Hardware | None
) -> None:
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
    if workload.models and not (kind := workload.models[0].kind).reads_lines:
        problems.add(
            f"model is {kind.title}, whose container does not read JSON Lines; "
            "use a GGUF, or an endpoint"
        )
