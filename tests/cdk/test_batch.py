"""The Model that `decisions batch` runs."""

import json

import cfnlint.api
import pytest
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms

from decision_cdk import (
    BuildSettings,
    DecisionBatch,
    DecisionEndpoint,
    Model,
    ModelArtifact,
    Network,
)
from decision_cli.jobs.batch_model import DATA_TAG, INSTANCE_TYPE_TAG, KEY_TAG
from decision_cli.jobs.runner import JOB_PREFIX
from tests.cdk import synth
from tests.cdk.artifacts.deployed import Deployed
from tests.cdk.artifacts.synthesis import ENV, new_stack
from tests.cdk.artifacts.test_compliance import findings
from tests.cdk.synth import FEATURE_FLAGS, MODEL, Synthesized, refused


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = new_stack(tmp_path_factory.mktemp("batch"), ENV, FEATURE_FLAGS)
    builds = BuildSettings(encryption_key=kms.Key(stack, "Key", enable_key_rotation=True))
    settings = {"instance_type": "ml.c6i.4xlarge", "orders": 2, "instruction": "Route it."}
    batch = DecisionBatch(stack, "Batch", builds=builds, **settings)
    DecisionEndpoint(stack, "Router", **settings)
    runner = iam.Role(stack, "Runner", assumed_by=iam.AccountRootPrincipal())
    runner.node.default_child.override_logical_id("Runner")
    batch.grant_run(runner)
    return stack


@pytest.fixture(scope="module")
def deployed(stack):
    return Deployed(Synthesized(stack).template)


def model_of(deployed, construct):
    [key] = [key for key in deployed.ids(MODEL) if key.startswith(construct)]
    return key


def tags_of(deployed):
    return {t["Key"]: t["Value"] for t in deployed.properties(model_of(deployed, "Batch"))["Tags"]}


def test_it_runs_the_endpoints_image_and_settings_on_an_archive(deployed):
    batch, endpoint = (
        deployed.properties(model_of(deployed, name))["PrimaryContainer"]
        for name in ("Batch", "Router")
    )

    assert batch["ModelDataUrl"].endswith("/model.tar.gz")
    assert "ModelDataSource" not in batch
    assert len(deployed.ids("Custom::RuntimeImage")) == 1
    assert batch["Image"] == endpoint["Image"]
    different = dict(batch["Environment"].items() ^ endpoint["Environment"].items())
    assert list(different) == ["SEMIF_ENDPOINT_NAME"]


def test_the_client_finds_the_name_the_instance_type_the_folder_and_the_key(deployed):
    tags, name = tags_of(deployed), {"Fn::GetAtt": [model_of(deployed, "Batch"), "ModelName"]}

    assert {"Value": name} in deployed.template["Outputs"].values()
    assert tags[INSTANCE_TYPE_TAG] == "ml.c6i.4xlarge"
    assert tags[DATA_TAG].startswith("s3://")
    assert tags[DATA_TAG].endswith("/")
    assert ":kms:" in tags[KEY_TAG]


def test_the_job_and_the_runner_may_use_the_data_and_write_nothing_else(deployed):
    model = deployed.resources[model_of(deployed, "Batch")]
    job_role, tags = model["Properties"]["ExecutionRoleArn"]["Fn::GetAtt"][0], tags_of(deployed)
    folder = tags[DATA_TAG].replace("s3://", "arn:aws:s3:::")
    weights = folder.partition("batch/")[0] + "models/key/model.tar.gz"

    for role in (job_role, "Runner"):
        assert deployed.allows(role, "s3:GetObject", f"{folder}job/input.jsonl")
        assert deployed.allows(role, "s3:PutObject", f"{folder}job/input.jsonl.out")
        assert deployed.allows(role, "kms:GenerateDataKey", tags[KEY_TAG])
        assert not deployed.allows(role, "s3:PutObject", weights)
    assert deployed.allows(job_role, "s3:GetObject", weights)
    assert any(key.startswith("BatchRolePolicy") for key in model["DependsOn"])


def test_the_runner_may_start_jobs_and_read_this_model_alone(deployed):
    model, job = (deployed.arn("sagemaker", name) for name in ("model/m", "transform-job/"))
    tagged = {f"aws:ResourceTag/{DATA_TAG}": tags_of(deployed)[DATA_TAG]}

    assert deployed.allows("Runner", "sagemaker:CreateTransformJob", f"{job}{JOB_PREFIX}1")
    assert not deployed.allows("Runner", "sagemaker:StopTransformJob", f"{job}another-teams")
    assert deployed.allows("Runner", "sagemaker:DescribeModel", model, tagged)
    assert not deployed.allows("Runner", "sagemaker:DescribeModel", model)


def test_cdk_nag_and_cfn_lint_find_nothing(stack, deployed):
    errors = cfnlint.api.lint(json.dumps(deployed.template))

    assert [str(match) for match in errors if match.rule.severity == "error"] == []
    assert findings(stack) == set()


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"instance_type": "ml.c7g.4xlarge"}, "is a Graviton type"),
        ({"instance_type": ["ml.c6i.4xlarge"]}, "is a pool"),
        ({"model": Model.STRANDS_DECIDER_2B}, "does not read JSON Lines"),
        ({"data_bucket": "mine"}, "data_bucket ('mine') is text"),
        ({"orders": 0}, "orders (0) is not valid"),
    ],
)
def test_what_batch_transform_cannot_run_is_refused(props, message):
    with refused(message):
        DecisionBatch(synth.new_stack(), "Batch", **props)


def test_jobs_can_run_in_the_users_network():
    stack = synth.new_stack()
    DecisionBatch(stack, "Batch", network=Network(vpc=ec2.Vpc(stack, "Vpc")))

    assert len(synth.Synthesized(stack).one(MODEL)["VpcConfig"]["Subnets"]) == 2


def test_an_uncompressed_artifact_is_refused():
    stack = synth.new_stack()

    with refused("make it with archive=True"):
        DecisionBatch(stack, "Batch", model=ModelArtifact.shared(stack))
