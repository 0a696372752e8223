"""One endpoint's health on one page."""

from collections.abc import Sequence

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

from decision_cdk._validation import InvalidProps
from decision_cdk.interface.decision_base import DecisionEndpointBase
from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.metrics import EndpointMode

_FULL_WIDTH = 24
_MAX_ALARMS = 100


class EndpointDashboard(Construct):
    """Latency, errors, load and instances, and for our runtime token reuse and confidence.

    It works on an imported endpoint too. Add graphs of your own to `dashboard`.
    """

    def __init__(self, scope: Construct, construct_id: str, *, endpoint: Endpoint) -> None:
        """:param endpoint: One that this app deploys, or one from a `from_*` method."""
        super().__init__(scope, construct_id)
        if not isinstance(endpoint, Endpoint):
            raise InvalidProps(
                f"{self.node.path}: endpoint ({endpoint!r}) is not an endpoint; "
                "for a name, use DecisionEndpoint.from_endpoint_name"
            )
        # Unnamed: a dashboard's name is shared by all regions, and so would collide between them.
        self.dashboard = cloudwatch.Dashboard(self, "Resource", default_interval=Duration.hours(3))
        # The backticks keep the name from being read as Markdown.
        self._add_title(f"# `{endpoint.physical_name}`")
        if alarms := [c for c in endpoint.node.find_all() if isinstance(c, cloudwatch.Alarm)]:
            self.dashboard.add_widgets(
                cloudwatch.AlarmStatusWidget(
                    title="Alarms", alarms=alarms[:_MAX_ALARMS], width=_FULL_WIDTH, height=2
                )
            )
        self._add_graphs(endpoint)
        if candidate := getattr(endpoint, "candidate", None):
            self._add_title("## The candidate")
            self._add_graphs(candidate)

    def _add_title(self, markdown: str) -> None:
        self.dashboard.add_widgets(
            cloudwatch.TextWidget(markdown=markdown, width=_FULL_WIDTH, height=1)
        )

    def _add_graphs(self, endpoint: Endpoint) -> None:
        self.dashboard.add_widgets(*_traffic(endpoint))
        is_serverless = endpoint.mode is EndpointMode.SERVERLESS
        self.dashboard.add_widgets(*_containers(endpoint) if is_serverless else _fleet(endpoint))
        if isinstance(endpoint, DecisionEndpointBase) and endpoint.runtime_metrics:
            self.dashboard.add_widgets(*_decisions(endpoint))


def _traffic(endpoint: Endpoint) -> list[cloudwatch.IWidget]:
    latency = [
        _scaled(endpoint.metric_model_latency(statistic=name), name, f"{name} / 1000", name)
        for name in ("p50", "p95", "p99")
    ]
    errors = [
        endpoint.metric_server_errors(label="Server (5xx)"),
        endpoint.metric_client_errors(label="Caller (4xx)"),
    ]
    load = [endpoint.metric_invocations(label="Requests")]
    if endpoint.mode is EndpointMode.ASYNCHRONOUS:
        pending = endpoint.metric_backlog(label="Backlog")
    elif endpoint.mode is EndpointMode.SERVERLESS:
        pending = endpoint.metric_concurrency_used(label="Share of the concurrency used")
    else:
        pending = endpoint.metric_concurrent_requests(label="Most in flight")
        errors.append(endpoint.metric_model_errors(label="All, with time-outs"))
    if endpoint.mode is EndpointMode.COMPONENT:
        errors.append(endpoint.metric_no_capacity(label="Found no instance"))
    return [
        _graph("Latency", "ms", latency),
        _graph("Errors", "requests", errors),
        _graph("Load", "requests", load, right=[pending]),
    ]


def _fleet(endpoint: Endpoint) -> list[cloudwatch.IWidget]:
    # SageMaker has no metric for the count, but each instance reports its memory once a minute.
    reports = endpoint.metric_memory_utilization(statistic="SampleCount")
    count = _scaled(reports, "reports", "FILL(reports, 0) * 60 / PERIOD(reports)", "Instances")
    processors = [endpoint.metric_cpu_utilization(label="CPU")]
    memory = [endpoint.metric_memory_utilization(label="Memory")]
    hardware = getattr(endpoint, "hardware", None)
    if hardware is None or hardware.gpus:
        processors.append(endpoint.metric_gpu_utilization(label="GPU"))
        memory.append(endpoint.metric_gpu_memory_utilization(label="GPU memory"))
    return [
        _graph("Instances", "instances", [count]),
        _graph("Processors", "%, 100 for each vCPU or GPU", processors),
        _graph("Memory", "%", memory),
    ]


def _containers(endpoint: Endpoint) -> list[cloudwatch.IWidget]:
    starts = _scaled(endpoint.metric_model_setup_time(), "setup", "setup / 1000", "Slowest")
    return [
        _graph("Cold starts", "ms", [starts]),
        _graph("Memory", "%", [endpoint.metric_memory_utilization(label="Memory")]),
    ]


def _decisions(endpoint: DecisionEndpointBase) -> list[cloudwatch.IWidget]:
    confidence = [
        endpoint.metric_top_probability(statistic=name, label=label)
        for name, label in (("Average", "Average"), ("p10", "Lowest tenth"))
    ]
    trouble = [
        endpoint.metric_refusals(label="Refused as busy"),
        endpoint.metric_engine_restarts(label="Engine restarts"),
    ]
    return [
        _graph("Token reuse", "%", [endpoint.metric_token_reuse()], top=100),
        _graph(
            "Confidence",
            "probability of the best option",
            confidence,
            top=1,
            right=[
                endpoint.metric_decisions(label="Decisions"),
                endpoint.metric_reviews(label="Flagged for review"),
                endpoint.metric_fallbacks(label="Answered by the fallback"),
            ],
        ),
        _graph("Queue", "ms", [endpoint.metric_queue_time(label="Wait, p95")], right=trouble),
    ]


def _scaled(
    metric: cloudwatch.Metric, name: str, expression: str, label: str
) -> cloudwatch.MathExpression:
    return cloudwatch.MathExpression(
        expression=expression, using_metrics={name: metric}, label=label, period=metric.period
    )


def _graph(
    title: str,
    unit: str,
    left: Sequence[cloudwatch.IMetric],
    *,
    right: Sequence[cloudwatch.IMetric] = (),
    top: float | None = None,
) -> cloudwatch.GraphWidget:
    return cloudwatch.GraphWidget(
        title=title,
        left=list(left),
        right=list(right),
        left_y_axis=cloudwatch.YAxisProps(label=unit, min=0, max=top, show_units=False),
        right_y_axis=cloudwatch.YAxisProps(min=0, show_units=False),
        width=_FULL_WIDTH // 3,
    )
