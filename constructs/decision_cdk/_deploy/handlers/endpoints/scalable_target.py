"""One scalable target, with its policies, its schedules and the alarm that wakes it from zero."""

from contextlib import suppress
from typing import Any

import boto3

from ..stack import dropped_tags, sibling_arn
from .fleet import Fleet

_SCHEDULE_PREFIX = "DecisionEndpoints-"


class ScalableTarget:
    """`settings` are a custom resource's properties, in which numbers arrive as text."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._name = settings["EndpointName"]
        self._client: Any = boto3.client("application-autoscaling")
        self._fleet = Fleet(settings)
        is_component = self._fleet.is_component
        self._metric_dimension = {
            "Name": "InferenceComponentName" if is_component else "EndpointName",
            "Value": self._name,
        }
        self._key = {
            "ServiceNamespace": "sagemaker",
            "ResourceId": settings["ResourceId"],
            "ScalableDimension": "sagemaker:inference-component:DesiredCopyCount"
            if is_component
            else "sagemaker:variant:DesiredInstanceCount",
        }

    def find_arn(self) -> str | None:
        """None unless it is registered."""
        found = self._client.describe_scalable_targets(
            ServiceNamespace="sagemaker", ResourceIds=[self._key["ResourceId"]]
        )
        return next((target["ScalableTargetARN"] for target in found["ScalableTargets"]), None)

    def register(self, old: dict[str, Any]) -> None:
        """Safe to repeat. It removes what earlier settings had and these lack."""
        self._fleet.wait_until_stable()
        # With no RoleARN the service uses its service-linked role.
        target = self._client.register_scalable_target(**self._key, **_bounds(self._settings))
        self._track_load()
        self._set_schedules()
        if "WakeMetric" in self._settings:
            self._wake_from_zero()
        else:
            self._delete_wake_alarm()
            with suppress(self._client.exceptions.ObjectNotFoundException):
                self._client.delete_scaling_policy(**self._key, PolicyName="Wake")
        self.retag(target["ScalableTargetARN"], old)

    def deregister(self) -> None:
        """The service deletes the policies and schedules with it."""
        with suppress(self._client.exceptions.ObjectNotFoundException):
            self._client.deregister_scalable_target(**self._key)
        self._delete_wake_alarm()
        # The update or deletion that follows is refused while a last scaling step is under way.
        self._fleet.wait_until_stable()

    def retag(self, arn: str, old: dict[str, Any]) -> None:
        """`arn` is the target's, and `old` the settings that were last applied."""
        tags, dropped = self._settings.get("Tags"), dropped_tags(self._settings, old)
        if dropped:
            self._client.untag_resource(ResourceARN=arn, TagKeys=dropped)
        if tags:
            self._client.tag_resource(ResourceARN=arn, Tags=tags)
        if "WakeMetric" not in self._settings:
            return
        cloudwatch = boto3.client("cloudwatch")
        alarm = sibling_arn(arn, "cloudwatch", f"alarm:{self._name}-wake")
        if dropped:
            cloudwatch.untag_resource(ResourceARN=alarm, TagKeys=dropped)
        if tags:
            pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
            cloudwatch.tag_resource(ResourceARN=alarm, Tags=pairs)

    def _track_load(self) -> None:
        settings = self._settings
        metric: dict[str, Any]
        if settings["Metric"].startswith("SageMaker"):
            metric = {"PredefinedMetricSpecification": {"PredefinedMetricType": settings["Metric"]}}
        else:
            custom = self._metric(settings["Metric"], "Average")
            metric = {"CustomizedMetricSpecification": custom}
        self._client.put_scaling_policy(
            **self._key,
            PolicyName="Load",
            PolicyType="TargetTrackingScaling",
            TargetTrackingScalingPolicyConfiguration={
                **metric,
                "TargetValue": float(settings["TargetValue"]),
                "ScaleOutCooldown": int(settings["ScaleOutCooldown"]),
                "ScaleInCooldown": int(settings["ScaleInCooldown"]),
            },
        )

    def _set_schedules(self) -> None:
        wanted = {
            f"{_SCHEDULE_PREFIX}{number}": schedule
            for number, schedule in enumerate(self._settings.get("Schedules", []), 1)
        }
        pages = self._client.get_paginator("describe_scheduled_actions").paginate(**self._key)
        for name in list(pages.search("ScheduledActions[].ScheduledActionName")):
            if name.startswith(_SCHEDULE_PREFIX) and name not in wanted:
                self._client.delete_scheduled_action(**self._key, ScheduledActionName=name)
        for name, schedule in wanted.items():
            self._client.put_scheduled_action(
                **self._key,
                ScheduledActionName=name,
                Schedule=schedule["Schedule"],
                Timezone=schedule["Timezone"],
                ScalableTargetAction=_bounds(schedule),
            )

    def _wake_from_zero(self) -> None:
        # Target tracking cannot leave zero. The alarm is made here and not by CloudFormation,
        # because the policy gets a new ARN each time that the target is registered anew.
        policy = self._client.put_scaling_policy(
            **self._key,
            PolicyName="Wake",
            PolicyType="StepScaling",
            StepScalingPolicyConfiguration={
                "AdjustmentType": "ChangeInCapacity",
                "MetricAggregationType": "Maximum",
                "Cooldown": int(self._settings["ScaleOutCooldown"]),
                "StepAdjustments": [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}],
            },
        )
        boto3.client("cloudwatch").put_metric_alarm(
            AlarmName=f"{self._name}-wake",
            AlarmDescription=f"Starts an instance of {self._name} when a request finds none. "
            "It needs no action.",
            AlarmActions=[policy["PolicyARN"]],
            Period=60,
            EvaluationPeriods=1,
            Threshold=1,
            ComparisonOperator="GreaterThanOrEqualToThreshold",
            TreatMissingData="notBreaching",
            **self._metric(self._settings["WakeMetric"], "Maximum"),
        )

    def _delete_wake_alarm(self) -> None:
        cloudwatch = boto3.client("cloudwatch")
        with suppress(cloudwatch.exceptions.ResourceNotFound):
            cloudwatch.delete_alarms(AlarmNames=[f"{self._name}-wake"])

    def _metric(self, name: str, statistic: str) -> dict[str, Any]:
        namespace, dimensions = "AWS/SageMaker", [self._metric_dimension]
        if name == "CPUUtilization":
            namespace = "/aws/sagemaker/Endpoints"
            variant = self._key["ResourceId"].rpartition("/")[2]
            dimensions.append({"Name": "VariantName", "Value": variant})
        return {
            "Namespace": namespace,
            "MetricName": name,
            "Dimensions": dimensions,
            "Statistic": statistic,
        }


def _bounds(settings: dict[str, Any]) -> dict[str, int]:
    return {key: int(settings[key]) for key in ("MinCapacity", "MaxCapacity")}
