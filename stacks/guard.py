"""Stops a deploy that would remove or change something only because its setting is missing.

The CDK does not remember `-c`, so each stack records the settings that it was deployed with.
"""

import json
from pathlib import Path

from aws_cdk import CfnOutput, CfnResource, Duration, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from decision_cdk import EndpointMode
from decision_cdk._deploy.providers import Provider
from decision_cdk.artifacts.model import catalogue_name
from decision_cdk.endpoints.hosted import HostedEndpoint
from decision_cdk.endpoints.scaling_plan import PARAMETERS
from stacks.context import MODEL_OPTIONS, Context
from stacks.models import DEFAULT_MODEL

#: Each guarded setting's line in cdk.json, with those of its model options. None if it is off.
Settings = dict[str, dict[str, object] | None]

#: These are guarded with a release too. Each needs a resource, so `doctor` checks the rarer ones.
LATCHED = (
    *("endpoint_name", "serverless", "asynchronous", "min_instances"),  # these decide the name
    *("api", "api_keys", "calibration", "checks", "data_capture_bucket", "alarm_topic_arn"),
    *("encryption_key_arn", "questions", "min_accuracy"),
)
GUARDED = (
    *LATCHED,
    *("model", "release", "fallback", "fallback_calibration", "fallback_when_unsure"),
    *("api_cloudfront", "review_percent", "permissions_boundary", "readers", "instance_type"),
    *("evaluation", "keep_artifacts", "keep_logs", "base_image_uri"),
)


def add_guard(stack: Stack, context: Context, endpoint: HostedEndpoint | None = None) -> None:
    """Call it last, because it puts itself before every resource that the stack has."""
    settings = _settings(context)
    if endpoint and endpoint.mode is EndpointMode.COMPONENT and not context.is_set("instance_type"):
        # A new model may bring another type, and the type is part of a component's name.
        chosen = endpoint.hardware.instance_type
        settings[f"instance_type {chosen}"] = {"instance_type": chosen}
    scope = Construct(stack, "Guard")
    name = f"{PARAMETERS}/stack.{stack.stack_name}"  # no endpoint's name has a dot
    has_function = not context.is_set("release")
    guarded = [each for each in stack.node.find_all() if isinstance(each, CfnResource)]

    text = json.dumps(settings)
    record = ssm.CfnParameter(scope, "Record", name=f"{name}/settings", type="String", value=text)
    CfnOutput(stack, "Settings", value=text)
    for resource in guarded:
        resource.node.add_dependency(record)
    if has_function:
        expected = _expected(guarded, settings, endpoint.physical_name if endpoint else None)
        record.node.add_dependency(_check(scope, record, expected))
    else:
        record.node.add_dependency(*_latch_left_out(scope, name, settings))
    # In a building stack too, because its next deploy may host a release.
    if endpoint:
        _latch_set(scope, name, settings, after=guarded)


def _settings(context: Context) -> Settings:
    settings: Settings = {key: _lines(context, key) for key in GUARDED if context.is_stated(key)}
    # What these rule out is off on purpose.
    implied = {
        ("release",): context.is_set("model"),
        ("model", "fallback", "keep_artifacts", "base_image_uri"): context.is_set("release"),
        ("api_keys", "api_cloudfront"): "api" in settings and not settings["api"],
        ("fallback_calibration", "fallback_when_unsure"): not settings.get("fallback", True),
        ("instance_type",): "min_instances" in settings and not settings["min_instances"],
    }
    return {key: None for keys, holds in implied.items() if holds for key in keys} | settings


def _lines(context: Context, key: str) -> dict[str, object] | None:
    if not _differs_from_default(context, key):
        return None
    keys = [key, *(f"{key}_{each}" for each in MODEL_OPTIONS)]
    stated = filter(context.is_stated, keys)
    return {context.spelling(each): _portable(context.value(each)) for each in stated}


def _differs_from_default(context: Context, key: str) -> bool:
    """Whether leaving the setting out would lose anything."""
    if not context.is_set(key) or str(context.value(key)).lower() == "false":
        return False
    match key:
        case "model":
            return catalogue_name(str(context.text(key))) != DEFAULT_MODEL
        case "api_keys":
            return context.texts(key) != ["default"]
        case "min_instances" | "instance_type":  # they are part of an inference component's name
            return context.whole_number("min_instances") == 0 and not context.flag("asynchronous")
    return True


