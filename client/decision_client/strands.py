"""Lets Strands' `SageMakerDecisionModel` call any endpoint, and understand its refusals."""

import io
import threading
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from decision_client.connections import JSON, ConnectionOptions
from decision_client.connections.sagemaker import SageMakerConnection
from decision_client.errors import EndpointError, InputTooLongError


@dataclass(eq=False, repr=False)
class StrandsClient(ConnectionOptions):
    """The `client` of a `SageMakerDecisionModel`, in place of boto3's.

    It adds the inference component, which Strands does not name. It also turns the container's 400
    for a prompt that is too long, which TypeSafe's format requires, into Strands' 413.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._connections: dict[str, SageMakerConnection] = {}
        self._lock = threading.Lock()

    def invoke_endpoint(self, **request: Any) -> dict[str, Any]:
        connection = self._connection(request["EndpointName"])
        try:
            reply = connection.send(request["Body"], request.get("ContentType", JSON))
        except EndpointError as error:
            status = 413 if isinstance(error, InputTooLongError) else error.status
            response: Any = {
                "Error": {"Code": error.code, "Message": str(error)},
                "ResponseMetadata": {"HTTPStatusCode": status, "RequestId": error.request_id},
            }
            raise ClientError(response, "InvokeEndpoint") from error
        return {"Body": io.BytesIO(reply.body), "ContentType": reply.content_type}

    def close(self) -> None:
        with self._lock:
            while self._connections:
                self._connections.popitem()[1].close()

    def _connection(self, endpoint: str) -> SageMakerConnection:
        with self._lock:
            if endpoint not in self._connections:
                self._connections[endpoint] = SageMakerConnection(endpoint, self)
            return self._connections[endpoint]
