"""Custom resource for a log group that SageMaker may already have created."""

from contextlib import suppress
from typing import Any

import boto3

from ..stack import dropped_tags, is_rolling_back, sibling_arn, stack_resources


def handle(event: dict[str, Any]) -> None:
    props = event["ResourceProperties"]
    if event["RequestType"] == "Delete":
        _remove(props, event["StackId"])
    else:
        _ensure(props, event.get("OldResourceProperties", {}))


def _ensure(props: dict[str, Any], old: dict[str, Any]) -> None:
    logs = boto3.client("logs")
    name = props["LogGroupName"]
    with suppress(logs.exceptions.ResourceAlreadyExistsException):
        logs.create_log_group(logGroupName=name)
    if "KmsKeyId" in props:
        logs.associate_kms_key(logGroupName=name, kmsKeyId=props["KmsKeyId"])
    elif "KmsKeyId" in old and old["LogGroupName"] == name:
        logs.disassociate_kms_key(logGroupName=name)
    if "RetentionInDays" in props:
        logs.put_retention_policy(logGroupName=name, retentionInDays=int(props["RetentionInDays"]))
    else:
        logs.delete_retention_policy(logGroupName=name)
    arn = sibling_arn(props["RootStackId"], "logs", f"log-group:{name}")
    if dropped := dropped_tags(props, old):
        logs.untag_resource(resourceArn=arn, tagKeys=dropped)
    if "Tags" in props:
        logs.tag_resource(resourceArn=arn, tags=props["Tags"])


def _remove(props: dict[str, str], stack_id: str) -> None:
    # After a failed deploy these logs are the only account of why the container did not start.
    if is_rolling_back(props):
        return
    # A stack that has moved to a release now holds the same group as a plain resource.
    held = [name for kind, _, name in stack_resources(stack_id) if kind == "AWS::Logs::LogGroup"]
    if props["LogGroupName"] in held:
        return
    logs = boto3.client("logs")
    with suppress(logs.exceptions.ResourceNotFoundException):
        logs.delete_log_group(logGroupName=props["LogGroupName"])
