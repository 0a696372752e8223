"""Looks images up in ECR."""

import json
from dataclasses import dataclass

import boto3

from .request import CLIENT_CONFIG, Failure


@dataclass(frozen=True)
class Image:
    digest: str
    media_type: str | None


def find_image(account: str, repository: str, reference: str) -> Image | None:
    """`reference` is a tag or a digest."""
    is_digest = reference.startswith("sha256:")
    # Not DescribeImages: the right to pull is all that another account is sure to give.
    found = boto3.client("ecr", config=CLIENT_CONFIG).batch_get_image(
        registryId=account,
        repositoryName=repository,
        imageIds=[{"imageDigest": reference} if is_digest else {"imageTag": reference}],
    )
    for image in found["images"]:
        declared = json.loads(image["imageManifest"]).get("mediaType")
        return Image(
            image["imageId"]["imageDigest"], declared or image.get("imageManifestMediaType")
        )
    for failure in found["failures"]:
        if failure["failureCode"] != "ImageNotFound":
            raise Failure(
                f"ECR cannot look up {repository} {reference}: {failure['failureReason']}"
            )
    return None
