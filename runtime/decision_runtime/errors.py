"""What can go wrong. The HTTP layer turns each into its wire format's error."""


class RequestError(Exception):
    status = 500
    code = "internal_error"
    retryable = False

    def flags(self) -> dict[str, object]:
        """The fields that every error's body has, since SageMaker passes on no header."""
        return {"code": self.code, **({"retryable": True} if self.retryable else {})}


class InvalidRequest(RequestError):
    status = 400
    code = "invalid_request"


class UnknownQuestion(InvalidRequest):
    code = "unknown_question"


class TooLong(InvalidRequest):
    code = "max_tokens_exceeded"


class TooSlow(TooLong):
    """Within the token limits, but more than this instance can evaluate before the deadline."""


class BodyTooLarge(InvalidRequest):
    code = "body_too_large"


class NotFound(RequestError):
    status = 404
    code = "not_found"


class UnsupportedMediaType(RequestError):
    status = 415
    code = "unsupported_media_type"


class Unavailable(RequestError):
    status = 503
    code = "unavailable"
    retryable = True


class Busy(Unavailable):
    code = "busy"


class EngineError(RequestError):
    """llama-server answered, but not with what was asked for."""
