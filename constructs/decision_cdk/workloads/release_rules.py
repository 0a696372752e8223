"""Checks that a release suits the stack, the instance type and the props that host it."""

import re
from collections.abc import Iterable

from aws_cdk import Stack

from decision_cdk._validation import Problems, is_known
from decision_cdk.artifacts.release import Release
from decision_cdk.artifacts.released import COPY_COMMAND
from decision_cdk.workloads.hardware import (
    DEFAULT_CPU_INSTANCE,
    DEFAULT_GPU_INSTANCE,
    INSTANCE_TYPES,
    Hardware,
    ServerlessWorker,
)
from decision_core.names import Env

_HOSTS = {
    "runtime": "a DecisionEndpoint or a DecisionBatch",
    "llama-cpp": "a ChatEndpoint",
    "strands-decider": "a DecisionEndpoint",
}
_GRAVITON_INSTANCE = "ml.c7g.8xlarge"


def instance_type_for(release: Release) -> str:
    file = release._file
    if file.instance_type in INSTANCE_TYPES:
        return str(file.instance_type)
    if file.image.accelerator == "cuda":
        return DEFAULT_GPU_INSTANCE
    if file.image.architecture == "arm64":
        return _GRAVITON_INSTANCE
    return release.models[-1].default_instance_type or DEFAULT_CPU_INSTANCE


def check_release(
    problems: Problems,
    release: Release,
    container: str,
    hardware: Hardware | None,
    archive_for: str | None,
) -> None:
    image, weights = release._file.image, release._file.weights
    if image.container != container:
        problems.add(
            f"release holds the {image.container} container, which {_HOSTS[image.container]} "
            "hosts; use that, or build a release for this construct"
        )
    if archive_for and weights.key == weights.folder:
        problems.add(
            f"release holds uncompressed weights, and {archive_for} takes only an archive; "
            "build it with archive=True"
        )
    if hardware is None:
        return
    is_serverless = isinstance(hardware, ServerlessWorker)
    where = "serverless" if is_serverless else f"instance_type ({hardware.instance_type!r})"
    has, needs = (
        (image.architecture, image.accelerator),
        (hardware.architecture, hardware.accelerator),
    )
    if has != needs:
        problems.add(
            f"release is built for {' '.join(has)}, but {where} needs {' '.join(needs)}; use a "
            f"type like {instance_type_for(release)}, or build a release for this one"
        )
    elif image.cuda_architectures:
        for gpu in sorted(set(hardware.cuda_architectures) - set(image.cuda_architectures)):
            problems.add(
                f"release is compiled for the GPUs {image.cuda_architectures}, but {where} needs "
                f"{gpu}; build it with that type in its instance_type list"
            )


def check_place(problems: Problems, release: Release, stack: Stack, hardware: Hardware) -> None:
    region, place = stack.region, release._file.place_in(stack.region)
    is_theirs = place and is_known(stack.account) and place.registry != stack.account
    if is_theirs and isinstance(hardware, ServerlessWorker):
        problems.add(
            "release is kept in another account, and a serverless endpoint takes only an image of "
            f"its own; copy it with `{COPY_COMMAND.format(region)}`"
        )
    if is_known(region) and region not in release.regions:
        problems.add(
            f"release is kept in {', '.join(release.regions)}, and SageMaker reads it only from "
            f"the stack's region; copy it with `{COPY_COMMAND.format(region)}`"
        )


def check_settings(problems: Problems, release: Release, variables: Iterable[str]) -> None:
    """Refuse a setting that the release's runtime is too old to know, and would ignore."""
    if (known := release._file.image.settings) is None:
        return
    # A long value goes on in NAME_2, NAME_3 and so on.
    names = {re.sub(r"_\d+$", "", name) for name in variables}
    for name in (name for name in Env if name in names and name not in known):
        problems.add(
            f"release has a runtime that lacks {name}, which {name.name.lower()} needs; remove "
            "that prop, or build a new release with this version of the library"
        )
