"""The deployable app, and how context sets it up."""

import json
import re

import pytest

from decision_cdk import Check, InvalidProps
from stacks import add_stacks
from stacks.context import Context
from stacks.endpoint_stack import checks_from_context
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import ENDPOINT, Synthesized, new_app, refused, text

HUB = {"model": f"hf://acme/tiny@{'a' * 40}/q4/tiny.gguf", "model_sha256": "b" * 64}
SCALING = "Custom::EndpointScaling"
CONFIG = "AWS::SageMaker::EndpointConfig"
CHECK = {
    "id": "late",
    "state": "Mon colis n'est pas arrivé.",
    "question": "Which team?",
    "options": [{"id": "ship", "description": "Parcels"}, {"id": "pay", "description": "Money"}],
    "expected": "ship",
    "min_probability": 0.7,
}


def stacks(**context):
    return {stack.stack_name: Synthesized(stack) for stack in add_stacks(new_app(**context))}


def only(**context):
    [template] = stacks(**context).values()
    return template


@pytest.fixture(scope="module")
def all_four():
    return stacks(stacks="DecisionCpu, DecisionGpu,ChatCpu,ChatGpu")


def test_a_bare_deploy_starts_one_cpu_instance():
    [(name, template)] = stacks().items()
    assert name == "DecisionCpu"
    assert template.variant["InitialInstanceCount"] == 1
    outputs = template.template["Outputs"]
    assert outputs["EndpointName"]["Value"] == template.one(ENDPOINT)["EndpointName"]
    assert outputs["Image"]["Value"] == template.container["Image"]
    assert outputs["HourlyCost"]["Value"].startswith("1.63 to 3.26 USD")


def test_each_stack_has_its_kind_and_instance_type(all_four):
    assert {
        name: (template.variant["InstanceType"], len(template.ids("Custom::RuntimeImage")))
        for name, template in all_four.items()
    } == {
        "DecisionCpu": ("ml.c6i.8xlarge", 1),
        "DecisionGpu": ("ml.g6e.xlarge", 1),
        "ChatCpu": ("ml.c6i.8xlarge", 0),
        "ChatGpu": ("ml.g6e.xlarge", 0),
    }


def test_stacks_are_self_contained_and_tied_to_no_region(all_four):
    for template in all_four.values():
        for part in ("Resources", "Outputs"):
            # The cost names the region whose prices it quotes.
            content = str(template.template[part]).replace("us-east-1 prices", "")
            assert not re.search("ImportValue|GetStackOutput|Export|us-east-1", content)


def test_released_names_do_not_change(all_four):
    """A new logical id or name would replace the resource in every user's account."""
    assert {
        name: template.one(ENDPOINT)["EndpointName"] for name, template in all_four.items()
    } == {
        "DecisionCpu": "decisioncpu-endpoint-17e08e71",
        "DecisionGpu": "decisiongpu-endpoint-1caf84e8",
        "ChatCpu": "chatcpu-endpoint-8b95a0b7",
        "ChatGpu": "chatgpu-endpoint-c1d62cdc",
    }
    released = {
        "AWS::S3::Bucket": "DecisionArtifactsC52E6EE7",
        "AWS::ECR::Repository": "DecisionImages879E957E",
        ENDPOINT: "EndpointEEF1FD8F",
        "Custom::EndpointLogGroup": "EndpointLogs7B39CB5E",
    }
    assert {kind: all_four["DecisionCpu"].id(kind) for kind in released} == released


def test_numbers_come_as_text_from_the_command_line_or_as_json():
    template = only(min_instances="2", max_instances=6, target_concurrency="2.5")
    scaling = template.one(SCALING)
    assert [scaling[key] for key in ("MinCapacity", "MaxCapacity", "TargetValue")] == [2, 6, 2.5]


def test_a_stacks_own_setting_beats_the_general_one():
    context = {"instance_type": "ml.c6i.2xlarge", "ChatGpu:instance_type": "ml.g6e.2xlarge"}
    templates = stacks(stacks=["ChatCpu", "ChatGpu"], **context).values()
    assert [t.variant["InstanceType"] for t in templates] == ["ml.c6i.2xlarge", "ml.g6e.2xlarge"]


