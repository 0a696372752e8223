"""The construct's metrics are the ones that the runtime writes."""

import json

from aws_cdk import aws_cloudwatch as cloudwatch

from decision_cdk import DecisionEndpoint, Model
from decision_core.names import Metric
from decision_runtime.metrics import Metrics
from decision_runtime.settings import read_settings
from tests.cdk.synth import Synthesized, new_stack, refused, text

ARN = "arn:aws:sagemaker:eu-west-1:111122223333:endpoint/router"


def test_each_metric_that_the_runtime_writes_has_a_method(capfd):
    stack = new_stack()
    endpoints = [
        DecisionEndpoint(stack, "Router", endpoint_name="router"),
        DecisionEndpoint.from_endpoint_name(stack, "ByName", "router"),
        DecisionEndpoint.from_endpoint_arn(stack, "ByArn", ARN),
    ]
    metrics = Metrics(read_settings(Synthesized(stack).environment).endpoint_name)
    for metric in Metric:
        metrics.count(metric)
    metrics.flush()
    line = json.loads(capfd.readouterr().out.splitlines()[-1])
    [directive] = line["_aws"]["CloudWatchMetrics"]
    [dimensions] = directive["Dimensions"]

    for endpoint in endpoints:
        for metric, written in zip(Metric, directive["Metrics"], strict=True):
            offered = getattr(endpoint, f"metric_{metric.name.lower()}")()
            assert (offered.namespace, offered.metric_name, offered.dimensions) == (
                directive["Namespace"],
                written["Name"],
                {name: line[name] for name in dimensions},
            )


def test_the_token_reuse_of_two_endpoints_fits_one_graph():
    stack = new_stack()
    shares = [DecisionEndpoint.from_endpoint_name(stack, n, n).metric_token_reuse() for n in "ab"]
    cloudwatch.Dashboard(stack, "Board", widgets=[[cloudwatch.GraphWidget(left=shares)]])

    body = text(Synthesized(stack).one("AWS::CloudWatch::Dashboard")["DashboardBody"])
    assert (body.count("100 * reused_"), body.count("TokensReused")) == (2, 2)


def test_strands_has_only_sagemakers_metrics():
    endpoint = DecisionEndpoint(new_stack(), "Router", model=Model.STRANDS_DECIDER_2B)
    assert endpoint.metric_invocations().metric_name == "Invocations"
    with refused("does not report QueueTime"):
        endpoint.metric_queue_time()
