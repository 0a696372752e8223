"""A value that differs whenever a deploy replaces an endpoint's instances.

`cdk diff` shows no SageMaker resource for a rebuilt image, whose digest only the deploy learns.
"""

from collections.abc import Iterator

from aws_cdk import CfnResource, Stack
from constructs import Construct

from decision_cdk._deploy.sharing import fingerprint


def fleet_version(scope: Construct, *resources: CfnResource | None, image: Construct) -> str:
    """`resources` are those in which any change, but for tags, starts new instances."""
    settings = [
        (resource.node.id, Stack.of(scope).resolve({**resource._cfn_properties, "tags": None}))
        for resource in resources
        if resource is not None
    ]
    version = fingerprint(scope, settings, list(_sources(image)))
    return f"{version}; a deploy that changes this starts a new fleet"


def _sources(image: Construct | None) -> Iterator[tuple[str, object]]:
    """A base image's inputs are in its id, and a built image's in its SourceHash."""
    while image is not None:
        for child in image.node.find_all():
            if isinstance(child, CfnResource) and child.cfn_resource_type.startswith("Custom::"):
                yield child.node.path, child._cfn_properties.get("SourceHash")
        image = getattr(image, "base", None)