def test_a_gated_model_on_the_hub():
    template = only(**HUB, model_token_secret="hub-token")
    assert template.environment["SEMIF_GGUF_PATH"] == "/opt/ml/model/tiny.gguf"
    assert template.environment["SEMIF_MODEL_REVISION"] == "a" * 40
    assert '"token_secret":"hub-token"' in text(template.one("Custom::StagedModel")["Job"])


@pytest.mark.parametrize(
    ("key", "member"), [("v2/ours.gguf", "ModelDataSource"), ("v2/model.tar.gz", "ModelDataUrl")]
)
def test_a_model_in_s3(key, member):
    template = only(model=f"s3://our-weights/{key}", model_version_id="v7")
    assert template.environment["SEMIF_MODEL_SOURCE"] == f"s3://our-weights/{key}"
    assert template.environment["SEMIF_MODEL_REVISION"] == "v7"
    assert member in template.container


def test_a_model_on_disk(tmp_path):
    (tmp_path / "ours.gguf").write_bytes(b"GGUF")
    template = only(model=str(tmp_path / "ours.gguf"))
    assert template.environment["SEMIF_GGUF_PATH"] == "/opt/ml/model/ours.gguf"
    assert str(tmp_path) not in str(template.template)


@pytest.mark.parametrize(
    ("context", "instance_type"),
    [
        ({"model": "KEV_4B"}, "ml.c6i.8xlarge"),
        ({"model": "julia-1"}, "ml.c6i.2xlarge"),
        ({"model": "KEV_4B", "stacks": "DecisionGpu"}, "ml.g6e.xlarge"),
        ({"model": "CLEF_FLASH", "stacks": "DecisionGpu"}, "ml.g6.xlarge"),
        ({"model": "CLEF_FLASH", "instance_type": "ml.c6i.8xlarge"}, "ml.c6i.8xlarge"),
        (
            {"model": "OPENJEV", "stacks": "DecisionGpu", "accept_licence": "CC BY-NC 4.0"},
            "ml.g6e.xlarge",
        ),
        (HUB | {"model_native": "true"}, "ml.c6i.8xlarge"),
    ],
)
def test_a_native_model_brings_its_instance_type_and_engine(context, instance_type):
    template = only(**context)
    assert template.variant["InstanceType"] == instance_type
    assert len(template.ids("Custom::EngineImage")) == 1


def test_a_pool_a_policy_and_the_settings_of_an_enterprise():
    key = "arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"
    template = only(
        instance_type="ml.c7i.8xlarge, ml.c6i.8xlarge",
        min_instances=2,
        max_instances=4,
        deployment="Canary",
        bake_minutes="7",
        dashboard="true",
        data_capture_bucket="our-captures",
        encryption_key_arn=key,
        permissions_boundary="OurBoundary",
        tags="team=search, cost centre = a=1",
    )
    pools = [pool["InstanceType"] for pool in template.variant["InstancePools"]]
    assert pools == ["ml.c7i.8xlarge", "ml.c6i.8xlarge"]
    policy = template.one(ENDPOINT)["DeploymentConfig"]["BlueGreenUpdatePolicy"]
    routing = policy["TrafficRoutingConfiguration"]
    assert (routing["Type"], routing["WaitIntervalInSeconds"]) == ("CANARY", 420)
    assert len(template.ids("AWS::CloudWatch::Dashboard")) == 1
    config = template.one(CONFIG)
    assert "s3://our-captures/" in text(config["DataCaptureConfig"]["DestinationS3Uri"])
    assert config["KmsKeyId"] == key
    tags = {tag["Key"]: tag["Value"] for tag in template.one(ENDPOINT)["Tags"]}
    assert tags == {"team": "search", "cost centre": "a=1"}
    for role in template.all("AWS::IAM::Role"):
        assert text(role["PermissionsBoundary"]).endswith(":policy/OurBoundary")


def test_an_asynchronous_endpoint_scales_from_zero_unless_told_otherwise():
    template = only(asynchronous="true")
    assert "AsyncInferenceConfig" in template.one(CONFIG)
    assert template.one(SCALING)["MinCapacity"] == 0
    assert only(asynchronous=True, min_instances=1).one(SCALING)["MinCapacity"] == 1


