"""Describes a variant's autoscaling: its target, its policies and its schedules.

`EndpointAutoscaling` applies a plan with custom resources, and `PlainScaling` with AWS's own.
"""

from typing import NamedTuple

from aws_cdk import aws_ssm as ssm
from constructs import Construct

from decision_cdk.endpoints.variant import Variant
from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.metrics import EndpointMode
from decision_core.provisioning.release import LOCK_NAME

PARAMETERS = "/decision-endpoints"
CPU_METRIC = "CPUUtilization"
_LOAD_METRICS = {
    EndpointMode.REAL_TIME: "SageMakerVariantConcurrentRequestsPerModelHighResolution",
    EndpointMode.COMPONENT: "SageMakerInferenceComponentConcurrentRequestsPerCopyHighResolution",
    EndpointMode.ASYNCHRONOUS: "ApproximateBacklogSizePerInstance",
}
_WAKE_METRICS = {
    EndpointMode.COMPONENT: "NoCapacityInvocationFailures",
    EndpointMode.ASYNCHRONOUS: "HasBacklogWithoutCapacity",
}
_CPU_PERCENT_PER_CORE = 60


class ScheduledAction(NamedTuple):
    expression: str
    time_zone: str
    min_capacity: int
    max_capacity: int


class ScalingPlan:
    def __init__(self, variant: Variant) -> None:
        self.variant = endpoint = variant.construct
        self.scaling = scaling = variant.hosting.effective_scaling
        self.instance_types = variant.hardware.instance_types
        self.resource_id = f"endpoint/{endpoint.physical_name}/variant/{endpoint.variant_name}"
        self.dimension = "sagemaker:variant:DesiredInstanceCount"
        if endpoint.mode is EndpointMode.COMPONENT:
            self.resource_id = f"inference-component/{endpoint.physical_name}"
            self.dimension = "sagemaker:inference-component:DesiredCopyCount"

        self.metric = _LOAD_METRICS[endpoint.mode]
        self.target_value = scaling.target_concurrency or variant.container.full_load
        # A trained model's requests take milliseconds, so few overlap until the instance is full,
        # and their number says nothing of their length. CPU use follows both.
        cores = variant.container.busy_cores
        if cores and endpoint.mode is EndpointMode.REAL_TIME and not scaling.target_concurrency:
            self.metric, self.target_value = CPU_METRIC, _CPU_PERCENT_PER_CORE * cores
        self.wake_metric = _WAKE_METRICS[endpoint.mode] if scaling.min_size == 0 else None
        """Starts the first instance, which target tracking cannot do."""
        self.schedules = [
            ScheduledAction(
                each.schedule.expression_string, each.time_zone, *scaling.bounds_of(each)
            )
            for each in scaling.schedules
        ]


def add_lock(scope: Construct, endpoint: Endpoint, holder: str) -> ssm.CfnParameter:
    """A parameter that exists while scaling is on, and blocks a change that would break scaling.

    Such a change names another `holder`. CloudFormation then makes a second parameter of the same
    name, and fails before it has touched the endpoint or its scaling.
    """
    return ssm.CfnParameter(
        scope,
        f"PauseScalingFirst{holder}",
        name=f"{PARAMETERS}/{endpoint.physical_name}/{LOCK_NAME}",
        type="String",
        description="Refuses a move to or from a release, or a release's new instance type, "
        "while autoscaling is on. Deploy Scaling(paused=True) alone, and then the change.",
        value="locked",
    )
