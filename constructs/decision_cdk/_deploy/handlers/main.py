"""The entry point of every function.

A stack has several, because CloudFormation cannot move an existing resource to another function.
"""

from collections.abc import Callable
from typing import Any

from . import guard
from .artifacts import bucket_contents, images, staged_model
from .direct import Direct
from .endpoints import log_group, scaling
from .polled import Polled

RESOURCES: dict[str, Callable[[dict[str, Any], Any], dict[str, Any] | None]] = {
    "Custom::BucketContents": Polled(
        bucket_contents.check_still_kept, bucket_contents.empty, named_by="BucketName"
    ),
    "Custom::DigestHistory": Polled(
        images.save_history, images.delete_history, named_by="Parameter"
    ),
    "Custom::EngineImage": Polled(images.build, images.stop_build),
    "Custom::ImageDigest": Polled(images.pin),
    "Custom::RuntimeImage": Polled(images.build, images.stop_build),
    "Custom::StagedModel": Polled(staged_model.stage, staged_model.stop),
    "Custom::TrainingImage": Polled(images.build, images.stop_build),
    "Custom::EndpointLogGroup": Direct(log_group.handle, named_by="LogGroupName"),
    "Custom::EndpointScaling": Direct(scaling.handle_settings, named_by="ResourceId"),
    "Custom::ScalingPause": Direct(scaling.handle_pause, named_by="ResourceId"),
    "Custom::ScalingRecovery": Direct(scaling.handle_recovery, named_by="ResourceId"),
    "Custom::SettingsGuard": Direct(guard.handle, named_by="Record"),
}


def handle(event: dict[str, Any], context: Any = None) -> dict[str, Any] | None:
    return RESOURCES[event["ResourceType"]](event, context)
