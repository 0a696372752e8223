"""Checks an endpoint's props against each other, the instance type and the region."""

import os

from aws_cdk import Annotations, Arn, ArnFormat, RemovalPolicy, Stack
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._validation import Problems, is_known
from decision_cdk.artifacts import BuildSettings
from decision_cdk.endpoints.deployment import Deployment
from decision_cdk.endpoints.props import Hosting, PrefixAwareRouting
from decision_cdk.endpoints.scaling import Scaling
from decision_cdk.endpoints.storage import Asynchronous, DataCapture
from decision_cdk.endpoints.variant import MAX_VOLUME_GB
from decision_cdk.interface.endpoint import check_endpoint_name
from decision_cdk.interface.metrics import EndpointMode
from decision_cdk.monitoring.alarms import Alarms
from decision_cdk.workloads.hardware import Hardware
from decision_cdk.workloads.network import Network

# From CloudFormation's resource schemas of December 2026. Regions gain types, so this only warns.
WITHOUT_COMPONENTS = frozenset({
    "af-south-1", "ap-east-1", "ap-east-2", "ap-northeast-3", "ap-south-2", "ap-southeast-4",
    "ap-southeast-5", "ap-southeast-6", "ap-southeast-7", "ca-west-1", "cn-north-1",
    "cn-northwest-1", "eu-south-1", "eu-south-2", "eu-west-3", "il-central-1", "mx-central-1",
    "us-gov-east-1", "us-gov-west-1", "us-west-1",
})  # fmt: skip
# From the developer guide.
WITH_SERVERLESS = frozenset({
    "af-south-1", "ap-east-1", "ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-south-1",
    "ap-southeast-1", "ap-southeast-2", "ca-central-1", "eu-central-1", "eu-north-1", "eu-south-1",
    "eu-west-1", "eu-west-2", "eu-west-3", "me-south-1", "sa-east-1", "us-east-1", "us-east-2",
    "us-west-1", "us-west-2",
})  # fmt: skip
_TYPES = {
    "scaling": (Scaling | None, "Scaling(max_instances=4)"),
    "deployment": (Deployment | None, "Deployment.canary()"),
    "asynchronous": (Asynchronous | None, "Asynchronous()"),
    "routing": (PrefixAwareRouting | None, "PrefixAwareRouting()"),
    "alarms": (Alarms | bool, "Alarms(topic=topic) or False"),
    "data_capture": (DataCapture | None, "DataCapture(bucket=bucket)"),
    "network": (Network | None, "Network(vpc=vpc)"),
    "builds": (BuildSettings | None, "BuildSettings(vpc=vpc)"),
    "log_retention": (logs.RetentionDays | None, "logs.RetentionDays.ONE_WEEK"),
}
_IMPORTERS = {
    "role": "iam.Role.from_role_arn",
    "encryption_key": "kms.Key.from_key_arn",
    "permissions_boundary": "iam.ManagedPolicy.from_managed_policy_arn",
}
_SHORTEST_SECONDS = {"startup_timeout": 60, "download_timeout": 60, "capacity_timeout": 300}
_NOT_SERVERLESS = {
    "instance_type": "has no instances; set Serverless(memory_mib=...)",
    "capacity_timeout": "has no instances",
    "scaling": "scales by itself; set Serverless(max_concurrency=...)",
    "routing": "gives each request a container of its own",
    "deployment": "is updated all at once, with no bake time and no alarms",
    "asynchronous": "has no queue",
    "network": "cannot join a VPC",
    "data_capture": "cannot capture data",
    "volume_size_gb": "always has 5 GB of disk",
    "startup_timeout": "always has 3 minutes to start",
    "download_timeout": "always has 3 minutes to start",
}


def check_hosting(
    problems: Problems, hosting: Hosting, hardware: Hardware | None, region: str
) -> None:
    _check_values(problems, hosting)
    if hardware is not None and hosting.serverless is None:
        _check_hardware(problems, hosting, hardware)
    if hosting.release and hosting.builds:
        problems.add("builds has no effect beside release, which is built already; remove one")
    if hosting.template_parameters is True and not hosting.release:
        problems.add("template_parameters needs release, as builds need the CDK to deploy them")
    valid = [problems.check_type(prop, getattr(hosting, prop), *_TYPES[prop]) for prop in _TYPES]
    if not all(valid):
        return
    hosting.effective_deployment.check(problems, hosting.effective_scaling)
    if hosting.mode is EndpointMode.SERVERLESS:
        _check_serverless(problems, hosting)
    elif hosting.mode is EndpointMode.ASYNCHRONOUS:
        _check_asynchronous(problems, hosting)
    elif hosting.effective_alarms.queue_age is not None:
        problems.add("alarms.queue_age is for an asynchronous endpoint; remove it")
    if hosting.mode is EndpointMode.COMPONENT:
        _check_component(problems, hosting, region)


