"""Custom::ImageDigest: the digest that a tag points to now."""

import boto3
from botocore.exceptions import ClientError

from ..retries import IAM_LAG_SECONDS
from .registry import find_image
from .request import Attributes, Failure, Request


def provide(request: Request) -> Attributes:
    account, region, repository, reference = (
        request.properties[name] for name in ("Account", "Region", "RepositoryName", "Reference")
    )
    name = f"The base image {repository} {reference} of account {account} in {region}"
    # Synth cannot tell when the stack has no fixed region.
    if region != (here := boto3.Session().region_name):
        raise Failure(f"{name} is in another region than the stack; copy it to {here}.")
    fix = "Check the URI and the repository's policy, or replace the base image with your own copy."
    try:
        image = find_image(account, repository, reference)
    except ClientError as error:
        code = error.response["Error"]["Code"]
        is_denied = code == "AccessDeniedException" and request.age >= IAM_LAG_SECONDS
        if is_denied or code == "RepositoryNotFoundException":
            raise Failure(f"{name} cannot be read. {fix} {error}") from error
        raise
    if image is None:
        raise Failure(f"{name} does not exist. {fix}")
    return {"Digest": image.digest}


def release(request: Request) -> bool:
    return True
