"""Finds the user's AWS session, and says what is wrong when it cannot."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, NoRegionError

from decision_client.connections import (
    COLD_START_SECONDS,
    CONNECT_SECONDS,
    CONTAINER_SECONDS,
    POOL_SIZE,
    ConnectionOptions,
    is_loopback,
)
from decision_client.connections.bounded import bound_client
from decision_client.errors import ConfigurationError

if TYPE_CHECKING:
    from mypy_boto3_sagemaker_runtime import SageMakerRuntimeClient

SERVICE_ATTEMPTS = 5
_REGION_VARIABLES = ("AWS_REGION", "AMAZON_REGION", "AWS_DEFAULT_REGION", "AMAZON_DEFAULT_REGION")


def aws_session(profile: str | None, session: boto3.Session | None = None) -> boto3.Session:
    if profile and session:
        raise ConfigurationError("give either a profile or a session")
    with _settings_errors():
        return session or _default_session(profile)


def _default_session(profile: str | None) -> boto3.Session:
    """Finds the region as `cdk deploy` does. boto3 alone would ignore AWS_REGION."""
    session = boto3.Session(profile_name=profile, region_name=_region_in_environment())
    if not session.region_name:
        profiles = session._session.full_config["profiles"]
        if region := profiles.get("default", {}).get("region"):
            return boto3.Session(profile_name=profile, region_name=region)
    return session


def _region_in_environment() -> str | None:
    return next((region for name in _REGION_VARIABLES if (region := os.environ.get(name))), None)


def runtime_client(session: boto3.Session, options: ConnectionOptions) -> "SageMakerRuntimeClient":
    url = options.endpoint_url
    with _settings_errors():
        config = Config(
            connect_timeout=CONNECT_SECONDS,
            read_timeout=_read_seconds(options),
            # boto3 resends after a timeout, which doubles the load, and never after a busy 503.
            retries={"mode": "standard", "total_max_attempts": 1},
            max_pool_connections=POOL_SIZE,
            tcp_keepalive=True,
            proxies={} if url and is_loopback(url) else None,
        )
        region = _region(options.region, session)
        bundle = os.fspath(options.ca_bundle) if options.ca_bundle else None
        client = session.client(
            "sagemaker-runtime", region, endpoint_url=url, verify=bundle, config=config
        )
    bound_client(client)
    return client


def _read_seconds(options: ConnectionOptions) -> float:
    """The timeout, plus the time that SageMaker may hold a request for a serverless cold start.

    SageMaker ends any other slow call itself, so this makes none of them longer. A timeout that is
    shorter than SageMaker's is left alone, since that caller wants to give up early.
    """
    if options.timeout_seconds < CONTAINER_SECONDS:
        return options.timeout_seconds
    return options.timeout_seconds + max(0, min(options.wait_seconds, COLD_START_SECONDS))


def service_client(
    session: boto3.Session,
    service: str,
    region: str | None,
    read_seconds: float = 60,
    attempts: int | None = None,
) -> Any:
    """A boto3 client with retries, for calls that are safe to repeat."""
    config = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=read_seconds,
        retries={"mode": "standard", "total_max_attempts": attempts or SERVICE_ATTEMPTS},
        max_pool_connections=POOL_SIZE,
    )
    with _settings_errors():
        return session.client(service, _region(region, session), config=config)  # type: ignore[call-overload]


def _region(chosen: str | None, session: boto3.Session) -> str | None:
    # The caller's own session may have none.
    return chosen or session.region_name or _region_in_environment()


@contextmanager
def _settings_errors() -> Iterator[None]:
    try:
        yield
    except NoRegionError as error:
        raise ConfigurationError("no AWS region is set; give one, or set AWS_REGION") from error
    except (BotoCoreError, ValueError) as error:
        raise ConfigurationError(str(error)) from error
