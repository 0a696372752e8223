"""The dashboard's body, as CloudWatch receives it."""

import json
import re

import pytest

from decision_cdk import (
    Asynchronous,
    ChatEndpoint,
    DecisionEndpoint,
    EndpointDashboard,
    Model,
    Scaling,
)
from tests.cdk.synth import Synthesized, new_stack, refused, synth, text

DASHBOARD = "AWS::CloudWatch::Dashboard"
SAGEMAKERS = ["Latency", "Errors", "Load", "Instances", "Processors", "Memory"]
RUNTIMES = ["Token reuse", "Confidence", "Queue"]


def widgets(synthesized):
    body = json.loads(text(synthesized.one(DASHBOARD)["DashboardBody"]))
    return {w["properties"].get("title"): w["properties"] for w in body["widgets"]}


def graphs(synthesized):
    return {title: w["metrics"] for title, w in widgets(synthesized).items() if "metrics" in w}


def names(graph):
    return {line[1] for line in graph if len(line) > 1}


@pytest.fixture(scope="module")
def default():
    return synth(dashboard=True)


def test_it_shows_traffic_fleet_and_decisions_of_this_endpoint(default):
    name = default.one("AWS::SageMaker::Endpoint")["EndpointName"]
    shown = graphs(default)

    assert list(shown) == SAGEMAKERS + RUNTIMES
    assert names(shown["Token reuse"]) == {"TokensReused", "TokensEvaluated"}
    assert names(shown["Confidence"]) == {"TopProbability", "Decisions", "Reviews", "Fallbacks"}
    assert names(shown["Processors"]) == {"CPUUtilization"}
    lines = [line for graph in shown.values() for line in graph if len(line) > 1]
    assert {tuple(line[2:4]) for line in lines} == {("EndpointName", name)}
    assert len(widgets(default)["Alarms"]["alarms"]) == len(default.ids("AWS::CloudWatch::Alarm"))


def test_every_expression_refers_to_metrics_of_its_graph(default):
    used = {}
    for title, graph in graphs(default).items():
        expressions = " ".join(line[-1].get("expression", "") for line in graph)
        used[title] = set(re.findall(r"\b[a-z]\w*", expressions))
        assert used[title] <= {line[-1].get("id") for line in graph}

    assert used["Latency"] == {"p50", "p95", "p99"}


@pytest.mark.parametrize(
    ("kind", "props"),
    [
        (ChatEndpoint, {"instance_type": "ml.g6e.xlarge"}),
        (DecisionEndpoint, {"model": Model.STRANDS_DECIDER_2B}),
    ],
)
def test_awss_containers_get_no_graph_that_would_stay_empty(kind, props):
    shown = graphs(synth(kind, dashboard=True, **props))

    assert list(shown) == SAGEMAKERS
    assert names(shown["Processors"]) == {"CPUUtilization", "GPUUtilization"}


def test_an_asynchronous_endpoints_load_is_its_backlog():
    shown = graphs(synth(dashboard=True, asynchronous=Asynchronous()))

    assert "ApproximateBacklogSize" in names(shown["Load"])


def test_an_endpoint_that_sleeps_shows_the_calls_that_found_no_instance():
    shown = graphs(synth(dashboard=True, scaling=Scaling(min_instances=0)))

    assert "NoCapacityInvocationFailures" in names(shown["Errors"])


def test_an_imported_endpoint_gets_one_too():
    stack = new_stack()
    EndpointDashboard(stack, "Board", endpoint=DecisionEndpoint.from_endpoint_name(stack, "E", "e"))

    assert list(graphs(Synthesized(stack))) == SAGEMAKERS + RUNTIMES
    with refused("endpoint ('e') is not an endpoint"):
        EndpointDashboard(stack, "ByName", endpoint="e")
