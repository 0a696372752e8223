"""`decisions plan` against stacks in the emulator."""

import json
import os
import subprocess
import uuid
from contextlib import closing

import boto3
import pytest
from aws_cdk import CfnParameter, LegacyStackSynthesizer, NestedStack, Stack
from aws_cdk import aws_sqs as sqs
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from decision_cli.app.assembly import read_assembly
from decision_cli.main import main
from tests.plan.support import NO_CHANGES, resource, section, synthesized, written
from tests.support.emulator import ROOT
from tests.support.stand_ins.api_model import check_request


@pytest.fixture
def name():
    return f"Shop{uuid.uuid4().hex[:8]}"


@pytest.fixture
def cloudformation(emulator, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator)
    with closing(boto3.client("cloudformation")) as client:
        yield client


@pytest.fixture
def edits(cloudformation, monkeypatch):
    """By operation, what to do to its reply. Each request is checked against botocore's model."""
    edits, call = {}, BaseClient._make_api_call

    def checked(client, operation, request):
        check_request(client.meta.service_model.service_name, operation, request)
        edits.get(operation, id)(reply := call(client, operation, request))
        return reply

    monkeypatch.setattr(BaseClient, "_make_api_call", checked)
    return edits


@pytest.fixture
def create(cloudformation, name):
    def run(template, **more):
        body = template if isinstance(template, str) else json.dumps(template)
        cloudformation.create_stack(StackName=name, TemplateBody=body, **more)
        cloudformation.get_waiter("stack_create_complete").wait(
            StackName=name, WaiterConfig={"Delay": 1}
        )

    return run


@pytest.fixture
def app(name):
    def write(**properties):
        return written({"Queue": resource("SQS::Queue", **properties)}, stack={"stackName": name})

    return write


def test_a_stack_that_the_cdk_deployed_as_yaml(plan, edits, cloudformation, name, tmp_path):
    def app(queue):
        def build(app):
            stack = Stack(app, name, synthesizer=LegacyStackSynthesizer(), tags={"team": "yes"})
            delay = CfnParameter(stack, "Delay", type="Number", default=1).value_as_number
            sqs.Queue(stack, "Queue", queue_name=queue, enforce_ssl=True)
            sqs.CfnQueue(stack, "Slow", delay_seconds=delay, sqs_managed_sse_enabled=True)

        return synthesized(build)

    subprocess.run(
        [
            *(ROOT / "node_modules/.bin/cdk", "deploy", "--app", str(app(name)), "--method=direct"),
            *("--require-approval=never", "--parameters=Delay=5"),
        ],
        cwd=tmp_path,
        env=os.environ
        | {
            "CDK_HOME": str(tmp_path),
            "NODE_OPTIONS": f"--require {json.dumps(str(ROOT / 'tests/support/quick_polls.cjs'))}",
        },
        check=True,
    )
    assert isinstance(cloudformation.get_template(StackName=name)["TemplateBody"], str)
    assert plan(None, app(name)) == NO_CHANGES
    status, text = plan(None, app("other"))
    assert status == 1
    assert "is replaced, by the change to `QueueName`" in text


def test_a_template_written_by_hand(plan, create, app, name):
    create("Resources:\n  Queue:\n    Type: AWS::SQS::Queue\n    Properties:\n"
           "      QueueName: !Sub ${AWS::StackName}-a\n      DelaySeconds: 5\n")  # fmt: skip
    queue = {"Fn::Sub": "${AWS::StackName}-a"}
    assert plan(None, app(QueueName=queue, DelaySeconds=5)) == NO_CHANGES


def test_letters_that_cloudformation_hides_are_no_change(plan, create, app):
    def tagged(text):
        return {"Tags": [{"Key": "note", "Value": text}]}

    create({"Resources": {"Queue": resource("SQS::Queue", **tagged("caf? ??"))}})
    assert plan(None, app(**tagged("café 茶🍵"))) == NO_CHANGES
    assert "updates `Shop/Queue`" in plan(None, app(**tagged("thé 茶🍵")))[1]


def test_a_nested_stack_is_read(plan, edits, create, name, emulator):
    def app(queue):
        def build(app):
            stack = Stack(app, name)
            sqs.CfnQueue(NestedStack(stack, "Inner"), "Queue", queue_name=queue)

        return synthesized(build)

    [stack] = read_assembly(app(name))
    outer, inner = stack.templates
    with closing(boto3.client("s3")) as s3:
        s3.create_bucket(Bucket=name.lower())
        s3.put_object(Bucket=name.lower(), Key="inner.json", Body=json.dumps(inner.content))
    [nested] = outer.content["Resources"].values()
    nested["Properties"]["TemplateURL"] = f"{emulator}/{name.lower()}/inner.json"
    with closing(boto3.client("ssm")) as ssm:
        version = outer.content["Parameters"]["BootstrapVersion"]["Default"]
        ssm.put_parameter(Name=version, Value="30", Type="String", Overwrite=True)
    create(outer.content)
    assert plan(None, app(name)) == NO_CHANGES
    [line] = section(plan(None, app("other"))[1], "Destroyed or replaced")
    assert line.startswith(f"[stop] {name}/Inner/Queue: the `AWS::SQS::Queue` is replaced")


@pytest.mark.parametrize(
    ("state", "status", "words"),
    [
        (None, 0, "is new, so this is its first deploy"),
        ("ROLLBACK_COMPLETE", 0, "is new, so this is its first deploy"),
        ("UPDATE_ROLLBACK_COMPLETE", 0, "No changes."),
        ("UPDATE_IN_PROGRESS", 3, "is UPDATE_IN_PROGRESS; deploy it to the end first"),
    ],
)
def test_the_state_of_a_stack(plan, edits, create, app, state, status, words):
    if state:
        create({"Resources": {"Queue": resource("SQS::Queue")}})
        edits["DescribeStacks"] = lambda reply: reply["Stacks"][0].update(StackStatus=state)
    found, text = plan(None, app())
    assert found == status
    assert words in text


@pytest.mark.parametrize("operation", ["DescribeStacks", "GetTemplate"])
def test_a_missing_permission_is_named_and_cannot_be_accepted(plan, edits, create, app, operation):
    def deny(_):
        raise ClientError({"Error": {"Code": "AccessDenied", "Message": "denied"}}, operation)

    create({"Resources": {"Queue": resource("SQS::Queue")}})
    edits[operation] = deny
    assert plan(None, app(), "--accept=data", "--accept=callers", "--accept=quality") == (
        3,
        "Found 1 thing that could not be checked.\n\nStacks\n"
        f"  [could not check] Shop: `cloudformation:{operation}: denied`.\n",
    )


def test_a_stack_of_another_account_is_not_taken_as_new(plan, cloudformation):
    status, text = plan(None, written({}, "444455556666/us-east-1"))
    assert status == 3
    assert "name a --profile of 444455556666" in text


def test_without_credentials_it_points_to_the_other_way(cloudformation, app, monkeypatch, capsys):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert main(["plan", "--assembly", str(app())]) == 2
    assert "by --against DIR" in capsys.readouterr().err
