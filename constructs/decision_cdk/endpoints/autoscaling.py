"""Applies a scaling plan with custom resources, which pause scaling for an update.

`_deploy/handlers/endpoints/scaling.py` explains the resources and their order.
"""

from collections.abc import Mapping
from functools import partial

from aws_cdk import CfnResource, CustomResource, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from decision_cdk._deploy.lazy import HandlerTags
from decision_cdk._deploy.providers import EndpointProvider
from decision_cdk._deploy.sharing import fingerprint, once_per_stack, root_stack
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk.endpoints.scaling_plan import PARAMETERS, ScalingPlan, add_lock
from decision_cdk.interface.endpoint import VARIANT_NAME
from decision_cdk.interface.metrics import EndpointMode

_SERVICE = "sagemaker.application-autoscaling.amazonaws.com"


class EndpointAutoscaling(Construct):
    """A fixed fleet has one too, because one deploy may both end scaling and change the type.

    That deploy still has the old template's permissions, so a stack of fixed fleets needs none.
    """

    def __init__(
        self,
        plan: ScalingPlan,
        *,
        scaled: CfnResource,
        config: CfnResource,
        update: Mapping[str, str],
        retainable_sizes: tuple[int, int | None] | None = None,
        candidate: "EndpointAutoscaling | None" = None,
    ) -> None:
        """
        :param plan: The variant, with its bounds, policies and schedules.
        :param scaled: Its Endpoint resource, or its inference component.
        :param config: Its EndpointConfig.
        :param update: Values that change with each new fleet, so that `pause` runs for each.
        :param retainable_sizes: The fleet sizes that an update may keep. Default: any.
        :param candidate: A second variant's scaling, which must end before it goes. Default: none.
        """
        super().__init__(plan.variant, "Scaling")
        endpoint, scaling, name = plan.variant, plan.scaling, plan.variant.physical_name
        self.resource_id = plan.resource_id
        provider = EndpointProvider.shared(self)
        is_production = endpoint.variant_name == VARIANT_NAME
        parameter_name = f"{PARAMETERS}/{name}/{'' if is_production else 'candidate-'}scaling"
        self._parameter_name = parameter_name
        rights = []
        if scaling.is_automatic:
            create = partial(_shared_policy, provider)
            rights.append(once_per_stack(self, "DecisionScalingPolicy", create))
        _grant_read_settings(provider)
        fleet = {
            "ResourceId": plan.resource_id,
            "EndpointName": name,
            "InstanceTypes": plan.instance_types,
        }
        settings = fleet | _settings(plan)
        if not (is_production or scaling.is_automatic):
            settings["Instances"] = scaling.min_instances
        target_type = "AWS::ApplicationAutoScaling::ScalableTarget"
        tags = {"Tags": HandlerTags(self, "Tags", resource_type=target_type).value}
        self.resource: CustomResource = provider.add_resource(
            self,
            "Default",
            resource_type="Custom::EndpointScaling",
            properties=settings | tags,
            # SageMaker resizes one variant at a time.
            after=[*rights, scaled, *([candidate.resource] if candidate else [])],
        )
        before_update: dict[str, object] = {**fleet, **update}
        before_update["RootStackId"] = root_stack(self).stack_id
        if not scaling.is_automatic:
            before_update["Fixed"] = "true"
        if candidate:
            before_update["Candidate"] = candidate.resource_id
        if retainable_sizes:
            before_update["FewestToKeep"], before_update["MostToKeep"] = retainable_sizes
            before_update["SettingsParameter"] = parameter_name
        self.pause = provider.add_resource(
            self,
            "Pause",
            resource_type="Custom::ScalingPause",
            properties=before_update,
            # The config waits for the builds, so scaling goes on while they run.
            after=[*rights, config],
        )
        """Runs before each update of the fleet."""
        scaled.node.add_dependency(self.pause)
        if scaling.is_active and is_production:
            self.pause.node.add_dependency(add_lock(self, endpoint, ""))
        self.not_retained = self.pause.get_att_string("NotRetained") if retainable_sizes else None
        """The variant's property that the next update must not keep, as `pause` decides it."""
        if endpoint.mode is EndpointMode.COMPONENT:
            return  # Its instance type never changes in place.

        if self.not_retained:
            settings |= {"Config": before_update["Config"], "NotRetained": self.not_retained}
        if candidate:
            settings |= {"CandidateParameter": candidate._parameter_name}
        saved = ssm.CfnParameter(
            self,
            "Settings",
            name=parameter_name,
            type="String",
            description="The autoscaling that a failed change of instance type goes back to.",
            value=Stack.of(self).to_json_string(settings),
        )
        saved.node.add_dependency(self.resource)
        suffix = "WithCandidate" if candidate else ""
        recovery = provider.add_resource(
            self,
            f"Recovery{fingerprint(self, plan.instance_types)}{suffix}",
            resource_type="Custom::ScalingRecovery",
            properties={"ResourceId": self.resource_id, "SettingsParameter": parameter_name} | tags,
            after=rights,
        )
        self.pause.node.add_dependency(recovery)


