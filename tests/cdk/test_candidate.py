"""A second model on an endpoint's live traffic."""

import json

import pytest
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3

from decision_cdk import (
    Alarms,
    Asynchronous,
    Candidate,
    Check,
    DataCapture,
    DecisionEndpoint,
    Deployment,
    Layout,
    Model,
    Release,
    Scaling,
    Serverless,
)
from decision_cli.app.assembly import Stack, Template
from decision_cli.doctor.demands import Demands
from stacks import add_stacks
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import (
    ALARM,
    CONFIG,
    ENDPOINT,
    MODEL,
    SCALING,
    Synthesized,
    metrics_of,
    new_app,
    new_stack,
    refused,
    synth,
)
from tests.support.releases import EXAMPLE

TRAINED = Model.from_hugging_face(
    "acme/team", file="team.gguf", revision="a" * 40, sha256="b" * 64, trained=True
)
RELEASE = Release.from_file(EXAMPLE)
SHADOW = Candidate.shadow(Model.KEV_4B)
BUILDS = (
    "Custom::StagedModel",
    "Custom::RuntimeImage",
    "Custom::EngineImage",
    "Custom::ImageDigest",
)
TEN = Scaling(min_instances=4, max_instances=10)


def environment(shown, name):
    return shown.named(name)["PrimaryContainer"]["Environment"]


def output(shown, name):
    [value] = [v["Value"] for key, v in shown.template["Outputs"].items() if key[:-8] == name]
    return value


@pytest.fixture(scope="module")
def shadowed():
    candidate = Candidate.shadow(TRAINED, percent=25)
    return synth(
        endpoint_name="router", candidate=candidate, dashboard=True, alarms=Alarms(error_percent=2)
    )


def test_a_shadow_gets_its_share_on_its_own_type_and_both_are_captured(shadowed):
    config = shadowed.one(CONFIG)
    [production], [shadow] = config["ProductionVariants"], config["ShadowProductionVariants"]

    assert [
        (each["VariantName"], each["InstanceType"], each["InitialVariantWeight"])
        for each in (production, shadow)
    ] == [("AllTraffic", "ml.c6i.8xlarge", 1), ("Candidate", "ml.c6i.large", 0.25)]
    assert len(config["DataCaptureConfig"]["CaptureOptions"]) == 2
    [captures] = [key for key in shadowed.ids("AWS::S3::Bucket") if "Capture" in key]
    assert shadowed.resources[captures]["DeletionPolicy"] == "Retain"
    assert '"ExpirationInDays": 30' in json.dumps(shadowed.resources[captures])
    [scaled] = [each for each in shadowed.all(SCALING) if "MaxCapacity" in each]
    assert scaled["ResourceId"].endswith("/AllTraffic")
    assert [model["EnableNetworkIsolation"] for model in shadowed.all(MODEL)] == [True, True]


def test_alarms_metrics_the_dashboard_and_the_cost_know_both(shadowed):
    latency = shadowed.named("RouterCandidateAlarmsLatency")
    assert metrics_of(latency) == {
        "ModelLatency": {"EndpointName": "router", "VariantName": "Candidate"}
    }
    assert latency["Threshold"] == 5_000_000
    assert "router, variant Candidate," in str(latency["AlarmDescription"])
    assert shadowed.named("RouterCandidateAlarmsErrors")["Threshold"] == 2
    assert len(shadowed.ids(ALARM)) == 11  # with three for a rollback
    names = [
        environment(shadowed, m)["SEMIF_ENDPOINT_NAME"]
        for m in ("RouterModel", "RouterCandidateModel")
    ]
    assert names == ["router", "router/Candidate"]
    dashboard = json.dumps(shadowed.one("AWS::CloudWatch::Dashboard"))
    assert "router/Candidate" in dashboard
    assert output(shadowed, "RouterHourlyCost").startswith("with the candidate, 1.73 to 3.37 USD")
    assert output(shadowed, "RouterCandidateModelSource").startswith("acme/team")


@pytest.mark.parametrize("release", [None, RELEASE])
def test_a_share_scales_with_its_part_and_doctor_counts_each_variant(release):
    candidate = Candidate.share(release or Model.KEV_4B, percent=30, instance_type="ml.c7i.8xlarge")
    shown = synth(candidate=candidate, scaling=TEN, release=release)

    variants = shown.one(CONFIG)["ProductionVariants"]
    assert [(v["InitialVariantWeight"], v["InitialInstanceCount"]) for v in variants] == [
        (70, 4),
        (30, 2),
    ]
    unknown = dict.fromkeys(("account", "region", "bootstrap_parameter", "lookup_role"))
    templates = [Template((), shown.template)]
    demands = Demands()
    demands.add(
        Stack(id="S", name="S", bootstrap_version=0, templates=templates, unread=[], **unknown)
    )
    assert [(*fleet.instance_types, fleet.most, fleet.update) for fleet in demands.fleets] == [
        ("ml.c6i.8xlarge", 10, 10),
        ("ml.c7i.8xlarge", 3, 3),
    ]
    assert bool(release) == ("Custom::" not in json.dumps(shown.resources))


