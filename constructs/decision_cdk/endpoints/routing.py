"""Which instance gets a request."""

from dataclasses import dataclass

from aws_cdk.aws_sagemaker import CfnEndpointConfig

from decision_cdk._validation import Problems


@dataclass(frozen=True, kw_only=True)
class PrefixAwareRouting:
    """Sends requests that start alike to the same instance, which may have their state cached."""

    prefix_length: int = 1024
    """The bytes to compare, from the start of the body, up to 65,536. Default: 1024.

    The state must come first and be at least this long. The OpenAI route counts characters.
    """
    concurrency_threshold: int | None = None
    """Requests in flight at which another instance takes over. Default: twice the slots."""

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_count(
            "prefix_length", self.prefix_length, low=1024, high=65536, required=True
        )
        problems.check_count("concurrency_threshold", self.concurrency_threshold, high=1024)
        problems.raise_if_any("PrefixAwareRouting")


def routing_config(
    routing: PrefixAwareRouting | None, slots: int
) -> CfnEndpointConfig.RoutingConfigProperty:
    if routing is None:
        return CfnEndpointConfig.RoutingConfigProperty(
            routing_strategy="LEAST_OUTSTANDING_REQUESTS"
        )
    return CfnEndpointConfig.RoutingConfigProperty(
        routing_strategy="PREFIX_AWARE",
        prefix_aware_routing_config=CfnEndpointConfig.PrefixAwareRoutingConfigProperty(
            prefix_length=routing.prefix_length,
            # Waiting for one request is quicker than reading a long state again elsewhere.
            concurrency_threshold=routing.concurrency_threshold or 2 * slots,
        ),
    )