def checks_in(tmp_path, content):
    (tmp_path / "checks").write_bytes(content if isinstance(content, bytes) else content.encode())
    return checks_from_context(Context({"checks": str(tmp_path / "checks")}, "DecisionCpu"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", ["[{0},\r\n{1}]", "{0}\r\n\r\n{1}\r\n"])
def test_checks_come_as_a_json_list_or_as_lines(tmp_path, layout, encoding):
    second = CHECK | {"id": "other", "options": {"ship": "Parcels", "pay": "Money"}}
    content = layout.format(*(json.dumps(check, ensure_ascii=False) for check in (CHECK, second)))
    assert checks_in(tmp_path, content.encode(encoding)) == [
        Check(**second | {"id": "late"}),
        Check(**second),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "holds no check"),
        ("é".encode("cp1252") * 5, "save it as UTF-8"),
        (json.dumps(CHECK) + "\n{oops}", "is not JSON or JSON Lines: .*line 2"),
        ('{"id": 1, "id": 2}', "the key 'id' twice"),
        (json.dumps([CHECK, 3]), "check 2: it is not an object"),
        ('{"state": "a"}', "check 1: it lacks question, options, expected"),
        (json.dumps(CHECK | {"min_probabilty": 1}), "'min_probabilty' is not one of"),
        (json.dumps(CHECK | {"options": CHECK["options"] * 2}), "an id of its own"),
        (json.dumps(CHECK | {"expected": "lost"}), "check 1: .*lost"),
    ],
)
def test_a_faulty_checks_file_names_the_place(tmp_path, content, message):
    with pytest.raises(InvalidProps, match=message):
        checks_in(tmp_path, content)


def test_an_alarm_topic():
    arn = "arn:aws:sns:eu-west-1:111122223333:pager"
    alarms = only(alarm_topic_arn=arn, unrelated="is ignored").all("AWS::CloudWatch::Alarm")
    assert [alarm["AlarmActions"] for alarm in alarms if "AlarmName" not in alarm] == [[arn]] * 4


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"stacks": "DecisionGPU"}, r"stacks \('DecisionGPU'\).*choose from DecisionCpu, "),
        ({"stacks": ""}, r"stacks \(''\)"),
        ({"stack": "ChatCpu"}, r"stack \('ChatCpu'\) is not a setting; did you mean stacks\?"),
        ({"instanceType": "x"}, "did you mean instance_type"),
        ({"DecisionCPU:model": "x"}, "did you mean DecisionCpu:model"),
        ({"max_instances": "four"}, r"max_instances \('four'\) is not a whole number"),
        ({"max_instances": 2.5}, r"max_instances \(2.5\) is not a whole number"),
        ({"max_instances": "0"}, r"max_instances \(0\).*1 or more"),
        ({"min_instances": "3"}, "raise it to 3 or more"),
        ({"target_concurrency": "nan"}, r"target_concurrency \('nan'\) is not a number"),
        ({"instance_type": ""}, r"instance_type \(''\)"),
        ({"instance_type": "ml.g6e.xlarge"}, "does not fit DecisionCpu.*choose another stack"),
        ({"stacks": "ChatCpu,ChatGpu", "endpoint_name": "a"}, "like ChatGpu:endpoint_name"),
        ({"model": "Qwen/Qwen3.5-4B"}, "is not a model; use QWEN3_5_4B, JULIA_1, .*, hf://"),
        ({"model": HUB["model"]}, "needs model_sha256"),
        (HUB | {"model": "hf://acme/tiny@main/tiny.gguf"}, r"revision \('main'\)"),
        (HUB | {"model_token_secret": "hf_" + "x" * 34}, "looks like the token itself"),
        ({"model": "CLEF"}, r"meant for a GPU \(ml.g6e.xlarge\).*stacks=DecisionGpu"),
        ({"model": "openjev", "stacks": "DecisionGpu"}, "set accept_licence to"),
        (HUB | {"model_native": "yes"}, r"model_native \('yes'\) is not true or false"),
        ({"model": "missing.gguf"}, "does not exist"),
        ({"model_sha256": "b" * 64}, "model_sha256 has no effect"),
        ({"instance_type": "ml.c6i.8xlarge,ml.g6.xlarge"}, "does not fit DecisionCpu"),
        ({"instance_type": "ml.c6i.8xlarge,"}, "separated by commas"),
        ({"deployment": "red"}, r"deployment \('red'\) is not a policy; use blue_green, canary"),
        ({"deployment": "canary"}, "min_instances"),
        ({"bake_minutes": "-1"}, r"bake_minutes \('-1'\) is negative"),
        ({"checks": "missing.json"}, r"checks \('missing.json'\) cannot be read: No such file"),
        ({"calibration": "missing.json"}, "missing.json"),
        ({"stacks": "ChatCpu", "checks": "a.json"}, "no effect on ChatCpu.*DecisionCpu:checks"),
        ({"encryption_key_arn": "alias/ours"}, "arn:aws:kms.*not an alias"),
        ({"tags": "team"}, r"tags \('team'\) is not valid"),
        ({"bucket": "s3://ours"}, r"bucket \('s3://ours'\).*a bucket's name"),
        ({"alarm_topic_arn": "pager"}, r"alarm_topic_arn \('pager'\).*arn:aws:sns"),
    ],
)
def test_wrong_context_names_the_key_the_value_and_the_fix(context, message):
    with pytest.raises(InvalidProps, match=message):
        add_stacks(new_app(**context))


