"""CloudFormation parameters for an exported endpoint's name, capacity and alarm topic."""

from typing import cast

from aws_cdk import CfnCondition, CfnParameter, CfnResource, Fn, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk.aws_sagemaker import CfnEndpointConfig
from constructs import Construct

from decision_cdk._validation import Problems
from decision_cdk.endpoints.plain_scaling import PlainScaling
from decision_cdk.endpoints.props import MAX_CONCURRENCY, Hosting
from decision_cdk.interface.metrics import EndpointMode
from decision_core.provisioning.release import LOCK_NAME

_ID = "DecisionParameters"
_VARIANT = "ProductionVariants.0"


def check_parameters(problems: Problems, scope: Construct, hosting: Hosting) -> None:
    if Stack.of(scope).node.try_find_child(_ID):
        problems.add("template_parameters is set on another endpoint of this stack; use two stacks")
    if hosting.given_name is not None:
        problems.add("endpoint_name has no effect beside template_parameters; remove it")
    if hosting.effective_alarms.topic is not None:
        problems.add("alarms.topic has no effect beside template_parameters; remove it")
    if hosting.effective_scaling.paused:
        problems.add("scaling.paused is the parameter PauseScaling here; remove it")


class TemplateParameters(Construct):
    """The props' values become the defaults. The names are public, as the docs list them."""

    def __init__(self, scope: Construct, hosting: Hosting) -> None:
        super().__init__(Stack.of(scope), _ID)
        self._hosting = hosting
        name = CfnParameter(
            self,
            "Name",
            description="The endpoint's name. A new one replaces the endpoint.",
            # Lower case, so that it reads the same in the ARNs of policies.
            allowed_pattern="[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?",
            constraint_description="must be 1 to 63 lower-case letters, digits and inner hyphens",
        )
        self.name = _exported(name).value_as_string

    def add_capacity(self, config: CfnEndpointConfig, scaling: PlainScaling | None) -> None:
        hosting = self._hosting
        if hosting.serverless:
            most = self._number(
                "MaxConcurrency",
                "The most requests at once.",
                hosting.serverless.max_concurrency,
                max(1, hosting.serverless.provisioned_concurrency),
                MAX_CONCURRENCY,
            )
            config.add_property_override(f"{_VARIANT}.ServerlessConfig.MaxConcurrency", most)
        elif scaling is None:
            size = self._instances(
                "Instances", "The fleet's size.", hosting.effective_scaling.min_instances
            )
            config.add_property_override(f"{_VARIANT}.InitialInstanceCount", size)
        else:
            self._add_bounds(config, scaling)

    def add_topic(self, alarms: Construct) -> None:
        # Required: an optional one needs a condition, which may not refer to the topic that an
        # including app makes.
        topic = CfnParameter(
            self,
            "AlarmTopicArn",
            description="An SNS topic that hears when an alarm fires or clears.",
            allowed_pattern=r"arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]+",
            constraint_description="must be the ARN of an SNS topic",
        )
        arn = _exported(topic).value_as_string
        for alarm in alarms.node.find_all():
            if isinstance(alarm, cloudwatch.CfnAlarm):
                alarm.alarm_actions = alarm.ok_actions = [arn]

    def _add_bounds(self, config: CfnEndpointConfig, scaling: PlainScaling) -> None:
        settings, target = self._hosting.effective_scaling, scaling.cfn_target
        # A minimum of zero sets the mode and adds the wake alarm, so it cannot be a parameter.
        if settings.min_size:
            fewest = self._instances("MinInstances", "The smallest fleet.", settings.min_instances)
            target.min_capacity = fewest
            config.add_property_override(f"{_VARIANT}.InitialInstanceCount", fewest)
        target.max_capacity = self._instances(
            "MaxInstances", "The largest fleet. At least the smallest.", settings.max_instances
        )
        paused = CfnParameter(
            self,
            "PauseScaling",
            description="Turns autoscaling off. For another instance type, change Name instead."
            if self._hosting.mode is EndpointMode.COMPONENT
            else "Set it for one update, before a template with another instance type.",
            default="false",
            allowed_values=["false", "true"],
        )
        is_on = Fn.condition_equals(_exported(paused).value_as_string, "false")
        scales = CfnCondition(self, "Scales", expression=is_on)
        for resource in scaling.node.find_all():
            if isinstance(resource, CfnResource) and resource is not scaling.lock:
                resource.cfn_options.condition = scales
        # Nothing may depend on a resource that is not made, and the endpoint waits for the lock.
        name = cast(str, scaling.lock.name)
        unlocked = name.replace(LOCK_NAME, scaling.lock.node.id)
        scaling.lock.name = Fn.condition_if(scales.logical_id, name, unlocked).to_string()

    def _instances(self, name: str, description: str, default: int) -> float:
        fewest, most = self._hosting.effective_deployment.fleet_sizes
        if self._hosting.mode is EndpointMode.COMPONENT:
            most = self._hosting.effective_scaling.max_size  # the config has room for twice this
        return self._number(name, description, default, min(fewest, default), most)

    def _number(self, name: str, text: str, default: int, low: int, high: int | None) -> float:
        parameter = CfnParameter(
            self,
            name,
            type="Number",
            description=text,
            default=default,
            min_value=low,
            max_value=high,
        )
        return _exported(parameter).value_as_number


def _exported(parameter: CfnParameter) -> CfnParameter:
    """Whoever deploys the template types this name, so it has no path and no hash."""
    parameter.override_logical_id(parameter.node.id)
    return parameter
