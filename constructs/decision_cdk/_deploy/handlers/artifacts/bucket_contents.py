"""Custom::BucketContents: empties our own bucket, so that CloudFormation can delete it."""

import boto3

from .request import CLIENT_CONFIG, Attributes, Failure, Request


def provide(request: Request) -> Attributes:
    return {}


def release(request: Request) -> bool:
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
