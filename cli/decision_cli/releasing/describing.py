"""Puts a release together from a stack's template, its outputs and the staged objects."""

import json
from typing import TYPE_CHECKING, Any

from decision_cli.releasing.deployed import DeployedStack
from decision_client import ConfigurationError
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_core.provisioning.release import BUILT_KEY, ReleaseFile

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client


def describe(stack: DeployedStack, construct: str | None, s3: "S3Client") -> ReleaseFile:
    stack.require_settled()
    build = _chosen(stack, construct)
    shown = {key: stack.outputs.get(name, "") for key, name in build["Outputs"].items()}
    repository, _, digest = shown["Image"].partition("@")
    weights = S3Path.parse(shown["ModelData"])
    folder = weights if weights.key.endswith("/") else weights.parent / ""
    objects = stored_sizes(s3, folder)
    if not objects:
        raise ConfigurationError(f"{weights} holds nothing, though {stack.name} staged it there")
    facts = json.loads(build["Facts"])
    base_digest = shown.get("BaseImage", "").partition("@")[2] or None
    place = {
        "region": stack.client.meta.region_name,
        "repository": repository,
        "bucket": weights.bucket,
        "key_arn": key_of(s3, folder / min(objects)),
    }
    stored = [{"name": name, "size_bytes": size} for name, size in objects.items()]
    try:
        return ReleaseFile.of(
            facts
            | {
                "image": facts["image"] | {"digest": digest, "base_digest": base_digest},
                "weights": {"key": weights.key, "objects": stored},
                "places": [place],
            }
        )
    except ValueError as error:
        raise ConfigurationError(
            f"the build in {stack.name} {str(error).partition(';')[0]}; use the version of "
            "`decisions` that belongs to the library which deployed it"
        ) from None


def stored_sizes(s3: "S3Client", folder: S3Path) -> dict[str, int]:
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=folder.bucket, Prefix=folder.key)
    with aws_errors(str(folder)):
        found = [item for page in pages for item in page.get("Contents", [])]
    return {item["Key"].removeprefix(folder.key): item["Size"] for item in found}


def key_of(s3: "S3Client", path: S3Path) -> str | None:
    """The ARN of the object's KMS key. The bucket may name an alias, which a policy cannot use."""
    with aws_errors(str(path)):
        return s3.head_object(Bucket=path.bucket, Key=path.key).get("SSEKMSKeyId")


def _chosen(stack: DeployedStack, construct: str | None) -> dict[str, Any]:
    builds: dict[str, dict[str, Any]] = {
        build["Path"]: build
        for resource in stack.declared.values()
        if (build := resource.get("Metadata", {}).get(BUILT_KEY))
    }
    if not builds:
        raise ConfigurationError(
            f"{stack.name} builds nothing to release. If an earlier version of the library "
            "deployed it, deploy it again; if the build is in a nested stack, name that"
        )
    matching = [
        path for path in builds if construct is None or f"/{path}".endswith(f"/{construct}")
    ]
    if len(matching) != 1:
        raise ConfigurationError(f"choose one of {', '.join(builds)} with --construct")
    return builds[matching[0]]
