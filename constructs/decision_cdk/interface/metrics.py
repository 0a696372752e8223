"""The modes in which SageMaker hosts a model, and the metrics that it publishes in each."""

import re
from enum import StrEnum
from inspect import signature
from typing import Any, Protocol, TypedDict, Unpack, cast

from aws_cdk import Duration, Resource
from aws_cdk import aws_cloudwatch as cloudwatch

from decision_cdk._validation import InvalidProps
from decision_core.names import METRIC_DIMENSION, METRIC_NAMESPACE


class EndpointMode(StrEnum):
    """Decides how an endpoint is called, and which metrics it has."""

    REAL_TIME = "real-time"
    COMPONENT = "component"
    """Real time through one inference component, named as the endpoint. It can scale to zero."""
    ASYNCHRONOUS = "asynchronous"
    SERVERLESS = "serverless"


#: Users report the first from live endpoints. The documentation has the second.
SPELLINGS = ("InvocationsProcessed", "InvocationsProcesssed")
_INVOCATION_METRICS = "AWS/SageMaker"
_INSTANCE_METRICS = "/aws/sagemaker/Endpoints"
_QUEUE_METRICS = {
    "ApproximateAgeOfOldestRequest",
    "ApproximateBacklogSize",
    "ApproximateBacklogSizePerInstance",
    "HasBacklogWithoutCapacity",
}
_REAL_TIME_METRICS = {
    "ConcurrentRequestsPerModel",
    "InvocationModelErrors",
    "Invocations",
    "InvocationsPerInstance",
    "OverheadLatency",
}
_NO_CAPACITY = "NoCapacityInvocationFailures"
_CONCURRENCY_USED = "ServerlessConcurrentExecutionsUtilization"
_NOT_PUBLISHED = {
    EndpointMode.REAL_TIME: {*_QUEUE_METRICS, _NO_CAPACITY, _CONCURRENCY_USED},
    EndpointMode.COMPONENT: {*_QUEUE_METRICS, _CONCURRENCY_USED},
    EndpointMode.ASYNCHRONOUS: {*_REAL_TIME_METRICS, _NO_CAPACITY, _CONCURRENCY_USED},
    EndpointMode.SERVERLESS: {
        *_QUEUE_METRICS,
        *_REAL_TIME_METRICS - {"Invocations", "OverheadLatency"},
        *(f"{part}Utilization" for part in ("CPU", "Disk", "GPU", "GPUMemory")),
        _NO_CAPACITY,
    },
}
# The names that real-time metrics have in other modes.
_RENAMED = {
    (EndpointMode.COMPONENT, "ConcurrentRequestsPerModel"): "ConcurrentRequestsPerCopy",
    (EndpointMode.COMPONENT, "InvocationsPerInstance"): "InvocationsPerCopy",
    (EndpointMode.ASYNCHRONOUS, "Invocations"): SPELLINGS[0],
}


class TwoSpellings(cloudwatch.Metric):
    """A metric whose name AWS spells in two ways. Alarms and graphs use the one that has data."""

    def __init__(self, metric: cloudwatch.Metric, owner: str) -> None:
        """`owner` tells endpoints apart, since the expressions of one graph share their ids."""
        self._plain, self._owner = metric, owner
        super().__init__(
            metric_name=SPELLINGS[0], label=metric.label, color=metric.color, **self._common()
        )

    def with_(
        self, options: cloudwatch.MetricOptions | None = None, **props: Any
    ) -> cloudwatch.Metric:
        """The CDK's own calls arrive with `options`, and Python's with keywords."""
        if options is not None:
            props = {name: getattr(options, name) for name in signature(type(options)).parameters}
        return TwoSpellings(self._plain.with_(**props), self._owner)

    def to_metric_config(self) -> cloudwatch.MetricConfig:
        metric = self._plain
        suffix = re.sub(r"\W", "_", f"{metric.statistic}_{self._owner}")
        series = {
            f"processed{number}_{suffix}": cloudwatch.Metric(metric_name=name, **self._common())
            for number, name in enumerate(SPELLINGS)
        }
        return cloudwatch.MathExpression(
            expression=f"MAX([{', '.join(series)}])",
            using_metrics=dict(series),
            label=metric.label or SPELLINGS[0],
            color=metric.color,
            period=metric.period,
        ).to_metric_config()

    def _common(self) -> dict[str, Any]:
        props = ("namespace", "statistic", "period", "unit", "account", "region")
        return {prop: getattr(self._plain, prop) for prop in props} | {
            "dimensions_map": self._plain.dimensions
        }


class GraphOptions(TypedDict, total=False):
    label: str | None
    color: str | None


class MetricOptions(GraphOptions, total=False):
    """The options of `cloudwatch.MetricOptions`."""

    account: str | None
    region: str | None
    stack_account: str | None
    stack_region: str | None
    dimensions_map: dict[str, str] | None
    unit: cloudwatch.Unit | None
    id: str | None
    visible: bool | None


