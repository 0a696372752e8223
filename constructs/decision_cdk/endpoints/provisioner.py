"""The two ways to give an endpoint its log group, its buckets and its autoscaling.

A stack that builds has Lambda functions anyway, so it uses custom resources, which allow more
kinds of update. A stack that hosts a release has no function, and uses only AWS's resource types.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

from aws_cdk import CustomResource, Fn, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk.aws_sagemaker import CfnEndpoint, CfnEndpointConfig, CfnInferenceComponent, CfnModel
from constructs import Construct

from decision_cdk._deploy.keys import log_key_statements
from decision_cdk._deploy.lazy import HandlerTags
from decision_cdk._deploy.providers import EndpointProvider
from decision_cdk._deploy.sharing import fingerprint, root_stack
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk.artifacts.bucket import ArtifactBucket, PrivateBucket
from decision_cdk.endpoints.autoscaling import EndpointAutoscaling
from decision_cdk.endpoints.copy_resources import CopyResources
from decision_cdk.endpoints.hosted_resources import do_not_retain
from decision_cdk.endpoints.plain_scaling import PlainScaling
from decision_cdk.endpoints.props import Hosting
from decision_cdk.endpoints.scaling_plan import ScalingPlan
from decision_cdk.interface.endpoint import Endpoint


class Resources(NamedTuple):
    """The SageMaker resources that scaling refers to."""

    model: CfnModel
    config: CfnEndpointConfig
    endpoint: CfnEndpoint
    component: CfnInferenceComponent | None
    copy: CopyResources | None


class Provisioner(ABC):
    bucket_kind: type[PrivateBucket]
    autoscaling: EndpointAutoscaling | None = None
    plain_scaling: PlainScaling | None = None

    def __init__(self, endpoint: Endpoint, hosting: Hosting) -> None:
        self._endpoint, self._hosting = endpoint, hosting

    @abstractmethod
    def add_log_group(self, scope: Construct, name: str, arn: str) -> Construct: ...

    @abstractmethod
    def add_scaling(self, plans: Sequence[ScalingPlan], resources: Resources) -> None:
        """`plans` holds production's plan, and then any candidate's."""

    @abstractmethod
    def component_name(self, component: CfnInferenceComponent) -> str:
        """The component's name as a reference, so that what uses it waits for the model."""

    def config_id_inputs(self) -> list[object]:
        """What it sets on the Endpoint alone. A change to that needs a new EndpointConfig."""
        return []


class WithFunctions(Provisioner):
    bucket_kind = ArtifactBucket

    def add_log_group(self, scope: Construct, name: str, arn: str) -> Construct:
        endpoint = self._endpoint
        EndpointProvider.shared(scope).check_policy_size(endpoint, endpoint.physical_name)
        return _add_managed_log_group(scope, name, arn, self._hosting)

    def add_scaling(self, plans: Sequence[ScalingPlan], resources: Resources) -> None:
        model, config, endpoint, component, copy = resources
        hosting, scaled = self._hosting, component or endpoint
        update = {"Model": model.attr_model_name, "Config": config.attr_endpoint_config_name}
        if copy:
            timeouts = [hosting.startup_seconds, hosting.download_seconds]
            update["Copy"] = fingerprint(self._endpoint, astuple(copy), timeouts)
        candidate = None
        # An update that retains production's size retains a fixed candidate's too, so the
        # candidate then needs a resource that resizes it.
        if len(plans) > 1 and plans[0].scaling.is_automatic:
            candidate = EndpointAutoscaling(plans[1], scaled=scaled, config=config, update=update)
        self.autoscaling = EndpointAutoscaling(
            plans[0],
            scaled=scaled,
            config=config,
            update=update,
            retainable_sizes=hosting.retainable_sizes,
            candidate=candidate,
        )
        endpoint.node.add_dependency(self.autoscaling.pause)
        if self.autoscaling.not_retained:
            do_not_retain(endpoint, self.autoscaling.not_retained)

    def component_name(self, component: CfnInferenceComponent) -> str:
        assert self.autoscaling is not None
        return Fn.select(1, Fn.split("/", self.autoscaling.resource.ref))