@pytest.mark.parametrize(
    ("model", "props"),
    [(Model.KEV_4B, {}), (TRAINED, {"fallback": Model.JULIA_1, "archive": True})],
)
def test_promoting_builds_nothing_keeps_the_name_and_serves_what_was_tried(model, props):
    check = Check(state="Late.", question="Late?", options=["yes", "no"], expected="yes")
    first = TRAINED.from_hugging_face(
        "a/b", file="m.gguf", revision="c" * 40, sha256="d" * 64, trained=bool(props)
    )
    trial = synth(model=first, candidate=Candidate.shadow(model), checks=[check], **props)
    promoted = synth(model=model, checks=[check], **props)

    for kind in BUILDS:
        assert promoted.by_id(kind).items() <= trial.by_id(kind).items()
    assert promoted.one(ENDPOINT)["EndpointName"] == trial.one(ENDPOINT)["EndpointName"]
    unnamed = {"SEMIF_ENDPOINT_NAME": ""}
    assert promoted.environment | unnamed == environment(trial, "RouterCandidateModel") | unnamed


def test_settings_for_another_kind_of_model_stay_with_production():
    shown = synth(
        candidate=Candidate.shadow(TRAINED), layout=Layout.QUESTION_FIRST, max_questions=3
    )
    own = environment(shown, "RouterCandidateModel")
    assert ("SEMIF_LAYOUT" in own, own["SEMIF_MAX_QUESTIONS"]) == (False, "3")


def test_a_local_disk_of_either_variant_takes_no_key():
    stack = new_stack()
    candidate = Candidate.shadow(Model.KEV_4B, instance_type="ml.g6.xlarge")
    key = kms.Key(stack, "Key")
    DecisionEndpoint(stack, "Router", candidate=candidate, encryption_key=key, volume_size_gb=50)

    config = Synthesized(stack).one(CONFIG)
    assert "KmsKeyId" not in config
    assert "KmsKeyId" in config["DataCaptureConfig"]
    assert "VolumeSizeInGB" not in config["ShadowProductionVariants"][0]


@pytest.mark.parametrize(
    "props",
    [
        {"candidate": SHADOW},
        {"candidate": Candidate.share(TRAINED, percent=10)},
        {"candidate": Candidate.shadow(RELEASE), "release": RELEASE},
        {"candidate": SHADOW, "scaling": Scaling(paused=True)},
    ],
)
def test_production_keeps_its_size_and_takes_the_new_weights(props):
    endpoint = synth(**props).one(ENDPOINT)

    assert endpoint["RetainAllVariantProperties"]
    assert endpoint["ExcludeRetainedVariantProperties"] == [
        {"VariantPropertyType": "DesiredWeight"}
    ]


def test_an_unguarded_update_keeps_the_size_too():
    endpoint = synth(deployment=Deployment.unguarded()).one(ENDPOINT)
    assert endpoint.keys() == {"EndpointName", "EndpointConfigName", "RetainAllVariantProperties"}


def test_a_trial_says_where_users_text_goes():
    DecisionEndpoint(stack := new_stack(), "Router", candidate=SHADOW)

    [capture] = our_warnings(stack)

    assert all(part in capture for part in ("users' text", "S3 bucket", "Captures", "30 days"))


def test_only_a_trials_first_fleet_goes_without_the_policy():
    first, later = (synth(candidate=SHADOW, max_tokens=n) for n in (1024, 2048))

    [name] = (name for name in first.template["Parameters"] if "Fleet" in name)
    fleets = [each.template["Parameters"][name]["Default"] for each in (first, later)]
    assert fleets[0] != fleets[1]
    for shown, fleet in zip((first, later), fleets, strict=True):
        condition, policy, otherwise = shown.one(ENDPOINT)["DeploymentConfig"]["Fn::If"]
        differs = {"Fn::Not": [{"Fn::Equals": [{"Ref": name}, fleet]}]}
        assert shown.template["Conditions"][condition] == differs
        assert (policy.keys(), otherwise) == (
            {"AutoRollbackConfiguration", "BlueGreenUpdatePolicy"},
            {"Ref": "AWS::NoValue"},
        )