def _check_values(problems: Problems, hosting: Hosting) -> None:
    check_endpoint_name(problems, hosting.given_name)
    for prop, importer in _IMPORTERS.items():
        problems.check_not_text(prop, getattr(hosting, prop), importer)
    if hosting.log_removal_policy not in (None, RemovalPolicy.DESTROY, RemovalPolicy.RETAIN):
        problems.add(
            f"log_removal_policy ({hosting.log_removal_policy}) is not valid; "
            "use RemovalPolicy.DESTROY or RemovalPolicy.RETAIN"
        )
    problems.check_flag("dashboard", hosting.dashboard or False)
    problems.check_flag("template_parameters", hosting.template_parameters or False)
    for prop, shortest in _SHORTEST_SECONDS.items():
        if (timeout := getattr(hosting, prop)) is not None:
            problems.check_seconds(prop, timeout, shortest, 3600)
    problems.check_count("volume_size_gb", hosting.volume_size_gb, high=MAX_VOLUME_GB)


def _check_hardware(problems: Problems, hosting: Hosting, hardware: Hardware) -> None:
    with_disk = [each.instance_type for each in hardware.members if each.has_local_disk]
    if hosting.volume_size_gb is not None and with_disk:
        problems.add(
            f"volume_size_gb ({hosting.volume_size_gb}) is refused on {with_disk[0]}, "
            "which has a local disk; remove it"
        )
    if hosting.capacity_timeout is not None and len(hardware.members) == 1:
        problems.add("capacity_timeout is for a pool; list two or more instance types")


def _check_serverless(problems: Problems, hosting: Hosting) -> None:
    for prop, why in _NOT_SERVERLESS.items():
        if getattr(hosting, prop) is not None:
            problems.add(f"remove {prop} or serverless, because a serverless endpoint {why}")
    for prop in ("concurrent_requests", "queue_age"):
        if getattr(hosting.effective_alarms, prop) is not None:
            problems.add(f"alarms.{prop} has no metric on a serverless endpoint; remove it")


def _check_asynchronous(problems: Problems, hosting: Hosting) -> None:
    if hosting.data_capture:
        problems.add(
            "data_capture is refused on an asynchronous endpoint, whose requests and results are "
            "in S3 already; remove it"
        )
    if hosting.routing:
        problems.add("routing has no effect on an asynchronous endpoint's queue; remove it")
    if hosting.effective_alarms.concurrent_requests is not None:
        problems.add(
            "alarms.concurrent_requests has no metric on an asynchronous endpoint; "
            "use Alarms(queue_age=...)"
        )


def _check_component(problems: Problems, hosting: Hosting, region: str) -> None:
    why = "with min_instances=0 the model is an inference component"
    if region.startswith(("cn-", "us-gov-")):
        problems.add(
            f"{why}, which CloudFormation does not have in {region}; keep one instance, "
            "or use asynchronous"
        )
    if hosting.data_capture:
        problems.add(
            f"data_capture is not offered here: {why}; keep one instance, or use asynchronous, "
            "which keeps requests and results in S3"
        )
    if hosting.effective_deployment.alarms:
        problems.add(
            f"deployment.alarms cannot roll back: {why}, whose alarms need a rolling update of 2 "
            "or more copies; remove them, or keep one instance"
        )


def check_regions(endpoint: Construct, hosting: Hosting, problems: Problems) -> None:
    problems.check_region(endpoint, "encryption_key", hosting.encryption_key)
    problems.check_region(endpoint, "alarms.topic", hosting.effective_alarms.topic)
    if queue := hosting.asynchronous:
        problems.check_bucket_region(endpoint, "asynchronous.bucket", queue.bucket)
        problems.check_region(endpoint, "asynchronous.success_topic", queue.success_topic)
        problems.check_region(endpoint, "asynchronous.error_topic", queue.error_topic)
    if capture := hosting.data_capture:
        problems.check_bucket_region(endpoint, "data_capture.bucket", capture.bucket)
    for index, alarm in enumerate(hosting.effective_deployment.alarms):
        # An alarm that was imported by its ARN claims to be in the stack's region.
        region = Arn.split(alarm.alarm_arn, ArnFormat.COLON_RESOURCE_NAME).region
        known = region if is_known(region) else None
        problems.check_region(endpoint, f"deployment.alarms[{index}]", alarm, known)
    _warn_if_mode_is_missing(endpoint, hosting.mode)


def _warn_if_mode_is_missing(endpoint: Construct, mode: EndpointMode) -> None:
    region: str | None = Stack.of(endpoint).region
    if not is_known(region):
        # Where the CDK's command line would deploy a stack that names no region.
        region = os.environ.get("CDK_DEFAULT_REGION")
    if mode is EndpointMode.SERVERLESS and region and region not in WITH_SERVERLESS:
        Annotations.of(endpoint).add_warning_v2(
            "decision-endpoints:no-serverless",
            f"AWS did not list {region} for Serverless Inference when this library was released, "
            "so the deploy will probably fail. Remove serverless, or choose another region.",
        )
    if mode is EndpointMode.COMPONENT and region in WITHOUT_COMPONENTS:
        Annotations.of(endpoint).add_warning_v2(
            "decision-endpoints:no-components",
            "With min_instances=0 the model is an inference component, which CloudFormation did "
            f"not have in {region} when this library was released, so the deploy will probably "
            "fail. Keep one instance, use asynchronous, or choose another region.",
        )
