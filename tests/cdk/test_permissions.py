"""Every AWS call of our handlers and build scripts is allowed by that role's policies.

The real code runs on the properties of a synthesized template, with scripted replies.
"""

import base64
import contextlib
import io
import json
import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import aws_cdk as cdk
import pytest
from aws_cdk import aws_applicationautoscaling as appscaling
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from botocore.client import BaseClient

import decision_cdk
from decision_cdk import (
    Asynchronous,
    BuildSettings,
    DecisionEndpoint,
    Model,
    Scaling,
    ScalingSchedule,
    Serverless,
)
from decision_cdk._deploy.handlers import direct, main
from decision_cdk._deploy.handlers.artifacts.images import DOCKER_V2
from decision_cdk._deploy.handlers.artifacts.request import DEADLINE_SECONDS, Failure
from decision_cdk._deploy.handlers.endpoints import fleet, scaling
from decision_cdk.artifacts._imager import __main__ as imager
from decision_cdk.artifacts._stager import __main__ as stager
from decision_cdk.artifacts._stager.job import StagingError
from stacks.context import Context
from stacks.guard import add_guard
from tests.cdk.artifacts.deployed import Deployed
from tests.cdk.artifacts.loopback import running_hub
from tests.cdk.artifacts.recording import Recorder, call_sites, needs, was_recorded
from tests.cdk.artifacts.synthesis import ACCOUNT, REVISION, new_stack, sha256
from tests.cdk.synth import FEATURE_FLAGS, Synthesized

SMALL = b"GGUF" + bytes(100)
LARGE = b"GGUF" + bytes(9 << 20)  # uploaded in parts
REGION, PARTITION = "cn-north-1", "aws-cn"
TOKEN = base64.b64encode(b"AWS:token").decode()


def synthesize(folder, hub_url):
    stack = new_stack(folder, cdk.Environment(account=ACCOUNT, region=REGION), FEATURE_FLAGS)
    add_guard(stack, Context({}, "Test"))  # first, as its function would wait for the key
    key, secret = kms.Key(stack, "Key"), secretsmanager.Secret.from_secret_name_v2
    builds = BuildSettings(
        hub_url=hub_url,
        hub_token=secret(stack, "Hub", "hub"),
        package_index_url="https://mirror.example/simple",
        package_index_credentials=secret(stack, "Index", "index"),
        encryption_key=key,
    )
    on_hub = Model.from_hugging_face(
        "acme/model", file="m.gguf", revision=REVISION, sha256=sha256(LARGE), native=True
    )
    mine = s3.Bucket.from_bucket_name(stack, "B", "mine")
    in_s3, other = (Model.from_s3(mine, key, version_id="1") for key in ("m.gguf", "other.gguf"))
    mornings = ScalingSchedule(
        schedule=appscaling.Schedule.expression("rate(1 day)"), min_instances=2
    )
    DecisionEndpoint(
        stack,
        "Scheduled",
        model=on_hub,
        builds=builds,
        encryption_key=key,
        scaling=Scaling(schedules=[mornings]),
    )
    DecisionEndpoint(
        stack,
        "Sleeping",
        model=in_s3,
        asynchronous=Asynchronous(),
        log_retention=logs.RetentionDays.INFINITE,
    )
    DecisionEndpoint(stack, "Serverless", model=in_s3, fallback=other, serverless=Serverless())
    cdk.Tags.of(stack).add("team", "search")
    return Deployed(Synthesized(stack).template, REGION, PARTITION)


