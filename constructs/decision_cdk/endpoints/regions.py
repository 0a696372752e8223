"""What an endpoint needs of the region that it is deployed to."""

import os

from aws_cdk import Annotations, Arn, ArnFormat, Stack
from constructs import Construct

from decision_cdk._validation import Problems, is_known
from decision_cdk.endpoints.props import Hosting
from decision_cdk.interface.mode import EndpointMode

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


def check_regions(endpoint: Construct, hosting: Hosting, problems: Problems) -> None:
    problems.check_region(endpoint, "encryption_key", hosting.encryption_key)
    problems.check_region(endpoint, "alarms.topic", hosting.thresholds.topic)
    if queue := hosting.asynchronous:
        problems.check_bucket_region(endpoint, "asynchronous.bucket", queue.bucket)
        problems.check_region(endpoint, "asynchronous.success_topic", queue.success_topic)
        problems.check_region(endpoint, "asynchronous.error_topic", queue.error_topic)
    if capture := hosting.data_capture:
        problems.check_bucket_region(endpoint, "data_capture.bucket", capture.bucket)
    for index, alarm in enumerate(hosting.deployment.alarms):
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
