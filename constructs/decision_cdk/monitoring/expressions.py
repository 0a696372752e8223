"""The metric math that alarms watch.

CloudWatch reads a point that only one of two series lacks as 0, and drops a division by zero.
"""

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch

from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.metrics import EndpointMode
from decision_core.names import METRIC_NAMESPACE, Metric

# Each reply reports a 1 or a 0, so the sample count is the number of replies in every mode.
_CLIENT_ERRORS = "Invocation4XXErrors"
# Fewer than this are somebody's experiment, whatever share of the traffic they are.
_FEWEST = 5
_PERIOD = Duration.minutes(5)


def failed_percent(endpoint: Endpoint, config_name: str | None = None) -> cloudwatch.IMetric:
    """Requests that fail through no fault of the caller. Each metric, averaged, is a share."""
    names, share = {"server": "Invocation5XXErrors"}, "server"
    if endpoint.mode in (EndpointMode.REAL_TIME, EndpointMode.COMPONENT):
        # A dead or hung container sends no 5xx. Only InvocationModelErrors counts that, and it
        # counts 4xx too. FILL keeps the 5xx in view wherever SageMaker does not publish it.
        names |= {"failed": "InvocationModelErrors", "refused": _CLIENT_ERRORS}
        share = "IF(FILL(failed, 0) - refused > server, FILL(failed, 0) - refused, server)"
    shares = {key: of_fleet(endpoint, name, "Average", config_name) for key, name in names.items()}
    return _math(f"100 * {share}", "Failed requests (%)", shares)


def refused_percent(endpoint: Endpoint) -> cloudwatch.IMetric:
    refused, replies = (of_fleet(endpoint, _CLIENT_ERRORS, each) for each in ("Sum", "SampleCount"))
    return _percent(refused, replies, "Refused with a 4xx (%)")


def fallback_percent(endpoint: Endpoint) -> cloudwatch.IMetric:
    fallbacks, answers = (
        endpoint.metric(name, statistic="Sum", namespace=METRIC_NAMESPACE)
        for name in (Metric.FALLBACKS, Metric.DECISIONS)
    )
    return _percent(fallbacks, answers, "Answered by the fallback (%)")


def refused_jump(endpoint: Endpoint, config_name: str) -> cloudwatch.IMetric:
    """How many percentage points more of its requests one fleet has refused than the others.

    An alarm cannot look back in time, so running sums carry the old fleet's share across the
    switch. AWS warns that they start wherever the alarm's window does, which is harmless to a
    share. Without an old fleet in the window there is nothing to compare, and the value is 0.
    """
    metrics = {
        f"{whose}_{what}": of_fleet(endpoint, _CLIENT_ERRORS, statistic, config)
        for whose, config in (("new", config_name), ("all", None))
        for what, statistic in (("refused", "Sum"), ("replies", "SampleCount"))
    }
    new = "RUNNING_SUM(new_refused) / RUNNING_SUM(new_replies)"
    old_replies = "RUNNING_SUM(all_replies - new_replies)"
    old = f"RUNNING_SUM(all_refused - new_refused) / {old_replies}"
    is_telling = f"(RUNNING_SUM(new_refused) >= {2 * _FEWEST}) * ({old_replies} > 0)"
    expression = f"IF({is_telling}, 100 * ({new} - {old}), 0)"
    return _math(expression, "More refused than before (points)", metrics)


def slower_of_two(
    endpoint: Endpoint, seconds: float, first_seconds: float, config_name: str | None
) -> cloudwatch.IMetric:
    """The latency of requests or of the first model, whichever is the larger share of its limit."""
    metrics = {
        "latency": of_fleet(endpoint, "ModelLatency", "p95", config_name),
        "first": endpoint.metric(
            Metric.FIRST_MODEL_TIME, statistic="p95", namespace=METRIC_NAMESPACE
        ),
    }
    whole, first = f"latency / {round(seconds * 1e6)}", f"first / {round(first_seconds * 1e3)}"
    if config_name:
        # A container does not know its fleet, so only the minutes in which no other serves count.
        for key, config in (("new_replies", config_name), ("all_replies", None)):
            metrics[key] = of_fleet(endpoint, _CLIENT_ERRORS, "SampleCount", config)
        first = f"(new_replies >= all_replies) * {first}"
    expression = f"100 * IF({first} > {whole}, {first}, {whole})"
    return _math(expression, "Latency (% of its limit)", metrics)


def of_fleet(
    endpoint: Endpoint, name: str, statistic: str, config_name: str | None = None
) -> cloudwatch.Metric:
    """One of SageMaker's metrics, for the instances of one EndpointConfig or for all."""
    metric = endpoint.metric(name, statistic=statistic)
    if config_name is None:
        return metric
    dimensions = {**(metric.dimensions or {}), "EndpointConfigName": config_name}
    return metric.with_(dimensions_map=dimensions)


def _percent(part: cloudwatch.Metric, whole: cloudwatch.Metric, label: str) -> cloudwatch.IMetric:
    expression = f"IF(part >= {_FEWEST}, 100 * part / whole, 0)"
    metrics = {"part": part.with_(period=_PERIOD), "whole": whole.with_(period=_PERIOD)}
    return _math(expression, label, metrics)


def _math(expression: str, label: str, metrics: dict[str, cloudwatch.Metric]) -> cloudwatch.IMetric:
    period = next(iter(metrics.values())).period
    return cloudwatch.MathExpression(
        expression=expression, using_metrics=dict(metrics), label=label, period=period
    )
