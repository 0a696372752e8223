"""The resources that pin a base image's tag to a digest, and those that build on it."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass

import boto3
from botocore.exceptions import ClientError

from ..retries import IAM_LAG_SECONDS
from .builds import BuildRunner
from .request import CLIENT_CONFIG, Attributes, Failure, Request

# As many as fit in a parameter's 4 KB.
_MAX_DIGESTS = 40
DOCKER_V2 = "application/vnd.docker.distribution.manifest.v2+json"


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


def pin(request: Request) -> Attributes:
    """Custom::ImageDigest: what the tag pointed to when the stack first had these settings."""
    account, region, repository, reference = (
        request.properties[name] for name in ("Account", "Region", "RepositoryName", "Reference")
    )
    name = f"The base image {repository} {reference} of account {account} in {region}"
    # Synth cannot tell when the stack has no fixed region.
    if region != (here := boto3.Session().region_name):
        raise Failure(f"{name} is in another region than the stack; copy it to {here}.")
    fix = "Check the URI and the repository's policy, or replace the base image with your own copy."
    if earlier := _read(os.environ["DIGEST_HISTORY"]).get(_key(request.resource)):
        reference, name = earlier, f"{name}, which these settings last resolved to {earlier},"
        fix = f"Set base_image_refresh to a new value to look up the tag again. {fix}"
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


def save_history(request: Request) -> Attributes:
    """Custom::DigestHistory: saves each pin, because CloudFormation forgets a removed resource."""
    parameter = request.properties["Parameter"]
    lines = (line.rpartition(" ") for line in request.properties["Digests"].splitlines())
    in_use = {_key(resource): digest for resource, _, digest in lines}
    earlier = [entry for entry in _read(parameter).items() if entry[0] not in in_use]
    boto3.client("ssm", config=CLIENT_CONFIG).put_parameter(
        Name=parameter,
        Description="The base images that a stack has used, so that it can go back to them.",
        Value=json.dumps(dict([*earlier, *in_use.items()][-_MAX_DIGESTS:])),
        Type="String",
        Overwrite=True,
    )
    return {}


def delete_history(request: Request) -> bool:
    ssm = boto3.client("ssm", config=CLIENT_CONFIG)
    with suppress(ssm.exceptions.ParameterNotFound):
        ssm.delete_parameter(Name=request.properties["Parameter"])
    return True


def _read(parameter: str) -> dict[str, str]:
    ssm = boto3.client("ssm", config=CLIENT_CONFIG)
    with suppress(ssm.exceptions.ParameterNotFound):
        return dict(json.loads(ssm.get_parameter(Name=parameter)["Parameter"]["Value"]))
    return {}


def _key(resource: str) -> str:
    return hashlib.sha256(resource.encode()).hexdigest()[:16]


def build(request: Request) -> Attributes | None:
    """The digest of a runtime, engine or training image, which is built if it is missing."""
    image = _find(request)
    if image is None:
        if not _builds(request).advance():
            return None
        image = _find(request)
    if image is None:
        raise Failure(f"The build succeeded, but {_uri(request)} does not exist.")
    if image.media_type != DOCKER_V2:
        raise Failure(
            f"{_uri(request)} has a manifest of type {image.media_type}, and SageMaker accepts "
            f"only {DOCKER_V2}. Delete that image before deploying again."
        )
    return {"Digest": image.digest}


def stop_build(request: Request) -> bool:
    # The image stays: another stack may be serving it from a shared repository.
    return _builds(request).stop()


def _kind(request: Request) -> str:
    return request.properties.get("Kind", "runtime")


def _tag(request: Request) -> str:
    base_digest = request.properties["BaseImage"].rpartition(":")[2]
    tag = f"{_kind(request)}-{request.properties['SourceHash'][:20]}-base-{base_digest[:20]}"
    if engine := request.properties.get("EngineImage"):
        tag += f"-engine-{engine.rpartition(':')[2][:20]}"
    return tag


def _uri(request: Request) -> str:
    return f"{request.properties['RepositoryUri']}:{_tag(request)}"


def _find(request: Request) -> Image | None:
    registry, _, repository = request.properties["RepositoryUri"].partition("/")
    return find_image(registry.partition(".")[0], repository, _tag(request))


def _builds(request: Request) -> BuildRunner:
    job = {"base_image": request.properties["BaseImage"], "image": _uri(request)}
    if _kind(request) == "runtime":
        return BuildRunner(request, json.dumps(job), "Building the image")
    if _kind(request) == "training":
        job |= {"kind": "training", "engine_image": request.properties["EngineImage"]}
        return BuildRunner(request, json.dumps(job), "Building the training image")
    job |= {"kind": "engine", "cuda": request.properties.get("CudaArchitectures", "")}
    return BuildRunner(request, json.dumps(job), "Compiling the engine")
