"""How an endpoint is doing: its alarms, its recent traffic and the age of its base image."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from decision_cli.operating.endpoints import Endpoint, Variant
from decision_cli.operating.reader import Reader
from decision_cli.releasing.registry import Registry
from decision_client import UnavailableError
from decision_client.connections.failures import aws_errors
from decision_core.names import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from decision_core.provisioning.release import Place
from decision_lab.captures.span import DAY, HOUR, seconds_of

WINDOWS = {"last hour": HOUR, "last day": DAY}
# The first step of each of our Dockerfiles. What comes before it in a history is the base image.
_OUR_FIRST_STEP = re.compile(r"the base image has Python|rm -rf /opt/llama\.cpp/bin( # buildkit)?$")
_OF_SAGEMAKER = {
    "invocations": ("Invocations", "Sum"),
    "replies": ("Invocation4XXErrors", "SampleCount"),  # an asynchronous endpoint has only these
    "refused": ("Invocation4XXErrors", "Sum"),
    "server_errors": ("Invocation5XXErrors", "Sum"),
    "all_errors": ("InvocationModelErrors", "Sum"),
    "in_flight": ("ConcurrentRequestsPerModel", "Maximum"),
    "in_flight_on_copy": ("ConcurrentRequestsPerCopy", "Maximum"),
    "microseconds": ("ModelLatency", "p95"),
}
_OF_THE_RUNTIME = {
    "decisions": (Metric.DECISIONS, "Sum"),
    "reviews": (Metric.REVIEWS, "Sum"),
    "fallbacks": (Metric.FALLBACKS, "Sum"),
    "busy": (Metric.REFUSALS, "Sum"),
    "restarts": (Metric.ENGINE_RESTARTS, "Sum"),
    "first_model": (Metric.FIRST_MODEL_TIME, "p95"),
}


@dataclass(frozen=True, kw_only=True)
class Alarm:
    name: str
    state: str
    notifies: bool
    rolls_back: bool
    description: str


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """None is a figure that nothing was reported for."""

    requests: int
    refused: int
    """With a 4xx."""
    failed: int
    """With a 5xx, or with no reply."""
    most_in_flight: float | None
    p95_ms: float | None
    first_model_p95_ms: float | None
    decisions: int | None
    review_rate: float | None
    fallback_rate: float | None
    busy: int | None
    engine_restarts: int | None


def alarms_by_endpoint(reader: Reader) -> Mapping[str, list[Alarm]] | None:
    """Every alarm that watches an endpoint, whoever made it. None if they cannot be read."""
    with reader.optional("alarms"), aws_errors("cloudwatch:DescribeAlarms"):
        found = defaultdict(list)
        listing = reader.client("cloudwatch").get_paginator("describe_alarms")
        for alarm in listing.paginate(PaginationConfig={"PageSize": 100}).search("MetricAlarms[]"):
            actions, title = alarm.get("AlarmActions", []), alarm["AlarmName"]
            if any(":scalingPolicy:" in action for action in actions):
                continue  # autoscaling's own, which fire in the normal course of things
            for name in set(_watched_by(alarm)):
                found[name].append(
                    Alarm(
                        name=title,
                        state=alarm["StateValue"],
                        notifies=bool(actions and alarm.get("ActionsEnabled")),
                        rolls_back=title.startswith(f"{name}-rollback-"),
                        description=alarm.get("AlarmDescription", ""),
                    )
                )
        return found
    return None


def _watched_by(alarm: Mapping[str, Any]) -> Iterator[str]:
    queries = alarm.get("Metrics", ())
    for metric in (alarm, *(q["MetricStat"]["Metric"] for q in queries if "MetricStat" in q)):
        for dimension in metric.get("Dimensions", ()):
            if dimension["Name"] in ("EndpointName", "InferenceComponentName"):
                yield dimension["Value"].partition("/")[0]  # a candidate's is NAME/Candidate
    # The metric of an API does not name the endpoint behind it.
    yield from re.findall(r"`decisions status ([\w-]+)", alarm.get("AlarmDescription", ""))


def traffic(reader: Reader, endpoint: Endpoint, variant: Variant, seconds: int) -> Traffic:
    dimensions = {"EndpointName": endpoint.name, "VariantName": variant.name}
    if endpoint.mode == "component":
        dimensions = {"InferenceComponentName": endpoint.name}
    queries = list(_queries("AWS/SageMaker", dimensions, _OF_SAGEMAKER, seconds))
    if variant.metrics_name:
        ours = {METRIC_DIMENSION: variant.metrics_name}
        queries += _queries(METRIC_NAMESPACE, ours, _OF_THE_RUNTIME, seconds)
    end, points = 60 * (int(time.time()) // 60 + 1), defaultdict[str, list[float]](list)
    with aws_errors("cloudwatch:GetMetricData"):
        listing = reader.client("cloudwatch").get_paginator("get_metric_data")
        pages = listing.paginate(MetricDataQueries=queries, StartTime=end - seconds, EndTime=end)
        for result in pages.search("MetricDataResults[]"):
            if result["StatusCode"] not in ("Complete", "PartialData"):  # the latter has more pages
                raise UnavailableError(f"cloudwatch:GetMetricData: {result['StatusCode']}")
            points[result["Id"]] += result["Values"]

    def total(key: str) -> int:
        return round(sum(points[key]))

    def share(key: str) -> float | None:
        return total(key) / total("decisions") if points[key] and total("decisions") else None

    return Traffic(
        requests=max(total("invocations"), total("replies")),
        refused=total("refused"),
        failed=max(total("server_errors"), total("all_errors") - total("refused")),
        most_in_flight=max(points["in_flight"] + points["in_flight_on_copy"], default=None),
        p95_ms=max((each / 1000 for each in points["microseconds"]), default=None),
        first_model_p95_ms=max(points["first_model"], default=None),
        decisions=total("decisions") if variant.metrics_name else None,
        review_rate=share("reviews"),
        fallback_rate=share("fallbacks"),
        busy=total("busy") if variant.metrics_name else None,
        engine_restarts=total("restarts") if variant.metrics_name else None,
    )


def _queries(
    namespace: str,
    dimensions: Mapping[str, str],
    metrics: Mapping[str, tuple[str, str]],
    seconds: int,
) -> Iterator[dict[str, Any]]:
    pairs = [{"Name": name, "Value": value} for name, value in dimensions.items()]
    for key, (name, statistic) in metrics.items():
        metric = {"Namespace": namespace, "MetricName": name, "Dimensions": pairs}
        yield {"Id": key, "MetricStat": {"Metric": metric, "Period": seconds, "Stat": statistic}}


def base_image_built(reader: Reader, image: str) -> float | None:
    """When the base image got its last layer. Its history survives our builds, and any copy."""
    repository, _, digest = image.partition("@")
    if not digest:
        return None
    ecr = reader.client("ecr")
    place = Place(region=ecr.meta.region_name, repository=repository, bucket="", key_arn=None)
    built = None
    for step in Registry(ecr, place).history(digest):
        if _OUR_FIRST_STEP.search(step.get("created_by", "")):
            break
        if "created" in step and not step.get("empty_layer"):
            built = step["created"]
    try:
        return seconds_of(built) if built else None
    except ValueError:  # a reproducible build dates everything to 1970
        return None
