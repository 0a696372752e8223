"""`DecisionTraining`: its template, its roles and its builds."""

import base64
import json
import os
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import boto3
import pytest
from aws_cdk import App, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from botocore.client import BaseClient
from cfnlint.api import ManualArgs, lint

from decision_cdk import Builds, BuildSettings, DecisionTraining, InvalidProps, Network
from decision_cdk._deploy.handlers import main as handler
from decision_cdk._validation import Problems
from decision_cdk.artifacts._imager import __main__ as imager
from decision_cdk.artifacts._stager import __main__ as stager
from decision_cdk.artifacts._stager.job import StagingError
from decision_cdk.training.training import training_hardware
from decision_cdk.workloads.hardware import INSTANCE_TYPES
from decision_cli.app.account import Account
from decision_cli.app.assembly import read_assembly
from decision_cli.doctor.capacity import check_sagemaker
from decision_cli.doctor.demands import Demands
from decision_core.provisioning.bases import BASES
from tests.cdk.artifacts.deployed import Deployed
from tests.cdk.artifacts.loopback import running_hub
from tests.cdk.artifacts.recording import Recorder
from tests.cdk.artifacts.synthesis import ACCOUNT, sha256
from tests.cdk.synth import FEATURE_FLAGS, new_stack, refused
from tests.cdk.test_compliance import synth_with_nag
from tests.cdk.test_permissions import denied
from tests.cli.stand_ins.json_services import json_services
from tests.cli.stand_ins.quotas import QuotasAndEndpoints

PULL = ["BatchCheckLayerAvailability", "BatchGetImage", "GetDownloadUrlForLayer"]


def facts_of(setups, setup):
    return json.loads(setups.parameter(setup)["Value"])


def may_pull(deployed, role, image):
    host, _, name = image.partition("@")[0].partition("/")
    arn = f"arn:aws:ecr:us-east-1:{host.partition('.')[0]}:repository/{name}"
    needed = [*((action, arn) for action in PULL), ("GetAuthorizationToken", "*")]
    return all(deployed.allows(role, f"ecr:{action}", resource) for action, resource in needed)


def build_of(setups, kind, prefix):
    """The properties of a custom resource, and the role of its build."""
    key, resources = setups.id(kind, prefix), setups.deployed.resources
    project = resources[resources[key]["Properties"]["ProjectName"]["Ref"]]
    return setups.deployed.properties(key), project["Properties"]["ServiceRole"]["Fn::GetAtt"][0]


@pytest.fixture
def recorder():
    with (
        mock.patch.object(BaseClient, "_make_api_call", lambda *call: recording.answer(*call)),
        mock.patch("boto3.DEFAULT_SESSION", None),
        mock.patch.dict(os.environ, no_proxy="*"),
    ):
        yield (recording := Recorder())


def test_the_role_may_do_what_a_job_needs_and_reach_no_other_data(setups):
    deployed, facts = setups.deployed, facts_of(setups, "Cpu")
    may = partial(deployed.allows, setups.role("Cpu"))
    data, base, others = (
        uri.replace("s3://", "arn:aws:s3:::") + "file"
        for uri in (facts["data"], facts["base_uri"], facts_of(setups, "Gpu")["data"])
    )
    stream = deployed.arn("logs", "log-group:/aws/sagemaker/TrainingJobs:log-stream:job/algo-1")

    assert may_pull(deployed, setups.role("Cpu"), facts["image"])
    assert all(may(f"s3:{verb}Object", data) for verb in ("Get", "Put", "Delete"))
    assert all(may(f"logs:{action}", stream) for action in ("CreateLogStream", "PutLogEvents"))
    assert all(
        may(f"kms:{verb}", facts["key"]) for verb in ("Encrypt", "Decrypt", "GenerateDataKey")
    )
    assert may("kms:CreateGrant", facts["key"], {"kms:GrantIsForAWSResource": "true"})
    assert may("ec2:CreateNetworkInterface", "*")
    assert may("s3:GetObject", base)
    assert not may("s3:PutObject", base)
    assert not may("s3:GetObject", others)