class MetricMethod(Protocol):
    def __call__(
        self,
        *,
        statistic: str = ...,
        period: Duration | None = None,
        **options: Unpack[MetricOptions],
    ) -> cloudwatch.Metric: ...


def metric_method(name: str, statistic: str, namespace: str = _INVOCATION_METRICS) -> MetricMethod:
    def method(
        self: "EndpointMetrics",
        *,
        statistic: str = statistic,
        period: Duration | None = None,
        **options: Unpack[MetricOptions],
    ) -> cloudwatch.Metric:
        return self.metric(name, statistic=statistic, period=period, namespace=namespace, **options)

    return cast(MetricMethod, method)


class EndpointMetrics(Resource):
    physical_name: str
    """The endpoint's name as plain text, which waits for nothing and needs no export."""
    variant_name: str
    mode: EndpointMode
    _region: str | None
    _account: str | None

    def metric(
        self,
        metric_name: str,
        *,
        statistic: str = "Average",
        period: Duration | None = None,
        namespace: str = _INVOCATION_METRICS,
        **options: Unpack[MetricOptions],
    ) -> cloudwatch.Metric:
        """Any metric of the endpoint, by the minute unless `period` says otherwise."""
        metric_name = str(_RENAMED.get((self.mode, metric_name), metric_name))
        metric = cloudwatch.Metric(
            namespace=namespace,
            metric_name=metric_name,
            dimensions_map=self._dimensions(namespace, metric_name),
            statistic=statistic,
            period=period or Duration.minutes(1),
            region=self._region,
            account=self._account,
        ).with_(**options)
        return TwoSpellings(metric, self.node.addr[-8:]) if metric_name in SPELLINGS else metric

    def _dimensions(self, namespace: str, name: str) -> dict[str, str]:
        if name in _NOT_PUBLISHED[self.mode]:
            raise InvalidProps(
                f"{self.node.path}: SageMaker publishes no {name} in {self.mode} mode"
            )
        if namespace == METRIC_NAMESPACE:
            return {METRIC_DIMENSION: self.physical_name}
        if name in _QUEUE_METRICS:
            return {"EndpointName": self.physical_name}
        if self.mode is EndpointMode.COMPONENT and namespace != _INSTANCE_METRICS:
            return {"InferenceComponentName": self.physical_name}
        return {"EndpointName": self.physical_name, "VariantName": self.variant_name}

    metric_invocations = metric_method("Invocations", "Sum")
    """Requests to the endpoint."""
    metric_invocations_per_instance = metric_method("InvocationsPerInstance", "Sum")
    """Requests, divided by the number of instances."""
    metric_client_errors = metric_method("Invocation4XXErrors", "Sum")
    """Requests that the container refused with a 4xx."""
    metric_server_errors = metric_method("Invocation5XXErrors", "Sum")
    """Requests that the container answered with a 5xx."""
    metric_model_errors = metric_method("InvocationModelErrors", "Sum")
    """Every request without a 2xx: 4xx, 5xx, timeouts and broken connections."""
    metric_model_latency = metric_method("ModelLatency", "p95")
    """Time in the container, in microseconds."""
    metric_overhead_latency = metric_method("OverheadLatency", "Average")
    """Time that SageMaker adds, in microseconds."""
    metric_concurrent_requests = metric_method("ConcurrentRequestsPerModel", "Maximum")
    """Requests in flight, queued ones and open streams included."""
    metric_backlog = metric_method("ApproximateBacklogSize", "Maximum")
    """Requests that an asynchronous endpoint has queued or is working on."""
    metric_queue_age = metric_method("ApproximateAgeOfOldestRequest", "Maximum")
    """Seconds that the oldest request has been in an asynchronous endpoint's queue."""
    metric_no_capacity = metric_method(_NO_CAPACITY, "Sum")
    """Requests that failed because an inference component had scaled to zero."""
    metric_concurrency_used = metric_method(_CONCURRENCY_USED, "Maximum")
    """The share of a serverless endpoint's `max_concurrency` that is in use, from 0 to 1."""
    metric_model_setup_time = metric_method("ModelSetupTime", "Maximum")
    """How long a serverless endpoint took to start a container, in microseconds."""
    metric_cpu_utilization = metric_method("CPUUtilization", "Average", _INSTANCE_METRICS)
    """Percent, up to 100 for each vCPU."""
    metric_memory_utilization = metric_method("MemoryUtilization", "Average", _INSTANCE_METRICS)
    """Percent."""
    metric_disk_utilization = metric_method("DiskUtilization", "Average", _INSTANCE_METRICS)
    """Percent."""
    metric_gpu_utilization = metric_method("GPUUtilization", "Average", _INSTANCE_METRICS)
    """Percent, up to 100 for each GPU."""
    metric_gpu_memory_utilization = metric_method(
        "GPUMemoryUtilization", "Average", _INSTANCE_METRICS
    )
    """Percent, up to 100 for each GPU."""
