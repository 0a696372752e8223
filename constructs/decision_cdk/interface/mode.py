"""The ways in which SageMaker hosts a model."""

from enum import StrEnum


class EndpointMode(StrEnum):
    """Decides how an endpoint is called, and which metrics it has."""

    REAL_TIME = "real-time"
    COMPONENT = "component"
    """Real time through one inference component, named as the endpoint. It can scale to zero."""
    ASYNCHRONOUS = "asynchronous"
    SERVERLESS = "serverless"