def _portable(value: object) -> object:
    """A template must not differ by the machine that it was made on."""
    if not (isinstance(value, str) and (path := Path(value)).is_absolute()):
        return value
    here = Path.cwd()
    return path.relative_to(here).as_posix() if path.is_relative_to(here) else f".../{path.name}"


def _check(scope: Construct, record: ssm.CfnParameter, expected: list[object]) -> Construct:
    stack = Stack.of(scope)
    # A function of its own, because a rollback may give the others code without this handler.
    provider = Provider(
        scope,
        "Handler",
        function_id="Function",
        role_id="Role",
        description="Stops a deploy that leaves out one of the stack's settings.",
        timeout=Duration.minutes(5),
    )
    arn = stack.format_arn(service="ssm", resource=f"parameter{record.name}")
    reading = ["cloudformation:DescribeStacks", "cloudformation:ListStackResources"]
    provider.role.add_to_policy(iam.PolicyStatement(actions=["ssm:GetParameter"], resources=[arn]))
    provider.role.add_to_policy(iam.PolicyStatement(actions=reading, resources=[stack.stack_id]))
    properties = {"Record": record.name, "Settings": record.value, "Resources": expected}
    return provider.add_resource(
        scope,
        "Check",
        resource_type="Custom::SettingsGuard",
        properties=properties | {"RootStackId": stack.stack_id},
        after=[],
    )


def _expected(resources: list[CfnResource], settings: Settings, name: str | None) -> list[object]:
    """For each of these settings that is missing, the only resources of a type that may exist."""
    types = {
        "api": "AWS::ApiGateway::RestApi",
        "api_keys": "AWS::SecretsManager::Secret",
        "model": "Custom::StagedModel",
    }
    expected: list[object] = [
        {
            "Setting": key,
            "Type": kind,
            "Kept": [_stable_id(each) for each in resources if each.cfn_resource_type == kind],
        }
        for key, kind in types.items()
        if key not in settings
    ]
    if name and "endpoint_name" not in settings:
        kind = "AWS::SageMaker::Endpoint"
        expected.append({"Setting": "endpoint_name", "Type": kind, "Kept": [name]})
    return expected


def _stable_id(resource: CfnResource) -> str:
    """The logical id without the staging job's hash, which an upgrade may change."""
    return str(resource.stack.resolve(resource.logical_id)).partition("Staged")[0]


# A release's stack has no function, so each setting has a latch: a parameter that is in the
# advanced tier while the setting is on, and in the standard tier while it is left out. Parameter
# Store refuses to go from the first to the second. `none` has no parameter, which frees the latch.


def _latch_left_out(scope: Construct, name: str, settings: Settings) -> list[Construct]:
    """These come before all else, and one by one, as Parameter Store takes few writes a second."""
    last: list[Construct] = []
    for key in (key for key in LATCHED if key not in settings):
        # The CDK prints this path beside the failure.
        advice = (
            f"{key} is left out. If this fails, keep it with its line from the output Settings, "
            f"or remove it with -c {key}=none"
        )
        last = [_latch(scope, advice, name, key, "Standard", after=last)]
    return last


def _latch_set(scope: Construct, name: str, settings: Settings, after: list[CfnResource]) -> None:
    """These come after all else, because a rollback could not undo them."""
    last: list[Construct] = [*after]
    for key in filter(settings.get, LATCHED):
        last = [_latch(scope, f"{key} is set", name, key, "Advanced", after=last)]


def _latch(
    scope: Construct, construct_id: str, name: str, key: str, tier: str, after: list[Construct]
) -> Construct:
    latch = ssm.CfnParameter(
        scope, construct_id, name=f"{name}/keep-{key}", type="String", tier=tier, value=tier
    )
    latch.override_logical_id(f"Keep{key.title().replace('_', '')}OrSetItToNone")
    latch.node.add_dependency(*after)
    return latch
