"""What a `DecisionTraining` tells `decisions train --on`, through a Systems Manager parameter."""

from collections.abc import Sequence
from dataclasses import dataclass

PARAMETERS = "/decision-endpoints/training/"
LOG_GROUP = "/aws/sagemaker/TrainingJobs"
#: On the parameter, for `decisions doctor`.
INSTANCE_TYPE_TAG = "decisions:training-instance-type"
#: The folders under `TrainingSetup.data`.
INPUT, CHECKPOINTS, OUTPUT = "input", "checkpoints", "output"
VERSION = 1


@dataclass(frozen=True, kw_only=True)
class TrainingSetup:
    version: int = VERSION
    role: str
    image: str
    instance_type: str
    has_gpu: bool
    has_local_disk: bool
    data: str
    """The folder in S3 that the role may read and write."""
    base: str | None = None
    """A key of `BASES`."""
    base_uri: str | None = None
    key: str | None = None
    subnets: Sequence[str]
    security_groups: Sequence[str]
