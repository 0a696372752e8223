"""Retries transient errors."""

import time
from collections.abc import Callable
from typing import TypeVar

from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

T = TypeVar("T")

ATTEMPTS = 12
PAUSE_SECONDS = 5
#: How long a new policy, service-linked role or scalable target may take to propagate.
IAM_LAG_SECONDS = 2 * 60
_NOT_PROPAGATED = (
    "AccessDenied",
    "FailedResourceAccessException",
    "ObjectNotFoundException",
    "ResourceNotFoundException",
    "not authorized",
    # Application Auto Scaling reports a right that has not arrived yet as a ValidationException.
    "missing the following permissions",
    "Unable to assume",
)
_BUSY = (
    "AccountLimitExceededException",
    "ConcurrentUpdateException",
    "OperationAbortedException",
    "SlowDown",
    "Throttling",
    "TooManyRequestsException",
)


def is_transient(error: Exception, age: float = 0) -> bool:
    """`age` is the seconds since CloudFormation sent its request."""
    if not isinstance(error, ClientError):
        return isinstance(error, ConnectionError | HTTPClientError | OSError)
    if any(sign in str(error) for sign in _NOT_PROPAGATED):
        return age < IAM_LAG_SECONDS
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return status >= 500 or error.response.get("Error", {}).get("Code", "").startswith(_BUSY)


def with_retries(action: Callable[[], T]) -> T:
    for _ in range(ATTEMPTS - 1):
        try:
            return action()
        except Exception as error:
            if not is_transient(error):
                raise
            print(f"Will try again: {error}")
        pause()
    return action()


def pause() -> None:
    time.sleep(PAUSE_SECONDS)