@pytest.mark.parametrize(
    ("candidate", "variants"),
    [
        (SHADOW, ["AllTraffic"] * 3),
        (Candidate.share(TRAINED, percent=10), ["AllTraffic"] * 3 + ["Candidate"] * 3),
    ],
)
def test_a_guarded_trial_rolls_back_on_each_variant_that_answers_callers(candidate, variants):
    shown = synth(candidate=candidate)

    watched = shown.one(ENDPOINT)["DeploymentConfig"]["Fn::If"][1]["AutoRollbackConfiguration"][
        "Alarms"
    ]
    alarms = [shown.resources[each["AlarmName"]["Ref"]]["Properties"] for each in watched]
    assert [next(iter(metrics_of(each).values()))["VariantName"] for each in alarms] == variants
    assert len({json.dumps(each["AlarmName"]) for each in alarms}) == len(variants)


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"serverless": Serverless()}, "refuses on a serverless endpoint"),
        ({"asynchronous": Asynchronous()}, "refuses on an asynchronous endpoint"),
        ({"scaling": Scaling(min_instances=0)}, "set min_instances=1 for the trial"),
        (
            {"deployment": Deployment.rolling(), "scaling": TEN},
            "deployment (rolling) cannot update",
        ),
        ({"scaling": 3}, "scaling (3) is not valid"),
        ({"deployment": "canary"}, "deployment ('canary') is not valid"),
        (
            {
                "candidate": Candidate.shadow(TRAINED, instance_type="ml.g5.xlarge"),
                "base_image_uri": "111122223333.dkr.ecr.us-east-1.amazonaws.com/ours:cpu",
            },
            "base_image_uri is for ml.c6i.8xlarge, and would not run on ml.g5.xlarge",
        ),
        ({"release": RELEASE}, "candidate would need a build beside release"),
        ({"candidate": Model.KEV_4B}, "write it like Candidate.shadow("),
        ({"candidate": Candidate.shadow(Model.OPENJEV)}, "Router/Candidate…forbids commercial use"),
        (
            {"candidate": Candidate.shadow(Model.KEV_4B, calibration="none.json")},
            "Router/Candidate: calibration ('none.json')",
        ),
        (
            {
                "candidate": Candidate.share(TRAINED, percent=5, scaling=TEN),
                "scaling": Scaling.fixed(),
            },
            "candidate scales, and the endpoint does not",
        ),
    ],
)
def test_what_cannot_work_fails_at_synth(props, message):
    with refused(message):
        DecisionEndpoint(new_stack(), "Router", **{"candidate": SHADOW} | props)


def test_a_shadow_whose_answers_nobody_would_see_is_refused():
    stack = new_stack()
    capture = DataCapture(bucket=s3.Bucket(stack, "Audit"), responses=False)
    with refused("a shadow's answers would be lost"):
        DecisionEndpoint(stack, "Router", candidate=SHADOW, data_capture=capture)


@pytest.mark.parametrize(
    ("create", "props", "message"),
    [
        (Candidate.share, {"percent": 100}, "percent (100)…from 1 to 99"),
        (Candidate.shadow, {"percent": 0.5}, "percent (0.5)…from 1 to 100"),
        (Candidate.shadow, {"scaling": TEN}, "give a shadow Scaling.fixed(2)"),
        (Candidate.share, {"percent": 5, "scaling": Scaling(min_instances=0)}, "needs one"),
        (Candidate.shadow, {"model": "kev-4b"}, "write it like Model.KEV_4B"),
    ],
)
def test_a_wrong_candidate_names_its_prop(create, props, message):
    with refused(message):
        create(**{"model": TRAINED} | props)


def test_the_apps_candidate_gets_the_type_that_it_would_have_as_the_model():
    [stack] = add_stacks(new_app(stacks="DecisionGpu", candidate="JULIA_1", candidate_share="10"))
    variants = Synthesized(stack).one(CONFIG)["ProductionVariants"]
    assert [(v["InstanceType"], v["InitialVariantWeight"]) for v in variants] == [
        ("ml.g6e.xlarge", 90),
        ("ml.g6e.xlarge", 10),
    ]
    with refused("candidate_instance_type…does not fit DecisionCpu"):
        add_stacks(new_app(candidate="JULIA_1", candidate_instance_type="ml.g5.xlarge"))
    with refused("candidate_share…has no effect without candidate"):
        add_stacks(new_app(candidate_share="10"))