def test_a_user_may_start_only_jobs_that_have_no_network(setups):
    job = setups.deployed.arn("sagemaker", "training-job/decisions-1")
    may = partial(setups.deployed.allows, setups.role("User"), "sagemaker:CreateTrainingJob", job)

    assert may({"sagemaker:NetworkIsolation": "true"})
    assert not may({"sagemaker:NetworkIsolation": "false"})


def test_the_models_outlive_the_stack_and_the_cases_expire(setups):
    bucket = setups.deployed.resources[setups.id("AWS::S3::Bucket", "Gpu")]
    rules = bucket["Properties"]["LifecycleConfiguration"]["Rules"]

    assert bucket["DeletionPolicy"] == "Retain"
    assert {r["Prefix"].split("/")[-2] for r in rules if "Prefix" in r} == {"input", "checkpoints"}


@pytest.mark.parametrize(
    ("setup", "base"), [("Gpu", "huggingface-pytorch-training"), ("Light", "llama-cpp")]
)
def test_the_handler_and_the_build_may_make_the_image(setups, recorder, setup, base):
    properties, build_role = build_of(setups, "Custom::TrainingImage", setup)
    event = dict.fromkeys(("RequestId", "StackId", "PhysicalResourceId", "ResponseURL"), "1")
    event |= {"ResourceType": "Custom::TrainingImage", "RequestType": "Create"}
    event |= {"ResourceProperties": properties}
    function = setups.deployed.resources[
        setups.id("AWS::Lambda::Function", "DecisionProviderHandler")
    ]
    recorder.role = function["Properties"]["Role"]["Fn::GetAtt"][0]
    login = {"authorizationToken": base64.b64encode(b"AWS:token").decode()}
    recorder.answers = {
        "BatchGetImage": {"images": [], "failures": []},
        "ListBuildsForProject": {"ids": []},
        "GetAuthorizationToken": {"authorizationData": [login]},
    }

    handler.handle(event | {"ReceivedAt": handler.handle(event)["ReceivedAt"]})
    variables = recorder.calls[-1].request["environmentVariablesOverride"]
    [job] = [json.loads(each["value"]) for each in variables if each["name"] == "JOB"]
    recorder.role = build_role
    with mock.patch.object(imager, "docker") as docker:
        imager.main(job)

    assert denied(setups.deployed, recorder.calls) == set()
    assert f"/{base}@" in job["base_image"]
    assert "/llama-cpp@" in job["engine_image"]
    assert all(
        may_pull(setups.deployed, build_role, job[key]) for key in ("base_image", "engine_image")
    )
    [build] = [call.args for call in docker.call_args_list if call.args[0] == "build"]
    assert f"--build-arg=ENGINE_IMAGE={job['engine_image']}" in build
    assert any(argument.endswith("/Dockerfile.training") for argument in build)


def test_each_file_of_the_base_is_staged_only_if_it_matches_its_pin(setups, recorder, tmp_path):
    properties, recorder.role = build_of(setups, "Custom::StagedModel", "")
    job, base = json.loads(properties["Job"]), BASES["qwen3.5-4b"]
    assert job["origin"]["url"].endswith(f"/{base.repository}/resolve/{base.revision}/")
    assert {file["name"]: file["sha256"] for file in job["files"]} == base.files

    with running_hub() as hub:
        hub.files = {name: name.encode() for name in base.files}
        job["origin"]["url"] = f"{hub.url}/acme/model/resolve/{'4' * 40}/"
        with pytest.raises(StagingError, match=r"checksum mismatch: config\.json"):
            stager.stage(stager.StagingJob.parse(json.dumps(job)), tmp_path)
        job["files"] = [file | {"sha256": sha256(hub.files[file["name"]])} for file in job["files"]]
        stager.stage(stager.StagingJob.parse(json.dumps(job)), tmp_path)

    written = {c.request["Key"] for c in recorder.calls if c.operation == "PutObject"}
    assert written == {job["prefix"] + name for name in base.files}
    assert denied(setups.deployed, recorder.calls) == set()