@pytest.mark.parametrize(
    ("key", "value", "meant"),
    [
        ("mode", "KEV_4B", "model"),
        ("tag", "team=search", "tags"),
        ("DecisionCpu:stacks", "ChatCpu", "stacks"),
        ("DecisionCpu.model", "KEV_4B", "DecisionCpu:model"),
        ("DecisionCpu_model", "KEV_4B", "DecisionCpu:model"),
        ("Chat:model", "KEV_4B", "Chat…pu:model"),
        ("Decision:model", "KEV_4B", "Decision…pu:model"),
    ],
)
def test_a_near_miss_of_a_setting_is_refused_with_the_right_one(key, value, meant):
    with refused(f"{key} ({value!r}) is not a setting; did you mean {meant}?"):
        add_stacks(new_app(**{key: value}))


def test_another_name_for_a_setting_only_warns_as_it_may_be_the_users_own():
    meant = {
        "bucket_name": "bucket",
        "bucketName": "bucket",
        "model_name": "model",
        "model_id": "model",
        "instance": "instance_type",
        "INSTANCE_TYPE": "instance_type",
        "topic_arn": "alarm_topic_arn",
        "key_arn": "encryption_key_arn",
        "kms_key_arn": "encryption_key_arn",
        "kmsKeyId": "encryption_key_arn",
        "async": "asynchronous",
        "hf_token": "model_token_secret",
        "DecisionCpu:async": "DecisionCpu:asynchronous",
        "decisioncpu:modle": "DecisionCpu:model",
    }
    [stack] = add_stacks(new_app(**dict.fromkeys(meant, "hf_ours")))
    warnings = "\n".join(our_warnings(stack))
    assert dict(re.findall(r"(\S+) has no effect here; .* is called (\S+)\.", warnings)) == meant
    assert "hf_ours" not in warnings


def test_a_token_under_a_wrong_key_is_not_printed():
    with refused("model_token_secrt…did you mean model_token_secret") as raised:
        add_stacks(new_app(model_token_secrt="hf_ours"))
    assert "hf_ours" not in str(raised.value)


@pytest.mark.parametrize(
    ("key", "fix"),
    [
        ("vpc_id", "an app of your own"),
        ("region", "AWS_REGION"),
        ("DecisionGpu:model", "-c stacks=DecisionGpu"),
        ("DecisionCpu:colour", "lists the settings"),
    ],
)
def test_a_key_that_has_no_effect_is_named(key, fix):
    [stack] = add_stacks(new_app(**{key: "x"}))
    [warning] = our_warnings(stack)
    assert re.match(f"Context: {key} has no effect here; .*{fix}", warning)


def test_the_cdks_keys_and_unrelated_ones_pass():
    context = {
        "mode": "prod",
        "tag": "v1",
        "stage": "beta",
        "sync": "true",
        "deployment_id": "7",
        "repository_url": "x",
        "Billing:model": "flat",
        "acknowledged-issue-numbers": [1],
        "aws:cdk:enable-path-metadata": True,
        "availability-zones:account=111122223333:region=eu-west-1": ["eu-west-1a"],
        "DecisionCpu:max_instances": 3,
    }
    [stack] = add_stacks(new_app(**context))
    assert our_warnings(stack) == []