class Exercise:
    """Drives each custom resource, and each build, down every path that calls AWS."""

    def __init__(self, deployed, recorder, folder):
        self.deployed, self.recorder, self.folder = deployed, recorder, folder

    def all(self):
        for key in self.deployed.ids("Custom::*"):
            kind, properties = self.deployed.resources[key]["Type"], self.deployed.properties(key)
            event = dict.fromkeys(("RequestId", "PhysicalResourceId", "ResponseURL"), "1")
            event |= {"StackId": self.deployed.resolve({"Ref": "AWS::StackId"})}
            event |= {"ResourceType": kind, "ResourceProperties": properties}
            if not isinstance(main.RESOURCES[kind], direct.Direct):
                self.artifact(event)
            else:
                self.endpoint(event | {"LogicalResourceId": key})

    @contextlib.contextmanager
    def acting_as(self, logical_id, variables=(), **answers):
        properties = self.deployed.resources[logical_id]["Properties"]
        settings = self.deployed.resolve(properties.get("Environment", {}))
        own = {v["Name"]: v["Value"] for v in settings.get("EnvironmentVariables", [])}
        self.recorder.role = (properties.get("Role") or properties["ServiceRole"])["Fn::GetAtt"][0]
        self.recorder.answers = answers
        variables = {
            "AWS_DEFAULT_REGION": REGION,
            **settings.get("Variables", own),
            **dict(variables),
        }
        with mock.patch.dict(os.environ, variables):
            yield

    def function(self, prefix):
        functions = self.deployed.ids("AWS::Lambda::Function")
        [key] = [k for k in functions if k.startswith(prefix)]
        return key

    def artifact(self, event):
        def poll(request_type, age=0, **answers):
            request = event | {"RequestType": request_type}
            request["ReceivedAt"] = main.handle(request)["ReceivedAt"] - age
            with self.acting_as(self.function("DecisionProviderHandler"), **usual | answers):
                return main.handle(request)

        usual = {
            "BatchGetImage": {"images": [], "failures": []},
            "GetParameter": "ParameterNotFound",
            "ListBuildsForProject": {"ids": []},
        }
        if not (project := event["ResourceProperties"].get("ProjectName")):
            image = {
                "imageId": {"imageDigest": "d"},
                "imageManifest": json.dumps({"mediaType": DOCKER_V2}),
            }
            objects = {"Versions": [{"Key": "a/b", "VersionId": "1"}], "IsTruncated": False}
            assert poll("Create", BatchGetImage={"images": [image]})["IsComplete"]
            if event["ResourceType"] == "Custom::BucketContents":
                event["OldResourceProperties"] = {"EmptyOnDelete": "false"}
                rolling_back = {"Stacks": [{"StackStatus": "UPDATE_ROLLBACK_IN_PROGRESS"}]}
                assert poll("Update", DescribeStacks=rolling_back)["IsComplete"]
            assert poll("Delete", ListObjectVersions=objects)["IsComplete"]
            return

        poll("Create")
        variables = self.recorder.calls[-1].request["environmentVariablesOverride"]
        projects = self.deployed.ids("AWS::CodeBuild::Project")
        [key] = [key for key in projects if self.deployed.resolve({"Ref": key}) == project]
        self.build(key, {entry["name"]: entry["value"] for entry in variables})
        group = self.deployed.properties(key)["LogsConfig"]["CloudWatchLogs"]["GroupName"]
        build = {
            "id": f"{project}:1",
            "buildNumber": 1,
            "buildStatus": "IN_PROGRESS",
            "environment": {"environmentVariables": variables},
            "logs": {"groupName": group, "streamName": "builds/1"},
        }
        usual |= {
            "ListBuildsForProject": {"ids": [build["id"]]},
            "BatchGetBuilds": {"builds": [build]},
            "GetLogEvents": {"events": [], "nextForwardToken": "end"},
            "ListTagsForResource": {"tags": {"team": "a", "aws:cloudformation:stack-name": "Test"}},
        }
        with pytest.raises(Failure, match="was stopped"):
            poll("Create", DEADLINE_SECONDS + 1, CreateLogGroup="ResourceAlreadyExistsException")
        poll("Delete")

    def build(self, project, variables):
        job = json.loads(variables["JOB"])
        secret = {"SecretString": "user:password"}
        if "image" in job:
            login = {"authorizationData": [{"authorizationToken": TOKEN}]}
            with (
                self.acting_as(project, GetAuthorizationToken=login, GetSecretValue=secret),
                mock.patch.object(imager, "docker"),
            ):
                imager.main(job)
            return

        def stage(**answers):
            usual = {
                "GetSecretValue": secret,
                "HeadObject": {"ETag": "e", "ContentLength": len(SMALL), "Metadata": {}},
                "GetObject": lambda _request: {"Body": io.BytesIO(SMALL)},
                "CreateMultipartUpload": {"UploadId": "u"},
                "UploadPart": {"ETag": "e"},
            }
            with self.acting_as(project, **usual | answers):
                stager.stage(stager.StagingJob.parse(variables["JOB"]), self.folder)

        stage()
        with pytest.raises(Exception, match="Failed to upload"):
            stage(UploadPart="InternalError", PutObject="InternalError")
        staged = "model.tar.gz" if job["pack"] else job["files"][0]["name"]
        with pytest.raises(StagingError, match="differs from its source"):
            stage(ListObjectsV2={"Contents": [{"Key": job["prefix"] + staged}]})

    def endpoint(self, event):
        properties = event["ResourceProperties"]
        parameters = self.deployed.ids("AWS::SSM::Parameter")
        saved = [self.deployed.properties(key) for key in parameters if "Settings" in key]
        target = self.deployed.arn("application-autoscaling", "scalable-target/0123abcd")
        answers = {
            "DescribeStacks": {"Stacks": [{"StackStatus": "DELETE_IN_PROGRESS"}]},
            "DescribeEndpoint": {"EndpointStatus": "InService"},
            "DescribeInferenceComponent": {"InferenceComponentStatus": "InService"},
            "RegisterScalableTarget": {"ScalableTargetARN": target},
            "DescribeScalableTargets": {"ScalableTargets": []},
            "DescribeScheduledActions": {
                "ScheduledActions": [{"ScheduledActionName": "DecisionEndpoints-9"}]
            },
            "PutScalingPolicy": {"PolicyARN": "arn:policy"},
            "GetParameter": {"Parameter": saved[0]},
        }
        answers["ListStackResources"] = {"StackResourceSummaries": []}
        if event["ResourceType"] == "Custom::SettingsGuard":
            answers["GetParameter"] = "ParameterNotFound"
        changed = {"KmsKeyId": "old", "InstanceTypes": ["old"], "Tags": {"old": "tag"}}
        old = {"OldResourceProperties": properties | changed}
        token = self.deployed.resources[event["LogicalResourceId"]]["Properties"]["ServiceToken"]
        function = token["Fn::GetAtt"][0]
        arn = self.deployed.resolve({"Fn::GetAtt": [function, "Arn"]})
        context = SimpleNamespace(invoked_function_arn=arn)
        if event["ResourceType"] == "Custom::ScalingPause":
            busy = answers | {"DescribeEndpoint": {"EndpointStatus": "Updating"}}
            with self.acting_as(function, **busy), mock.patch.object(fleet, "WAIT_SECONDS", 0):
                main.handle(event | {"RequestType": "Create"}, context)
            # This partition has no components, but the role is the same for an endpoint with one.
            sleeping = properties | {"ResourceId": "inference-component/sleeping"}
            with self.acting_as(function, **answers):
                scaling.handle_pause({"RequestType": "Create", "ResourceProperties": sleeping})
                fleet.Fleet(properties).resize(2)
        with (
            self.acting_as(function, **answers),
            mock.patch.object(direct, "_send") as send,
        ):
            for request_type, extra in (("Create", {}), ("Update", old), ("Delete", {})):
                main.handle(event | extra | {"RequestType": request_type}, context)
        assert [call.args[1].get("Reason") for call in send.call_args_list] == [None] * 3


