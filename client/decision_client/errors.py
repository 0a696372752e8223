"""The exceptions of this package."""


class DecisionError(Exception):
    """The base of every error that this package raises."""


class EndpointWarning(UserWarning):
    """The endpoint answered, but ignored a misspelt field or could not apply its calibration."""


class ConfigurationError(DecisionError):
    """A setting is wrong, or something needed is not installed."""


class EndpointError(DecisionError):
    """One request failed."""

    status = 500
    """The container's HTTP status if it answered, or else the one that best fits the failure."""
    code = "internal_error"
    retryable = False
    _retry_after_seconds = 0.0

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        request_id: str | None = None,
        body: bytes | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status or self.status
        self.code = code or self.code
        self.request_id = request_id
        self.body = body
        """What the container sent, if it answered."""


class InvalidRequestError(EndpointError):
    """The request must change before it can succeed."""

    status = 400
    code = "invalid_request"


class InputTooLongError(InvalidRequestError):
    """The request is over the endpoint's limit on tokens or bytes."""

    code = "max_tokens_exceeded"


class AccessDeniedError(EndpointError):
    """AWS credentials or the API key are missing, have expired, or lack permission."""

    status = 403
    code = "access_denied"


class EndpointNotFoundError(EndpointError):
    """No endpoint has this name in this account and region, or this URL."""

    status = 404
    code = "not_found"


class UnavailableError(EndpointError):
    """The endpoint could not be reached, or is starting or stopping."""

    status = 503
    code = "unavailable"
    retryable = True


class BusyError(UnavailableError):
    """The endpoint's queue is full, or this account or API key is being throttled."""

    code = "busy"


class NoCapacityError(UnavailableError):
    """No instance or serverless container was ready, and none started within `wait_seconds`."""

    code = "no_capacity"
    retryable = False  # a retry would wait all over again


class NoAnswerError(EndpointError):
    """The request was sent and no answer came. It may still be running, so it is not resent."""

    status = 504
    code = "no_answer"


class ServerError(EndpointError):
    """The endpoint failed, or sent something other than an answer."""


#: These are not about one request, so they would fail every request that follows.
ENDPOINT_WIDE_ERRORS = (AccessDeniedError, EndpointNotFoundError, NoCapacityError)
