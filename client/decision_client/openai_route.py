"""SageMaker's OpenAI-compatible route: its URL, and the bearer tokens that it takes."""

import asyncio
import base64
from collections.abc import MutableMapping
from contextlib import closing
from dataclasses import replace
from typing import Protocol, TypeVar

import boto3
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from decision_client import relay
from decision_client.connections import WAIT_SECONDS, ConnectionOptions, checked_name
from decision_client.connections.aws import aws_session, runtime_client
from decision_client.connections.sagemaker import SageMakerConnection
from decision_client.errors import AccessDeniedError, ConfigurationError

# A token is a presigned URL, as `sagemaker.core.token_generator` makes it. Nothing calls that URL.
TOKEN_PREFIX = "sagemaker-api-key-"
TOKEN_HOST = "sagemaker.amazonaws.com"
TOKEN_ACTION = "CallWithBearerToken"
MAX_TOKEN_SECONDS = 12 * 3600


class _Request(Protocol):
    @property
    def headers(self) -> MutableMapping[str, str]: ...


RequestT = TypeVar("RequestT", bound=_Request)


class OpenAIRoute:
    """What an OpenAI client needs to chat with an endpoint: `base_url` and a `token`."""

    def __init__(
        self,
        endpoint: str,
        *,
        region: str | None = None,
        profile: str | None = None,
        session: boto3.Session | None = None,
        endpoint_url: str | None = None,
        inference_component: str | None = None,
    ) -> None:
        self._endpoint = checked_name("endpoint", endpoint)
        self._session = aws_session(profile, session)
        options = ConnectionOptions(
            region=region, endpoint_url=endpoint_url, inference_component=inference_component
        )
        # boto3 knows each partition's host, and the user's FIPS and endpoint settings.
        with closing(runtime_client(self._session, options)) as client:
            self._region, self._host = client.meta.region_name, client.meta.endpoint_url.rstrip("/")
        self._options = replace(options, region=self._region, endpoint_url=self._host)

    @property
    def base_url(self) -> str:
        name = self._options.inference_component
        component = f"/inference-components/{name}" if name else ""
        return f"{self._host}/endpoints/{self._endpoint}{component}/openai/v1"

    def wake(self, wait_seconds: float = WAIT_SECONDS) -> None:
        """Returns once the endpoint has an instance, and `base_url` names its component if any."""
        options = replace(self._options, session=self._session, wait_seconds=wait_seconds)
        with closing(SageMakerConnection(self._endpoint, options)) as connection:
            relay.list_models(connection)
        if connection.mode.asynchronous:
            raise ConfigurationError(
                f"{connection.description} is asynchronous, and so has no OpenAI route; "
                "use `decisions proxy`"
            )
        self._options.inference_component = connection.mode.component

    def token(self, lifetime_seconds: int = 900) -> str:
        """Signed on this machine. It stops working sooner if the credentials expire."""
        if not 1 <= lifetime_seconds <= MAX_TOKEN_SECONDS:
            raise ConfigurationError(
                f"lifetime_seconds ({lifetime_seconds}) must be from 1 to {MAX_TOKEN_SECONDS}"
            )
        try:
            if (credentials := self._session.get_credentials()) is None:
                raise NoCredentialsError
            # Frozen, so that a refresh cannot change the key halfway through signing.
            frozen = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            message = f"cannot sign a token: {error}"
            raise AccessDeniedError(message, status=401, code="no_credentials") from error
        request = AWSRequest("POST", f"https://{TOKEN_HOST}/?Action={TOKEN_ACTION}")
        SigV4QueryAuth(frozen, "sagemaker", self._region, int(lifetime_seconds)).add_auth(request)
        signed = f"{request.url}&Version=1".removeprefix("https://")
        return TOKEN_PREFIX + base64.b64encode(signed.encode()).decode()

    async def async_token(self) -> str:
        """For `AsyncOpenAI`. Refreshing credentials can block, so it runs in a thread."""
        return await asyncio.to_thread(self.token)

    def authorize(self, request: RequestT) -> RequestT:
        """The `auth` of an HTTP client, for libraries that take a key only as a string."""
        request.headers["Authorization"] = f"Bearer {self.token()}"
        return request
