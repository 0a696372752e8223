"""Deploy checks and a calibration reach the runtime through the environment."""

import json
from dataclasses import replace

import pytest
from aws_cdk import Aws

from decision_cdk import Alarms, ChatEndpoint, Check, DecisionEndpoint, Layout, Model
from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Temperature
from decision_lab.calibration.api import MAX_BYTES
from decision_runtime.api import semif
from decision_runtime.settings import read_settings
from tests.cdk.synth import MODEL, metrics_of, new_stack, refused, synth

CHECK = {
    "state": "I was charged twice.",
    "question": "Which team?",
    "options": ["billing", "other"],
    "expected": "billing",
}
RULE = Rule(questions=["ab" * 8], method=Temperature(1.5), threshold=0.8)
FITTED = Calibration(
    scoring=Scoring.of(model_sha256=Model.QWEN3_5_4B.sha256, native=False), rules=[RULE]
)


@pytest.fixture
def saved(tmp_path):
    def save(calibration=FITTED, encoding="utf-8"):
        path = tmp_path / "calibración.json"
        content = json.dumps(
            calibration.to_json() | {"note": "größe"}, indent=2, ensure_ascii=False
        )
        path.write_bytes(content.replace("\n", "\r\n").encode(encoding))
        return path

    return save


def container_settings(endpoint):
    return read_settings(endpoint.cfn_model.primary_container.environment)


def test_both_reach_the_runtime_and_change_only_the_model(saved):
    state = {"text": "{{resolve:ssm:x}} ${y} 日本語 " * 100}
    options = {"billing": "Payments", "other": "The rest"}
    checks = [
        Check(**CHECK),
        Check(**CHECK | {"state": state, "options": options, "id": "long", "min_probability": 0.9}),
    ]
    template = synth(checks=checks, calibration=saved())
    settings = read_settings(template.environment)
    assert settings.model.calibration == FITTED
    first, second = (
        semif.parse({"decision": check}, 1).decision for check in settings.model.checks
    )
    assert (first.id, second.id, second.state) == ("check-1", "long", state)
    assert {option.id: option.description for option in second.options} == options
    assert settings.model.checks[1]["min_probability"] == 0.9
    assert template.changed_from(synth()) == {MODEL, "AWS::CloudFormation::WaitConditionHandle"}


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"expected": "sales"}, "expected ('sales') is not an option"),
        ({"options": ["billing"]}, "2 to 255 different"),
        ({"options": ["billing", "billing"]}, "2 to 255 different"),
        ({"options": "billing"}, "2 to 255 different"),
        ({"state": ""}, "state ('') is not valid"),
        ({"state": {"when": object()}}, "cannot be written as JSON"),
        ({"state": f"In {Aws.REGION}"}, "deploy-time value"),
        ({"question": " "}, "question (' ') has no text"),
        ({"min_probability": 90}, "from 0 to 1"),
    ],
)
def test_a_check_that_cannot_be_asked(props, message):
    with refused(f"Check: …{message}"):
        Check(**CHECK | props)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_calibration_is_read_however_it_was_saved(saved, encoding):
    endpoint = DecisionEndpoint(new_stack(), "Router", calibration=str(saved(encoding=encoding)))
    assert container_settings(endpoint).model.calibration == FITTED


@pytest.mark.parametrize(
    ("props", "message"),
    [
        (
            {
                "model": Model.from_hugging_face(
                    "a/b", file="c.gguf", revision="a" * 40, sha256="b" * 64
                )
            },
            "model_sha256…bbbb",
        ),
        ({"layout": Layout.QUESTION_FIRST}, "state-first-v1…question-first-v1"),
        ({"instruction": "Be brief."}, "instruction_sha256"),
        ({"orders": 2}, "orders 1, and the endpoint has 2"),
    ],
)
def test_a_calibration_for_another_endpoint(saved, props, message):
    with refused(f"calibration does not apply here…{message}"):
        DecisionEndpoint(new_stack(), "Router", calibration=saved(), **props)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read at …No such file"),
        (b"", "is not JSON"),
        (b"\x89PNG\xff", "is not JSON"),
        (b"[" * 10**5, "is not JSON"),
        (b'{"rules": []}', "not a file that `decisions calibrate` wrote"),
    ],
    ids=["missing", "empty", "binary", "deep", "other"],
)
def test_a_file_that_is_no_calibration(tmp_path, content, message):
    path = tmp_path / "file.json"
    if content is not None:
        path.write_bytes(content)
    with refused(f"calibration (…file.json')…{message}"):
        DecisionEndpoint(new_stack(), "Router", calibration=path)


def test_a_calibration_for_an_adjusted_prompt_is_left_to_the_container(saved):
    adjusted = replace(FITTED, scoring=replace(FITTED.scoring, prompt_version="state-first-v2"))
    endpoint = DecisionEndpoint(new_stack(), "Router", calibration=saved(adjusted))
    assert container_settings(endpoint).model.calibration == adjusted


def test_the_largest_calibration_that_the_command_writes_can_be_deployed(saved):
    def pooled(count):
        questions = [f"{number:016x}" for number in range(count)]
        return replace(FITTED, rules=[replace(RULE, questions=questions)])

    def size(count):
        return len(json.dumps(pooled(count).to_json(), separators=(",", ":")))

    largest = pooled(1 + (MAX_BYTES - size(1)) // (size(2) - size(1)))
    template = synth(calibration=saved(largest), instance_type="ml.g6e.xlarge")

    assert read_settings(template.environment).model.calibration == largest


def test_what_is_too_large_for_the_environment_is_named(saved):
    with refused("SageMaker allows…calibrate fewer questions"):
        DecisionEndpoint(
            new_stack(), "Router", calibration=saved(replace(FITTED, rules=[RULE] * 500))
        )
    with refused("SageMaker allows…fewer or shorter checks"):
        DecisionEndpoint(new_stack(), "Router", checks=[Check(**CHECK | {"state": "x" * 40_000})])


def test_strands_takes_neither():
    with refused("checks has no effect on a Strands Decider"):
        DecisionEndpoint(
            new_stack(), "Router", model=Model.STRANDS_DECIDER_2B, checks=[Check(**CHECK)]
        )


def test_the_review_alarm_needs_a_threshold_to_flag_by(saved):
    alarms = Alarms(review_percent=20)
    alarm = synth(calibration=saved(), alarms=alarms).named("RouterAlarmsReviews")
    assert (alarm["Threshold"], set(metrics_of(alarm))) == (20, {"Reviews", "Decisions"})
    never = saved(replace(FITTED, rules=[replace(RULE, threshold=None)]))
    for kind, props in ((DecisionEndpoint, {"calibration": never}), (ChatEndpoint, {})):
        with refused("review_percent (20) would never fire"):
            kind(new_stack(), "Router", alarms=alarms, **props)
