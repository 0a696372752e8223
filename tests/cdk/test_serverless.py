"""SageMaker Serverless Inference."""

import json

import pytest
from aws_cdk import Duration, Environment
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_s3 as s3

import decision_cdk as cdk
from decision_cdk import DecisionEndpoint, EndpointMode, Model, Serverless
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import (
    ALARM,
    CONFIG,
    ENDPOINT,
    MODEL,
    SCALING,
    Synthesized,
    metrics_of,
    new_stack,
    refused,
    synth,
    text,
)
from tests.cdk.test_app import HUB, only, stacks
from tests.cdk.trained_header import on_hub
from tests.support.stand_ins import serverless as aws
from tests.support.stand_ins.api_model import Refused

TRAINED = on_hub(trained=True, size_bytes=50_000_000)
# AWS calls its list exhaustive.
PUBLISHED = {
    "Invocation4XXErrors",
    "Invocation5XXErrors",
    "Invocations",
    "MemoryUtilization",
    "ModelLatency",
    "ModelSetupTime",
    "OverheadLatency",
    "ServerlessConcurrentExecutionsUtilization",
}


def serverless(stack=None, **props):
    usual = {"model": TRAINED, "serverless": Serverless()}
    return DecisionEndpoint(stack or new_stack(), "Router", **usual | props)


@pytest.fixture(scope="module")
def template():
    return Synthesized(serverless(dashboard=True).stack)


def test_sagemakers_rules_accept_it_and_refuse_an_instances_settings(template):
    aws.check_config(template.one(CONFIG), template.one(MODEL))
    aws.check_endpoint(template.one(ENDPOINT), template.variant, None, [])
    assert template.variant["ServerlessConfig"] == {"MemorySizeInMB": 2048, "MaxConcurrency": 5}
    assert template.ids(SCALING) == []

    usual = synth(model=TRAINED)
    with pytest.raises(Refused, match="network isolation"):
        aws.check_config(template.one(CONFIG), usual.one(MODEL))
    with pytest.raises(Refused, match="instance-based"):
        aws.check_endpoint(template.one(ENDPOINT), template.variant, usual.variant, [])
    assert template.one(ENDPOINT)["EndpointName"] != usual.one(ENDPOINT)["EndpointName"]


def test_a_language_model_gets_a_new_accounts_quota_and_one_slot_and_counts_its_own_cores():
    template = synth(model=on_hub(size_bytes=200_000_000), serverless=Serverless())

    aws.check_endpoint(template.one(ENDPOINT), template.variant, None, [])
    assert template.variant["ServerlessConfig"]["MemorySizeInMB"] == 3072
    assert template.environment["SM_LLAMA_CPP_PARALLEL"] == "1"
    assert "SEMIF_THREADS" not in template.environment


@pytest.mark.parametrize(
    ("props", "memory_mib"),
    [
        ({"model": on_hub(trained=True)}, 2048),
        ({"model": on_hub(trained=True, size_bytes=1_600_000_000)}, 3072),
        ({"fallback": on_hub("b", size_bytes=200_000_000)}, 3072),
        ({"model": Model.JULIA_1, "max_tokens": 1024}, 3072),
        ({"model": Model.JULIA_1}, 6144),
        ({"model": on_hub(size_bytes=2_000_000_000)}, 6144),  # It would fit, but not its slot.
        ({"model": on_hub()}, 6144),
        ({"serverless": Serverless(memory_mib=4096)}, 4096),
    ],
)
def test_more_memory_than_a_new_account_may_have_is_a_last_resort_and_warned_of(props, memory_mib):
    stack = serverless(**props).stack

    assert Synthesized(stack).variant["ServerlessConfig"]["MemorySizeInMB"] == memory_mib
    warnings = our_warnings(stack, "serverless-memory")
    assert len(warnings) == (memory_mib > aws.MAX_MEMORY_MB)
    assert all("Memory size in MB per serverless endpoint" in each for each in warnings)


def test_alarms_and_the_dashboard_use_only_metrics_that_exist(template):
    watched = {name for alarm in template.all(ALARM) for name in metrics_of(alarm)}
    body = text(template.one("AWS::CloudWatch::Dashboard")["DashboardBody"])
    rows = [row for w in json.loads(body)["widgets"] for row in w["properties"].get("metrics", [])]
    drawn = {row[1] for row in rows if "sagemaker" in str(row[0]).lower() and len(row) > 1}

    assert watched == {
        "Invocation4XXErrors",
        "Invocation5XXErrors",
        "ModelLatency",
        "ServerlessConcurrentExecutionsUtilization",
    }
    assert drawn == PUBLISHED - {"OverheadLatency"}


