from tests.client.conftest import (
    closed_url,
    emulator,
    gateway,
    picture,
    s3,
    sagemaker_stand_in,
    seeing_gateway,
)

__all__ = [
    "closed_url",
    "emulator",
    "gateway",
    "picture",
    "s3",
    "sagemaker_stand_in",
    "seeing_gateway",
]
