"""Applies a scaling plan with Application Auto Scaling's own resources, for a release."""

from collections.abc import Sequence
from typing import cast

from aws_cdk import CfnResource, Duration
from aws_cdk import aws_applicationautoscaling as scaling_api
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk.aws_applicationautoscaling import CfnScalableTarget, CfnScalingPolicy
from constructs import Construct

from decision_cdk._deploy.sharing import fingerprint
from decision_cdk.endpoints.scaling_plan import CPU_METRIC, ScalingPlan, add_lock
from decision_cdk.interface.metrics import EndpointMode


class PlainScaling(Construct):
    def __init__(self, plan: ScalingPlan, scaled: CfnResource) -> None:
        """`scaled` is the Endpoint resource, or its inference component."""
        super().__init__(plan.variant, "Scaling")
        self._plan = plan
        schedules = [
            CfnScalableTarget.ScheduledActionProperty(
                scheduled_action_name=f"DecisionEndpoints-{number}",
                schedule=each.expression,
                timezone=each.time_zone,
                scalable_target_action=CfnScalableTarget.ScalableTargetActionProperty(
                    min_capacity=each.min_capacity, max_capacity=each.max_capacity
                ),
            )
            for number, each in enumerate(plan.schedules, 1)
        ]
        # Not the L2, which makes a role that the service never uses.
        self.cfn_target = CfnScalableTarget(
            self,
            "Target",
            service_namespace="sagemaker",
            resource_id=plan.resource_id,
            scalable_dimension=plan.dimension,
            min_capacity=plan.scaling.min_instances,
            max_capacity=plan.scaling.max_instances,
            scheduled_actions=schedules or None,
        )
        self.cfn_target.node.add_dependency(scaled)
        self.target = scaling_api.ScalableTarget.from_scalable_target_attributes(
            self,
            "Imported",
            scalable_target_id=self.cfn_target.ref,
            scalable_dimension=self.cfn_target.scalable_dimension,
            service_namespace=self.cfn_target.service_namespace,
        )
        """Takes policies of your own, such as a `StepScalingPolicy`."""
        self._track_load()
        if plan.wake_metric:
            self._wake_from_zero(plan.wake_metric)

    def lock_types(self, endpoint: CfnResource, *instance_types: Sequence[str]) -> None:
        """Block a deploy that changes the instance types of any variant that scales."""
        self.lock = add_lock(self, self._plan.variant, fingerprint(self, *instance_types))
        endpoint.node.add_dependency(self.lock)

    def _track_load(self) -> None:
        plan = self._plan
        predefined = custom = None
        if plan.metric == CPU_METRIC:
            custom = _specification(plan.variant.metric_cpu_utilization())
        elif plan.variant.mode is EndpointMode.ASYNCHRONOUS:
            custom = _specification(plan.variant.metric(plan.metric))
        else:
            predefined = CfnScalingPolicy.PredefinedMetricSpecificationProperty(
                predefined_metric_type=plan.metric
            )
        CfnScalingPolicy(
            self,
            "Load",
            policy_name="Load",
            policy_type="TargetTrackingScaling",
            scaling_target_id=self.cfn_target.ref,
            target_tracking_scaling_policy_configuration=(
                CfnScalingPolicy.TargetTrackingScalingPolicyConfigurationProperty(
                    target_value=plan.target_value,
                    predefined_metric_specification=predefined,
                    customized_metric_specification=custom,
                    scale_out_cooldown=plan.scaling.scale_out_cooldown.to_seconds(),
                    scale_in_cooldown=plan.scaling.scale_in_cooldown.to_seconds(),
                )
            ),
        )

    def _wake_from_zero(self, metric: str) -> None:
        endpoint = self._plan.variant
        policy = CfnScalingPolicy(
            self,
            "Wake",
            policy_name="Wake",
            policy_type="StepScaling",
            scaling_target_id=self.cfn_target.ref,
            step_scaling_policy_configuration=CfnScalingPolicy.StepScalingPolicyConfigurationProperty(
                adjustment_type="ChangeInCapacity",
                metric_aggregation_type="Maximum",
                cooldown=self._plan.scaling.scale_out_cooldown.to_seconds(),
                step_adjustments=[
                    CfnScalingPolicy.StepAdjustmentProperty(
                        metric_interval_lower_bound=0, scaling_adjustment=1
                    )
                ],
            ),
        )
        alarm = cloudwatch.Alarm(
            self,
            "WakeAlarm",
            alarm_description=f"Starts an instance of {endpoint.physical_name} when a request "
            "finds none. It needs no action.",
            metric=endpoint.metric(metric, statistic="Maximum", period=Duration.minutes(1)),
            threshold=1,
            evaluation_periods=1,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        cast(cloudwatch.CfnAlarm, alarm.node.default_child).alarm_actions = [policy.ref]


def _specification(
    metric: cloudwatch.Metric,
) -> CfnScalingPolicy.CustomizedMetricSpecificationProperty:
    return CfnScalingPolicy.CustomizedMetricSpecificationProperty(
        namespace=metric.namespace,
        metric_name=metric.metric_name,
        statistic="Average",
        dimensions=[
            CfnScalingPolicy.MetricDimensionProperty(name=name, value=value)
            for name, value in (metric.dimensions or {}).items()
        ],
    )