def test_an_imported_one_offers_those_metrics_and_no_openai_route():
    theirs = cdk.Endpoint.from_endpoint_name(new_stack(), "It", "it", mode=EndpointMode.SERVERLESS)
    offered = set()
    for name in (name for name in dir(theirs) if name.startswith("metric_")):
        try:
            offered.add(getattr(theirs, name)().metric_name)
        except cdk.InvalidProps:
            continue

    assert offered == PUBLISHED
    with refused("OpenAI route only for endpoints with instances"):
        _ = theirs.openai_base_url


@pytest.mark.parametrize(("warm", "idle"), [(0, "0.00"), (2, "0.07")])
def test_reviewers_see_the_cost_and_that_isolation_is_off(warm, idle):
    template = synth(model=TRAINED, serverless=Serverless(provisioned_concurrency=warm))
    [handle] = template.by_id("AWS::CloudFormation::WaitConditionHandle").values()
    facts = handle["Metadata"]["DecisionEndpoints"]

    assert facts["HourlyCost"].startswith(f"{idle} USD when idle, and up to 0.72")
    assert facts["Instances"].endswith("without network isolation")
    assert template.variant["ServerlessConfig"].get("ProvisionedConcurrency", 0) == warm


IMPOSSIBLE = {
    "instance_type": lambda stack: "ml.c6i.large",
    "scaling": lambda stack: cdk.Scaling(),
    "deployment": lambda stack: cdk.Deployment.blue_green(),
    "asynchronous": lambda stack: cdk.Asynchronous(),
    "routing": lambda stack: cdk.PrefixAwareRouting(),
    "network": lambda stack: cdk.Network(vpc=ec2.Vpc(stack, "Vpc")),
    "data_capture": lambda stack: cdk.DataCapture(bucket=s3.Bucket(stack, "Audit")),
    "volume_size_gb": lambda stack: 50,
    "startup_timeout": lambda stack: Duration.minutes(5),
    "download_timeout": lambda stack: Duration.minutes(5),
    "capacity_timeout": lambda stack: Duration.minutes(5),
}


@pytest.mark.parametrize("prop", IMPOSSIBLE)
def test_what_it_cannot_do_is_refused(prop):
    stack = new_stack()
    with refused(f"remove {prop} or serverless, because a serverless endpoint"):
        serverless(stack, **{prop: IMPOSSIBLE[prop](stack)})


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"serverless": True}, "serverless (True) is not valid; write it like Serverless()"),
        ({"model": Model.CLEF}, "of memory, and serverless has 6144; …use an instance"),
        ({"model": Model.STRANDS_DECIDER_2B}, "serverless has no GPU"),
        ({"model": "kev-4b"}, "write it like Model.KEV_4B"),
        ({"model": Model.JULIA_1, "max_tokens": "many"}, "max_tokens ('many')"),
        ({"max_body_bytes": 5_000_000}, "more than a serverless endpoint takes"),
        ({"alarms": cdk.Alarms(concurrent_requests=3)}, "has no metric on a serverless"),
        ({"model": on_hub(), "engine": cdk.EngineSettings(parallel=2)}, "one request at a time"),
    ],
)
def test_a_model_or_a_setting_that_does_not_suit_is_refused(props, message):
    with refused(message):
        serverless(**props)


def test_an_uncompressed_artifact_is_refused():
    stack = new_stack()
    with refused("a serverless endpoint takes only an archive; make it with archive=True"):
        serverless(stack, model=cdk.ModelArtifact(stack, "Weights", model=TRAINED))


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"memory_mib": 1500}, "memory_mib (1500) is not valid; use one of 1024, 2048"),
        ({"max_concurrency": 201}, "max_concurrency (201)"),
        ({"provisioned_concurrency": 6}, "is above max_concurrency (5)"),
    ],
)
def test_sizes_that_sagemaker_refuses(props, message):
    with refused(message):
        Serverless(**props)


@pytest.mark.parametrize(
    ("region", "model", "expected"),
    [
        ("eu-west-1", TRAINED, []),
        ("eu-central-2", TRAINED, ["did not list eu-central-2"]),
        ("eu-west-1", Model.QWEN3_5_4B, ["3 minutes to start", "Memory size in MB"]),
    ],
)
def test_a_region_without_it_and_a_large_model_get_a_warning(region, model, expected):
    stack = new_stack(env=Environment(region=region))
    serverless(stack, model=model)
    warnings = our_warnings(stack)
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))


def test_context_turns_it_on_and_sizes_it():
    template = only(**HUB, serverless="true", serverless_memory_mib="3072")
    assert template.variant["ServerlessConfig"] == {"MemorySizeInMB": 3072, "MaxConcurrency": 5}


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"serverless_max_concurrency": "3"}, "has no effect without -c serverless=true"),
        ({"serverless": "true", "max_instances": "3"}, "max_instances ('3') has no effect beside"),
        ({"serverless": "true", "stacks": "DecisionGpu"}, "has no GPU"),
        ({"serverless": "true", "stacks": "ChatCpu"}, "has no effect on ChatCpu"),
    ],
)
def test_context_that_contradicts_it_is_refused(context, message):
    with refused(message):
        stacks(**context)
