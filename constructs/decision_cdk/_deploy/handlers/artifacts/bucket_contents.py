"""Custom::BucketContents: empties our own bucket, so that CloudFormation can delete it."""

import boto3

from ..stack import is_rolling_back
from .request import CLIENT_CONFIG, Attributes, Failure, Request


def check_still_kept(request: Request) -> Attributes:
    props = request.properties
    was_kept = (request.old_properties or {}).get("EmptyOnDelete") == "false"
    by_omission = props["EmptyOnDelete"] == "true" and props.get("MayStopKeeping") == "false"
    if was_kept and by_omission and not is_rolling_back(props):
        raise Failure(
            f"The stack keeps {props['BucketName']} and its images, which a release may name, and "
            'this deploy would stop that. To keep them, add "keep_artifacts": true under "context" '
            "in cdk.json, or call Builds.of(stack).keep_artifacts() in your own app. To stop on "
            "purpose, deploy once with -c keep_artifacts=none, or with keep_artifacts(False)."
        )
    return {}


def empty(request: Request) -> bool:
    if request.properties["EmptyOnDelete"] != "true":
        return True
    s3 = boto3.client("s3", config=CLIENT_CONFIG)
    bucket = request.properties["BucketName"]
    # Versions, in case someone has turned versioning on.
    page = s3.list_object_versions(Bucket=bucket)
    versions = [(item["Key"], item["VersionId"]) for item in page.get("Versions", [])]
    versions += [(item["Key"], item["VersionId"]) for item in page.get("DeleteMarkers", [])]
    if versions:
        deleted = s3.delete_objects(
            Bucket=bucket,
            Delete={"Objects": [{"Key": key, "VersionId": version} for key, version in versions]},
        )
        if errors := deleted.get("Errors"):
            raise Failure(f"Could not empty {bucket}: {errors[0]}")
    return not page["IsTruncated"]