def _grant_read_settings(provider: EndpointProvider) -> None:
    stack = Stack.of(provider)
    parameters = stack.format_arn(service="ssm", resource=f"parameter{PARAMETERS}/*")
    provider.role.add_to_policy(
        iam.PolicyStatement(actions=["ssm:GetParameter"], resources=[parameters])
    )
    acknowledge_wildcards(provider.role, [parameters], "Each endpoint saves its settings there.")


def _shared_policy(provider: EndpointProvider, stack: Stack, construct_id: str) -> iam.Policy:
    """One for all endpoints, as IAM limits the size of a role's policies."""
    targets = stack.format_arn(service="application-autoscaling", resource="scalable-target/*")
    linked_role = stack.format_arn(
        service="iam", region="", resource=f"role/aws-service-role/{_SERVICE}/*"
    )
    endpoints, components = (
        stack.format_arn(service="sagemaker", resource=f"{kind}/*")
        for kind in ("endpoint", "inference-component")
    )
    wake_alarms = stack.format_arn(service="cloudwatch", resource="alarm:*-wake")
    statements = [
        iam.PolicyStatement(
            actions=[
                "application-autoscaling:DeleteScalingPolicy",
                "application-autoscaling:DeleteScheduledAction",
                "application-autoscaling:DeregisterScalableTarget",
                "application-autoscaling:PutScalingPolicy",
                "application-autoscaling:PutScheduledAction",
                "application-autoscaling:RegisterScalableTarget",
                "application-autoscaling:TagResource",
                "application-autoscaling:UntagResource",
            ],
            resources=[targets],
            conditions={
                "StringEqualsIfExists": {"application-autoscaling:service-namespace": "sagemaker"}
            },
        ),
        iam.PolicyStatement(
            actions=[
                "application-autoscaling:DescribeScalableTargets",
                "application-autoscaling:DescribeScheduledActions",
                "cloudwatch:DescribeAlarms",
                "sagemaker:DescribeEndpointConfig",
            ],
            # The first two have no resource, and AWS's own policies name none for the others.
            resources=["*"],
        ),
        iam.PolicyStatement(
            actions=["sagemaker:DescribeEndpoint", "sagemaker:UpdateEndpointWeightsAndCapacities"],
            resources=[endpoints],
        ),
        iam.PolicyStatement(
            actions=[
                "sagemaker:DescribeInferenceComponent",
                "sagemaker:UpdateInferenceComponentRuntimeConfig",
            ],
            resources=[components],
        ),
        # Registering a target first tries these as the caller, with made-up names or none, and
        # fails if one is denied. The condition is that of AWS's AmazonSageMakerCanvasFullAccess.
        iam.PolicyStatement(
            actions=[
                "cloudwatch:DeleteAlarms",
                "cloudwatch:PutMetricAlarm",
                "sagemaker:DescribeEndpoint",
                "sagemaker:DescribeInferenceComponent",
                "sagemaker:UpdateEndpointWeightsAndCapacities",
                "sagemaker:UpdateInferenceComponentRuntimeConfig",
            ],
            resources=["*"],
            conditions={
                "StringEquals": {"aws:CalledViaLast": "application-autoscaling.amazonaws.com"}
            },
        ),
        iam.PolicyStatement(
            actions=["iam:CreateServiceLinkedRole"],
            resources=[linked_role],
            conditions={"StringEquals": {"iam:AWSServiceName": _SERVICE}},
        ),
        iam.PolicyStatement(
            actions=[
                "cloudwatch:DeleteAlarms",
                "cloudwatch:PutMetricAlarm",
                "cloudwatch:TagResource",
                "cloudwatch:UntagResource",
            ],
            resources=[wake_alarms],
        ),
        iam.PolicyStatement(
            actions=["lambda:InvokeFunction"], resources=[provider.function.function_arn]
        ),
    ]
    policy = provider.add_policy(stack, construct_id, statements)
    acknowledge_wildcards(
        policy,
        ["*", targets, linked_role, endpoints, components, wake_alarms],
        "AWS chooses the ids of scalable targets, and Application Auto Scaling tests its caller's "
        "rights to alarms and to resizing with requests that name no real resource.",
    )
    return policy


def _settings(plan: ScalingPlan) -> dict[str, object]:
    """The plan, as the handler's `ScalableTarget` reads it."""
    if not plan.scaling.is_active:
        return {}
    settings: dict[str, object] = {
        "MinCapacity": plan.scaling.min_instances,
        "MaxCapacity": plan.scaling.max_instances,
        "Metric": plan.metric,
        "TargetValue": plan.target_value,
        "ScaleOutCooldown": plan.scaling.scale_out_cooldown.to_seconds(),
        "ScaleInCooldown": plan.scaling.scale_in_cooldown.to_seconds(),
    }
    if plan.wake_metric:
        settings["WakeMetric"] = plan.wake_metric
    if plan.schedules:
        keys = ("Schedule", "Timezone", "MinCapacity", "MaxCapacity")
        settings["Schedules"] = [dict(zip(keys, each, strict=True)) for each in plan.schedules]
    return settings
