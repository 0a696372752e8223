"""How an endpoint is called. SageMaker's refusal of a wrong way tells the right one."""

from dataclasses import dataclass

from decision_client.connections import ConnectionOptions
from decision_client.connections.aws import checked_name
from decision_client.errors import ConfigurationError, EndpointError


@dataclass(frozen=True)
class Mode:
    component: str | None = None
    asynchronous: bool = False

    @classmethod
    def first(cls, options: ConnectionOptions) -> "Mode":
        """The one to try before any refusal."""
        if isinstance(asynchronous := options.asynchronous, str):
            raise ConfigurationError(f"asynchronous ({asynchronous!r}) must be True or False")
        mode = cls(options.inference_component, asynchronous or options.async_input is not None)
        if mode.component is not None:
            checked_name("inference_component", mode.component)
            if mode.asynchronous:
                raise ConfigurationError("an asynchronous endpoint has no inference component")
        return mode

    def corrected(self, refusal: EndpointError, endpoint: str) -> "Mode":
        """Itself, if the refusal is about something else."""
        if refusal.body is not None:  # the container's, which may quote the caller's text
            return self
        if "Inference Component Name header is required" in str(refusal):
            return Mode(component=endpoint)  # as the constructs name it
        if "Inference Component Name header is not allowed" in str(refusal):
            return Mode()
        if "does not support this inference type" in str(refusal):
            return Mode(asynchronous=not self.asynchronous)
        return self
