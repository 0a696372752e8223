"""A model from `decisions train` is hosted like any other, with defaults that suit it."""

import pytest
from aws_cdk import Duration
from aws_cdk import aws_s3 as s3

from decision_cdk import (
    Alarms,
    Asynchronous,
    ChatEndpoint,
    DecisionBatch,
    DecisionEndpoint,
    EngineSettings,
    Layout,
    Model,
    PrefixAwareRouting,
    Scaling,
)
from decision_core.calibration import Scoring
from decision_core.classifier import KEY
from tests.cdk.synth import ALARM, SCALING, Synthesized, new_stack, refused, synth
from tests.cdk.test_app import HUB, only
from tests.cdk.trained_header import calibration_for, on_hub, trained, write_trained

ELSEWHERE = on_hub(trained=True)


def test_a_local_file_gets_a_small_instance_and_no_compile(tmp_path):
    template = synth(model=trained(tmp_path))

    assert template.variant["InstanceType"] == "ml.c6i.large"
    assert template.ids("Custom::EngineImage") == []
    assert template.environment["SEMIF_GGUF_PATH"] == "/opt/ml/model/team.gguf"
    assert "SM_LLAMA_CPP_PARALLEL" not in template.environment


def test_a_file_elsewhere_gets_those_defaults_when_it_is_said_to_be_trained():
    stack = new_stack()
    bucket = s3.Bucket.from_bucket_name(stack, "Ours", "ours")
    models = [
        ELSEWHERE,
        Model.from_s3(bucket, "team.gguf", version_id="1", trained=True),
        Model.from_s3_archive(bucket, "model.tar.gz", version_id="1", trained=True),
    ]
    hosts = [DecisionEndpoint(stack, f"E{n}", model=model) for n, model in enumerate(models)]
    hosts.append(DecisionBatch(stack, "Batch", model=ELSEWHERE))

    assert {host.hardware.instance_type for host in hosts} == {"ml.c6i.large"}
    assert only(**HUB, model_trained="true").variant["InstanceType"] == "ml.c6i.large"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda found: found | {f"{KEY}.arrays": "AAAA"}, "its classifier is damaged"),
        (lambda found: found | {KEY: '{"version": 99}'}, "format version 99…upgrade the library"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(tmp_path, edit, message):
    with refused(f"team.gguf…{message}"):
        trained(tmp_path, edit=edit)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    path = write_trained(tmp_path / "team.gguf")
    path.write_bytes(path.read_bytes()[:-20])
    with refused("team.gguf…cut short"):
        Model.from_file(path)


@pytest.mark.parametrize(
    ("props", "metric", "target"),
    [
        ({}, "CPUUtilization", 60),
        ({"instance_type": "ml.c7g.xlarge"}, "CPUUtilization", 240),
        ({"instance_type": "ml.c7g.xlarge", "engine": EngineSettings(threads=2)}, "CPU", 120),
        ({"scaling": Scaling(target_concurrency=3)}, "ConcurrentRequestsPerModel", 3),
        ({"scaling": Scaling(min_instances=0)}, "ConcurrentRequestsPerCopy", 16),
        ({"instance_type": "ml.g6.xlarge"}, "ConcurrentRequestsPerModel", 16),
        ({"asynchronous": Asynchronous()}, "Backlog", 16),
    ],
)
def test_it_scales_on_the_processor_where_that_shows_the_load(props, metric, target):
    scaling = synth(model=ELSEWHERE, **props).one(SCALING)
    assert metric in scaling["Metric"]
    assert scaling["TargetValue"] == target


@pytest.mark.parametrize(("latency", "seconds"), [(None, 5), (Duration.seconds(1), 1)])
def test_its_alarms_expect_quick_answers_and_may_count_reviews(latency, seconds):
    template = synth(model=ELSEWHERE, alarms=Alarms(latency=latency, review_percent=20))

    slow = [each for each in template.all(ALARM) if each.get("MetricName") == "ModelLatency"]
    assert [alarm["Threshold"] for alarm in slow] == [seconds * 1_000_000] * 2
    assert template.named("RouterAlarmsReviews")["Threshold"] == 20


@pytest.mark.parametrize(
    ("props", "name"),
    [
        ({"instruction": "Decide."}, "instruction"),
        ({"layout": Layout.QUESTION_FIRST}, "layout"),
        ({"orders": 2}, "orders"),
        ({"cache_mib": 64}, "cache_mib"),
        ({"engine": EngineSettings(parallel=2)}, "engine.parallel"),
        ({"engine": EngineSettings(extra_flags={"top-k": 2})}, "engine.extra_flags"),
        ({"repeatable": True}, "repeatable"),
        ({"routing": PrefixAwareRouting()}, "routing"),
    ],
)
def test_a_prop_that_cannot_apply_is_refused(props, name):
    with refused(f"{name} has no effect on…a trained model"):
        synth(model=ELSEWHERE, **props)


def test_it_cannot_chat_or_be_native_too():
    with refused("cannot chat"):
        synth(ChatEndpoint, model=ELSEWHERE)
    with refused("native and trained are two kinds"):
        on_hub(native=True, trained=True)


@pytest.mark.parametrize("model", [ELSEWHERE, on_hub()], ids=["declared", "undeclared"])
def test_it_takes_only_a_calibration_that_was_fitted_on_it(tmp_path, model):
    own = calibration_for(tmp_path, Scoring.of_trained(model.sha256))
    assert "trained-v1" in synth(model=model, calibration=own).environment["SEMIF_CALIBRATION"]
    with refused("calibration does not apply here…model_sha256"):
        synth(model=model, calibration=calibration_for(tmp_path, Scoring.of_trained("f" * 64)))


def test_reviewers_see_the_encoder_its_licence_and_the_questions(tmp_path):
    stack = new_stack()
    endpoint = DecisionEndpoint(stack, "Router", model=trained(tmp_path, name="{{resolve:x}}"))
    shown = {key: output.value for key, output in endpoint.outputs.items()}

    assert shown["Encoder"] == "acme/encoder at abc"
    assert shown["Licence"] == "apache-2.0"
    assert shown["Questions"] == "from 900 cases: ((resolve:x)) (3 options)"
    assert shown["HourlyCost"].startswith("0.10 to 0.20 USD")
    [handle] = Synthesized(stack).by_id("AWS::CloudFormation::WaitConditionHandle").values()
    assert handle["Metadata"]["DecisionEndpoints"]["Questions"] == shown["Questions"]


def test_an_encoder_that_forbids_commercial_use_must_be_accepted(tmp_path):
    model = trained(tmp_path, licence="cc-by-nc-4.0")
    with refused("model (team.gguf) is licensed under cc-by-nc-4.0…accept_licence"):
        synth(model=model)
    template = synth(model=model, accept_licence="CC-BY-NC-4.0").template
    assert "cc-by-nc-4.0 (no commercial use)" in str(template["Outputs"])
