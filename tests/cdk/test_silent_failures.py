"""The alarms on refusals, the fallback and the API, evaluated on sample traffic."""

import re
import shlex

import pytest
from aws_cdk import Duration, Environment, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_sns as sns

from decision_cdk import (
    Alarms,
    Asynchronous,
    Candidate,
    ChatEndpoint,
    DecisionApi,
    DecisionEndpoint,
    Deployment,
    Model,
    Scaling,
    Serverless,
)
from decision_cli.main import build_parser
from stacks import add_stacks
from tests.cdk.annotations import our_warnings
from tests.cdk.metric_math import Samples
from tests.cdk.synth import ALARM, CONFIG, ENDPOINT, Synthesized, new_app, new_stack, synth, text

TRAINED = Model.from_hugging_face(
    "acme/team", file="team.gguf", revision="a" * 40, sha256="b" * 64, trained=True
)
CASCADE = {"model": TRAINED, "fallback": Model.JULIA_1, "endpoint_name": "router"}
OURS, VARIANT = {"EndpointName": "router"}, {"EndpointName": "router", "VariantName": "AllTraffic"}
MODES = {
    "real-time": ({}, VARIANT),
    "asynchronous": ({"asynchronous": Asynchronous()}, VARIANT),
    "serverless": ({"serverless": Serverless()}, VARIANT),
    "component": ({"scaling": Scaling(min_instances=0)}, {"InferenceComponentName": "router"}),
}
SWITCH = 70


@pytest.fixture(scope="module")
def cascade():
    stack = new_stack()
    endpoint = DecisionEndpoint(stack, "Router", **CASCADE, alarms=Alarms(review_percent=20))
    DecisionApi(stack, "Api", endpoint=endpoint)
    return Synthesized(stack)


def replies(good=0, refused=0, seconds=0.01, first_seconds=None):
    """One minute of one fleet."""
    return {
        "Invocation4XXErrors": [0] * good + [1] * refused,
        "ModelLatency": [seconds * 1e6] * (good + refused),
        "FirstModelTime": [1e3 * (first_seconds or seconds)] * good,
    }


def update(template, before, after):
    """Pairs of (old fleet, new fleet) for each minute, with `after` from the minute SWITCH on."""
    samples, new = Samples(), f"<{template.id(CONFIG)}.EndpointConfigName>"
    for minute in [(before, {})] * SWITCH + after:
        for config, metrics in zip(("old", new), minute, strict=True):
            for name, values in metrics.items():
                is_ours = name == "FirstModelTime"
                fleet = VARIANT | {"EndpointConfigName": config}
                for dimensions in [OURS] if is_ours else [VARIANT, fleet]:
                    samples.put(name, dimensions, values)
        samples.minutes += 1
    return samples


def steady(dimensions, minutes=20, **metrics):
    samples = Samples()
    for samples.minutes in range(minutes):
        for name, values in metrics.items():
            samples.put(name, dimensions, values)
    samples.minutes = minutes
    return samples


@pytest.mark.parametrize(
    ("before", "after", "minutes"),
    [
        pytest.param(replies(50), replies(0, 50), 2, id="refuses everybody"),
        pytest.param(replies(50), replies(30, 20), 2, id="lost one caller's question"),
        pytest.param(replies(2), replies(0, 2), 6, id="light traffic"),
        pytest.param(replies(20, 30), replies(0, 50), 2, id="over a background"),
        pytest.param(replies(50), replies(50), None, id="healthy"),
        pytest.param(replies(30, 20), replies(27, 23), None, id="steady background"),
        pytest.param(replies(5, 95), replies(3, 97), None, id="a careless caller dominates"),
        pytest.param(replies(0, 20), replies(0, 20), None, id="only a careless caller"),
        pytest.param(replies(0, 50), replies(50), None, id="the update is the fix"),
        pytest.param({}, replies(0, 50), None, id="nothing to compare with"),
    ],
)
def test_only_a_jump_in_refusals_rolls_an_update_back(cascade, before, after, minutes):
    samples = update(cascade, before, [({}, after)] * 80)
    firing = samples.firing(cascade.named("RouterRollbackClientErrors"))
    assert (firing[0] + 1 - SWITCH if firing else None) == minutes


def test_a_canary_is_compared_with_the_old_fleet_and_a_few_mistakes_are_no_jump(cascade):
    alarm = cascade.named("RouterRollbackClientErrors")
    canary = update(cascade, replies(100), [(replies(90), replies(0, 10))] * 5)
    by_hand = update(cascade, replies(1), [({}, replies(0, 3))] * 3 + [({}, replies(1))] * 7)
    assert (canary.firing(alarm)[0], by_hand.firing(alarm)) == (SWITCH + 1, [])


@pytest.mark.parametrize("mode", MODES)
def test_people_hear_of_refusals_in_every_mode(mode):
    props, dimensions = MODES[mode]
    alarm = synth(model=TRAINED, endpoint_name="router", **props).named("RouterAlarmsClientErrors")

    def fires(good, refused, minutes=20):
        return bool(steady(dimensions, minutes, **replies(good, refused)).firing(alarm))

    assert [fires(0, 100), fires(0, 1), fires(60, 40)] == [True] * 3
    assert [fires(80, 20), fires(100, 0), fires(0, 0), fires(0, 100, minutes=4)] == [False] * 4


def test_the_fallbacks_share_alarms_over_a_half(cascade):
    def fires(fallbacks, decisions):
        samples = steady(OURS, Fallbacks=[fallbacks], Decisions=[decisions])
        return bool(samples.firing(cascade.named("RouterAlarmsFallbacks")))

    assert [fires(100, 100), fires(1, 1), fires(51, 100)] == [True] * 3
    assert [fires(50, 100), fires(0, 100), fires(0, 0)] == [False] * 3
    for quiet in (synth(model=TRAINED), synth(**CASCADE, alarms=Alarms(fallback_percent=None))):
        assert not [key for key in quiet.ids(ALARM) if "Fallbacks" in key]