class WithoutFunctions(Provisioner):
    bucket_kind = PrivateBucket

    def add_log_group(self, scope: Construct, name: str, arn: str) -> Construct:
        return logs.LogGroup(
            scope,
            "Plain",
            log_group_name=name,
            retention=self._hosting.log_retention or logs.RetentionDays.ONE_MONTH,
            removal_policy=self._hosting.log_removal_policy or RemovalPolicy.DESTROY,
            encryption_key=self._hosting.encryption_key,
        )

    def add_scaling(self, plans: Sequence[ScalingPlan], resources: Resources) -> None:
        if plans[0].scaling.min_size == 0:
            # An update that retained zero instances would never start the new container.
            do_not_retain(resources.endpoint, "DesiredInstanceCount")
        if active := [plan for plan in plans if plan.scaling.is_active]:
            scaled = resources.component or resources.endpoint
            self.plain_scaling, *_ = [PlainScaling(plan, scaled) for plan in active]
            types = [plan.instance_types for plan in active]
            self.plain_scaling.lock_types(resources.endpoint, *types)

    def component_name(self, component: CfnInferenceComponent) -> str:
        return Fn.select(0, [self._endpoint.physical_name, component.ref])

    def config_id_inputs(self) -> list[object]:
        reaches_zero = self._hosting.effective_scaling.min_size == 0
        return ["plain", reaches_zero] if self._hosting.retainable_sizes else []


def _add_managed_log_group(
    scope: Construct, name: str, group_arn: str, hosting: Hosting
) -> CustomResource:
    """A custom resource that sets the logs' retention, and deletes them with the stack.

    SageMaker can recreate the group after the endpoint is gone, so an AWS::Logs::LogGroup would
    collide on the next deploy. It would also delete a failed deploy's logs in the rollback.
    """
    provider, stack, key = EndpointProvider.shared(scope), Stack.of(scope), hosting.encryption_key
    # A nested stack is deleted, not rolled back, when its parent rolls back.
    root_id = root_stack(scope).stack_id
    # Tagging needs a group's ARN without the `:*`. One pattern for all keeps the role small.
    groups = stack.format_arn(service="logs", resource="log-group:/aws/sagemaker/*")
    acknowledge_wildcards(provider.role, [groups], "It tags the log groups of all endpoints.")
    # These go in the role's default policy, where equal statements are merged.
    for statement in (
        iam.PolicyStatement(actions=["cloudformation:DescribeStacks"], resources=[root_id]),
        iam.PolicyStatement(
            actions=["cloudformation:ListStackResources"], resources=[stack.stack_id]
        ),
        iam.PolicyStatement(actions=["logs:TagResource", "logs:UntagResource"], resources=[groups]),
        *log_key_statements(scope, key),
    ):
        provider.role.add_to_policy(statement)
    on_the_group = iam.PolicyStatement(
        actions=[
            "logs:AssociateKmsKey",
            "logs:CreateLogGroup",
            "logs:DeleteLogGroup",
            "logs:DeleteRetentionPolicy",
            "logs:DisassociateKmsKey",
            "logs:PutRetentionPolicy",
        ],
        resources=[group_arn],
    )
    policy = provider.add_policy(scope, "Policy", [on_the_group])
    acknowledge_wildcards(policy, [group_arn], "The ARN of one log group ends in ':*'.")
    properties: dict[str, object] = {
        "LogGroupName": name,
        "RootStackId": root_id,
        "Tags": HandlerTags(scope, "Tags", resource_type="AWS::Logs::LogGroup").value,
    }
    if hosting.log_retention is not logs.RetentionDays.INFINITE:
        # jsii turns the member into its number of days.
        properties["RetentionInDays"] = hosting.log_retention or logs.RetentionDays.ONE_MONTH
    if key is not None:
        properties["KmsKeyId"] = key.key_arn
    return provider.add_resource(
        scope,
        "Default",
        resource_type="Custom::EndpointLogGroup",
        properties=properties,
        after=[policy],
        removal_policy=hosting.log_removal_policy or RemovalPolicy.DESTROY,
    )