def test_cdk_nag_and_cfn_lint_find_nothing_and_a_late_key_counts(tmp_path):
    app = App(outdir=str(tmp_path), context=FEATURE_FLAGS)
    own, shop = Stack(app, "Own"), Stack(app, "Shop")
    key = kms.Key(own, "Key", enable_key_rotation=True)
    vpc = ec2.Vpc(own, "Vpc", flow_logs={"All": ec2.FlowLogOptions()})
    DecisionTraining(shop, "Plain").grant_run(
        iam.Role(shop, "User", assumed_by=iam.AccountRootPrincipal())
    )
    DecisionTraining(
        shop,
        "Governed",
        base="SmolLM2-1.7B",
        network=Network(vpc=vpc),
        encryption_key=key,
        data_bucket=s3.Bucket(own, "Data", enforce_ssl=True, server_access_logs_prefix="logs/"),
        role=iam.Role(own, "Role", assumed_by=iam.ServicePrincipal("sagemaker.amazonaws.com")),
    )
    late = kms.Key.from_key_arn(
        shop, "Late", f"arn:aws:kms:us-east-1:{ACCOUNT}:key/{uuid.UUID(int=1)}"
    )
    Builds.of(shop).apply(BuildSettings(encryption_key=late))

    assert synth_with_nag(app) == []
    template = (tmp_path / "Shop.template.json").read_text()
    found = lint(template, config=ManualArgs(regions=["us-east-1"]))
    assert [str(match) for match in found if match.rule.severity == "error"] == []
    deployed = Deployed(json.loads(template))
    [plain] = [key for key in deployed.ids("AWS::SSM::Parameter") if key.startswith("Plain")]
    [role] = [key for key in deployed.ids("AWS::IAM::Role") if key.startswith("PlainRole")]
    assert json.loads(deployed.properties(plain)["Value"])["key"] == late.key_arn
    assert deployed.allows(role, "kms:Encrypt", late.key_arn)


def test_exactly_the_types_that_training_offers_are_accepted():
    model = boto3.Session()._session.get_service_model("sagemaker")
    accepted = set()
    for name in INSTANCE_TYPES:
        training_hardware(problems := Problems(), name, None)
        with suppress(InvalidProps):
            problems.raise_if_any("Training")
            accepted.add(name)

    assert accepted == INSTANCE_TYPES.keys() & set(model.shape_for("TrainingInstanceType").enum)


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"base": "kev-4b"}, "base ('kev-4b') is not a model that can be fine-tuned…'qwen3.5-4b'"),
        ({"instance_type": "ml.g4dn.12xlarge"}, "has 15360 MiB on a GPU, and tuning qwen3.5-4b"),
        ({"instance_type": "ml.c7g.2xlarge"}, "is not offered for training"),
        ({"instance_type": ["ml.g6.xlarge"]}, "is a pool, which a job lacks"),
        ({"data_bucket": "mine"}, "data_bucket…s3.Bucket.from_bucket_name"),
        ({"encryption_key": "arn"}, "encryption_key…kms.Key.from_key_arn"),
    ],
)
def test_a_wrong_prop_is_refused_with_its_fix(props, message):
    with refused(message):
        DecisionTraining(new_stack(), "Training", **props)


def test_doctor_knows_both_quotas_of_each_type(setups, monkeypatch):
    demands = Demands()
    demands.add(*read_assembly(Path(setups.synthesized.outdir)))
    with json_services(service := QuotasAndEndpoints()) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        for kind, usual, spot in (
            ("g6e.xlarge", 0, 0),
            ("c6i.8xlarge", 0, 2),
            ("c6i.2xlarge", 4, 0),
        ):
            service.applied[f"ml.{kind} for training job usage"] = usual
            service.applied[f"ml.{kind} for spot training job usage"] = spot
        account = Account(
            session=boto3.Session(), id=ACCOUNT, region="us-east-1", partition="aws", profile=None
        )
        findings = {each.subject: each for each in check_sagemaker(account, demands)}

    to_fix = {name: each for name, each in findings.items() if each.status == "fix"}
    assert findings.keys() == service.applied.keys()
    assert [each.detail.rpartition(", but ")[2] for each in to_fix.values()] == [
        "no job can start.",
        "only a job with --spot can start.",
    ]
    assert "--desired-value 1" in to_fix["ml.g6e.xlarge for training job usage"].command