@pytest.fixture(scope="module")
def exercised(tmp_path_factory):
    folder, recorder = tmp_path_factory.mktemp("permissions"), Recorder()
    with (
        running_hub() as hub,
        mock.patch.dict(os.environ, no_proxy="*"),
        mock.patch.object(BaseClient, "_make_api_call", lambda *call: recorder.answer(*call)),
        # boto3 would otherwise keep the region of an earlier test, and hand ours to a later one.
        mock.patch("boto3.DEFAULT_SESSION", None),
    ):
        hub.files["m.gguf"] = LARGE
        exercise = Exercise(synthesize(folder, hub.url), recorder, folder)
        exercise.all()
    return exercise


def checked_by_iam(call, deployed):
    match call.request:
        case {"ResourceARN": arn} | {"FunctionName": arn}:
            return [
                (f"{call.service}:{call.operation}".replace("Invoke", "InvokeFunction"), arn, {})
            ]
        case {"InferenceComponentName": name}:
            arn = deployed.arn("sagemaker", f"inference-component/{name}")
            return [(f"sagemaker:{call.operation}", arn, {})]
    return needs(call, deployed)


def denied(deployed, calls):
    return {
        (call.role, action, resource)
        for call in calls
        for action, resource, context in checked_by_iam(call, deployed)
        if not deployed.allows(call.role, action, resource, context)
    }


def test_every_call_is_allowed(exercised):
    assert denied(exercised.deployed, exercised.recorder.calls) == set()


def test_no_call_in_the_source_went_unrecorded(exercised):
    package, calls = Path(decision_cdk.__file__).parent, exercised.recorder.calls
    shipped = {path.parent for path in package.rglob("*.py") if "import boto3" in path.read_text()}
    shipped.discard(package / "callers" / "_functions")  # tests/cdk/callers checks these
    sites = [site for folder in shipped for site in call_sites(folder)]

    assert {folder.name for folder in shipped} >= {
        "artifacts",
        "_imager",
        "_stager",
        "endpoints",
        "handlers",
    }
    assert len(sites) > 30
    assert [f"{path}:{n.lineno}" for path, n in sites if not was_recorded(path, n, calls)] == []


@pytest.mark.parametrize(
    ("right", "less"),
    [("codebuild:StopBuild", "codebuild:RetryBuild"), ("secret:index-", "secret:other-")],
)
def test_a_missing_action_or_resource_would_be_noticed(exercised, right, less):
    template = json.loads(json.dumps(exercised.deployed.template).replace(right, less))

    found = denied(Deployed(template, REGION, PARTITION), exercised.recorder.calls)

    assert {right in f"{action} {resource}" for _, action, resource in found} == {True}


def test_docker_may_pull_the_base_and_push_the_image(exercised):
    """Docker makes these calls itself, with the role's token."""
    deployed = exercised.deployed
    pull = ["BatchCheckLayerAvailability", "BatchGetImage", "GetDownloadUrlForLayer"]
    push = ["InitiateLayerUpload", "UploadLayerPart", "CompleteLayerUpload", "PutImage", pull[0]]
    images = deployed.ids("Custom::RuntimeImage") + deployed.ids("Custom::EngineImage")

    assert len(images) == 3
    for key in images:
        project = deployed.resources[deployed.resources[key]["Properties"]["ProjectName"]["Ref"]]
        role = project["Properties"]["ServiceRole"]["Fn::GetAtt"][0]
        for prop, actions in (("BaseImage", pull), ("RepositoryUri", push)):
            host, _, name = deployed.properties(key)[prop].partition("@")[0].partition("/")
            arn = f"arn:{PARTITION}:ecr:{REGION}:{host.partition('.')[0]}:repository/{name}"
            assert [a for a in actions if not deployed.allows(role, f"ecr:{a}", arn)] == []