@pytest.mark.parametrize(
    ("model", "fallback"), [(TRAINED, Model.MINILM_RANKER), (Model.MINILM_RANKER, Model.JULIA_1)]
)
def test_beside_a_ranker_the_fallbacks_share_is_only_the_mix_of_requests(model, fallback):
    template = synth(model=model, fallback=fallback)
    assert not [key for key in template.ids(ALARM) if "Fallbacks" in key]


@pytest.mark.parametrize("name", ["RouterAlarmsLatency", "RouterRollbackLatency"])
@pytest.mark.parametrize(
    ("seconds", "first_seconds", "fires"), [(30, 0.01, False), (6, 6, True), (46, 0.01, True)]
)
def test_the_first_model_keeps_its_limit_beside_a_slow_fallback(
    cascade, name, seconds, first_seconds, fires
):
    after = [({}, replies(20, 0, seconds, first_seconds))] * 5
    assert bool(update(cascade, replies(20), after).firing(cascade.named(name))) is fires


def test_a_slow_old_first_model_does_not_block_the_update_that_fixes_it(cascade):
    slow, quick = replies(20, seconds=9), replies(20)
    samples = update(cascade, slow, [(slow, quick)] * 5 + [({}, quick)] * 5)
    assert samples.firing(cascade.named("RouterAlarmsLatency"))
    assert samples.firing(cascade.named("RouterRollbackLatency")) == []


def test_a_latency_that_is_given_holds_for_both_models():
    template = synth(**CASCADE, alarms=Alarms(latency=Duration.seconds(2)))
    assert template.named("RouterAlarmsLatency")["Threshold"] == 2_000_000


@pytest.mark.parametrize(("mode", "minutes"), [("real-time", 3), ("component", 15)])
def test_the_api_alarms_on_5xx_but_not_while_an_instance_starts(mode, minutes):
    stack = new_stack()
    endpoint = ChatEndpoint(stack, "Router", **MODES[mode][0])
    DecisionApi(stack, "Api", endpoint=endpoint)
    template = Synthesized(stack)
    alarm = template.named("ApiAlarmsErrors")
    api = {"ApiName": template.one("AWS::ApiGateway::RestApi")["Name"]}

    assert steady(api, **{"5XXError": [1] * 2 + [0] * 98}).firing(alarm)[0] + 1 == minutes
    assert steady(api, **{"5XXError": [1] + [0] * 99}).firing(alarm) == []


def test_the_api_notifies_the_endpoints_topic_unless_it_has_its_own_or_is_elsewhere():
    app = new_app()
    here, far = (
        Stack(app, name, env=Environment(account="111122223333", region=region))
        for name, region in (("Here", "us-east-1"), ("Far", "eu-west-1"))
    )
    pager, own = sns.Topic(here, "Pager"), sns.Topic(here, "Own")
    endpoint = ChatEndpoint(here, "Router", alarms=Alarms(topic=pager))
    DecisionApi(here, "Same", endpoint=endpoint)
    DecisionApi(here, "Other", endpoint=endpoint, alarms=Alarms(topic=own))
    DecisionApi(far, "Api", endpoint=endpoint)
    assert DecisionApi(here, "Quiet", endpoint=endpoint, alarms=False).alarms is None

    template = Synthesized(here)
    for name, topic in (("Same", pager), ("Other", own)):
        actions = template.named(f"{name}AlarmsErrors")["AlarmActions"]
        assert actions == [here.resolve(topic.topic_arn)]
    assert "AlarmActions" not in Synthesized(far).named("ApiAlarmsErrors")
    assert "Far/Api" in our_warnings(far, "silent-alarms")[0]


@pytest.mark.parametrize(
    ("own", "candidate", "warnings"),
    [(7, None, 0), (8, None, 1), (6, Candidate.share(TRAINED, percent=10), 2)],
)
def test_the_users_alarms_keep_their_room_among_sagemakers_ten(own, candidate, warnings):
    stack = new_stack()
    alarms = [cloudwatch.Alarm.from_alarm_name(stack, f"Own{n}", f"own-{n}") for n in range(own)]
    deployment = Deployment.blue_green(alarms=alarms)
    DecisionEndpoint(stack, "Router", deployment=deployment, candidate=candidate)

    assert str(Synthesized(stack).one(ENDPOINT)["DeploymentConfig"]).count("'AlarmName'") == 10
    assert len(our_warnings(stack, "rollback-alarms")) == warnings


def test_each_description_gives_a_command_that_parses(cascade):
    assert len(cascade.ids(ALARM)) == 10
    for alarm in cascade.all(ALARM):
        description = text(alarm["AlarmDescription"])
        commands = re.findall(r"Run `decisions (.+?)`", description)
        assert build_parser().parse_args(shlex.split(commands[-1])).endpoint == "router"
        assert build_parser().parse_args(shlex.split(commands[0])).region == "<AWS::Region>"


def test_the_ready_made_app_takes_both_thresholds():
    models = {"model": "LAYA", "fallback": "QWEN3_5_4B"}
    app = new_app(**models, fallback_percent="80", client_error_percent="0")
    add_stacks(app)
    template = Synthesized(app.node.find_child("DecisionCpu"))
    names = ("AlarmsFallbacks", "AlarmsClientErrors", "RollbackClientErrors")
    assert [template.named(f"Endpoint{name}")["Threshold"] for name in names] == [80, 0, 0]
