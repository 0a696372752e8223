"""What `decisions plan` makes of any template: replacements, rights, and its own output."""

import json

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER
from markdown_it import MarkdownIt

from decision_cdk._deploy.handlers import main as handlers
from decision_cli.app.assembly import read_assembly
from decision_cli.main import main
from decision_cli.plan import changes
from decision_cli.plan.resolving import resolve
from tests.plan.support import NO_CHANGES, resource, section, written
from tools.resource_types import table

DATA, RIGHTS = "Destroyed or replaced", "Rights that grow"
RETAINED = {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"}


def bucket(name="a", attributes=(), **properties):
    return {"Store": resource("S3::Bucket", attributes, BucketName=name, **properties)}


def test_the_table_of_types_is_the_cdks():
    assert changes.TABLE.read_text() == table(), "run `python -m tools.resource_types`"


@pytest.mark.parametrize(
    "kind",
    [
        *("S3::Bucket", "ECR::Repository", "Logs::LogGroup", "SecretsManager::Secret"),
        *("SageMaker::Endpoint", "SageMaker::EndpointConfig", "SageMaker::Model", "SQS::Queue"),
        *("ApiGateway::Stage", "ApiGateway::ApiKey", "EFS::FileSystem"),
    ],
)
def test_nothing_that_cloudformations_schema_says_replaces_passes_for_an_update(kind):
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", f"AWS::{kind}").schema
    for name in {path.split("/")[2] for path in schema["createOnlyProperties"]}:
        apps = (written({"It": resource(kind, **{name: value})}) for value in "ab")
        assert changes.Changes(*(resolve(read_assembly(app)) for app in apps)).replaced["Shop/It"]


def test_every_custom_resource_of_the_library_is_known():
    [handled] = [
        it for it in vars(handlers).values() if isinstance(it, dict) and changes.LOG_GROUP in it
    ]
    assert set(changes.OURS) == set(handled)


@pytest.mark.parametrize(
    ("before", "after", "status", "line"),
    [
        (bucket(), {}, 1, "[stop] Shop/Store: the bucket `a` is deleted, with whatever it holds."),
        (bucket("a", RETAINED), {}, 0, "Shop/Store: the bucket `a` leaves the stack, and is kept."),
        (
            bucket(),
            bucket("b"),
            1,
            "replaced, by the change to `BucketName`. What it holds is lost.",
        ),
        (
            bucket(),
            bucket("b", RETAINED),
            1,
            "The old one is kept, but the new one has nothing of it.",
        ),
        (bucket("a", RETAINED), bucket(), 0, "the bucket would no longer outlive its stack."),
        (bucket(), {"Moved": bucket()["Store"]}, 1, "name is taken; keep the construct's id."),
        (
            bucket("a", RETAINED),
            {"Moved": resource("S3::Bucket")},
            1,
            "is kept, but the new bucket has nothing of it.",
        ),
        (
            {"Db": resource("RDS::DBInstance", {"DeletionPolicy": "Snapshot"})},
            {},
            1,
            "the `AWS::RDS::DBInstance` is deleted, after a snapshot.",
        ),
        (
            {"Db": resource("RDS::DBInstance", Engine="mysql")},
            {"Db": resource("RDS::DBInstance", Engine="postgres")},
            3,
            "may be replaced, by the change to `Engine`; a change set will tell.",
        ),
        (bucket(), bucket(OfNextYear=1), 3, "the change to `OfNextYear`; a change set will tell."),
        *(
            (
                {"Thing": resource(kind, Size=1)},
                {"Thing": resource(kind, Size=2)},
                3,
                "is not known here.",
            )
            for kind in ("Custom::Seeder", "CloudFormation::CustomResource", "Future::Thing")
        ),
        (
            {"Other": resource("CloudFormation::Stack", TemplateURL="https://example.com/1")},
            {"Other": resource("CloudFormation::Stack", TemplateURL="https://example.com/2")},
            3,
            "this nested stack changes, and its template is not in the assembly.",
        ),
    ],
)
def test_what_happens_to_a_resource(plan, before, after, status, line):
    found, text = plan(written(before), written(after))
    [shown] = section(text, DATA)
    assert shown.endswith(line)
    assert found == status
    assert "no loss of data" not in text


def test_an_update_in_place_is_named_and_is_no_loss(plan):
    assert plan(written(bucket()), written(bucket(AccessControl="Private"))) == (
        0,
        "Found no reason to stop.\n\nIn all\n  Shop: updates `Shop/Store`.\n\n"
        "The templates show no loss of data, no break for callers of endpoints, "
        "no new fleet and no new right.\n",
    )


@pytest.mark.parametrize(
    "name",
    [
        {"Ref": "Store"},
        {"Fn::GetAtt": "Store.Arn"},
        {"Fn::Sub": "of-${Store}"},
        {"Fn::Sub": ["of-${It}", {"It": {"Fn::GetAtt": ["Store", "Arn"]}}]},
        {"Fn::Select": [0, {"Fn::Split": [":", {"Fn::Join": ["", ["of-", {"Ref": "Store"}]]}]}]},
    ],
)
def test_a_replacement_follows_references(plan, name):
    chain = {
        "Last": resource("Logs::LogGroup", LogGroupName={"Fn::GetAtt": ["Next", "QueueName"]}),
        "Next": resource("SQS::Queue", QueueName=name),
    }
    _, text = plan(written(chain | bucket("a")), written(chain | bucket("b")))
    assert [line.split()[1] for line in section(text, DATA)] == [
        *("Shop/Last:", "Shop/Next:", "Shop/Store:")
    ]


def test_a_change_shows_through_a_mapping_or_a_condition(plan):
    def mapped(west, environment):
        name = {"Fn::FindInMap": ["Names", {"Ref": "AWS::Region"}, "bucket"]}
        names = {"us-east-1": {"bucket": "a"}, "us-west-2": {"bucket": west}}
        return written(bucket(name), environment, Mappings={"Names": names})

    def conditional(test):
        return written(bucket("a", {"Condition": "On"}), Conditions={"On": {"Fn::Equals": test}})

    assert plan(mapped("b", "1/us-west-2"), mapped("c", "1/us-west-2"))[0] == 1
    assert plan(mapped("b", "1/us-east-1"), mapped("c", "1/us-east-1"))[0] == 0
    assert "is deleted" in plan(conditional([1, "1"]), conditional([1, 2]))[1]
    assert plan(conditional([1, 1]), conditional([{"Ref": "AWS::Region"}, "a"]))[0] == 3


def test_a_parameter_keeps_its_value_whatever_its_new_default(plan):
    def app(default):
        parameters = {"Name": {"Type": "String", "Default": default}}
        return written(bucket({"Ref": "Name"}), Parameters=parameters)

    status, text = plan(app("a"), app("b"))
    assert (status, section(text, "In all")) == (0, ["Shop: changes its `Parameters`."])


def test_the_cdks_own_notes_are_no_change(plan):
    def app(note, size):
        metadata = {"Metadata": {"aws:asset:path": note}}
        own = {"CDKMetadata": resource("CDK::Metadata", Analytics=note)}
        return written({"Queue": resource("SQS::Queue", metadata, DelaySeconds=size)} | own)

    assert plan(app("one", 1), app("two", "1")) == NO_CHANGES


def test_a_stacks_own_settings_are_a_change(plan):
    before = written(bucket(), stack={"terminationProtection": True})
    _, text = plan(before, written(bucket(), stack={"tags": {"team": "a"}}))
    assert section(text, "In all") == ["Shop: changes its `tags` and `termination protection`."]


def test_a_macro_is_never_taken_as_harmless(plan):
    apps = (written(bucket(AccessControl=it), Transform="Mine") for it in ("Private", "PublicRead"))
    assert plan(*apps)[0] == 3


def role(*statements, **properties):
    document = {"Statement": [{"Effect": "Allow"} | each for each in statements]}
    return {
        "Role": resource("IAM::Role", **properties),
        "Policy": resource("IAM::Policy", Roles=[{"Ref": "Role"}], PolicyDocument=document),
    }


def shared(*principals):
    statement = {"Effect": "Allow", "Action": "s3:GetObject", "Principal": {"AWS": principals}}
    text = json.dumps({"Statement": statement})
    return {"Open": resource("S3::BucketPolicy", Bucket="a", PolicyDocument=text)}


def group(*ranges):
    rules = [{"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "CidrIp": it} for it in ranges]
    return {"Group": resource("EC2::SecurityGroup", SecurityGroupIngress=rules)}


READ = {"Action": "s3:GetObject", "Resource": "a/*"}
LIMITED = READ | {"Condition": {"Bool": {"aws:SecureTransport": True}}}


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        (role(READ), role(READ | {"Action": "s3:*"}), "Shop/Role: may now `s3:*` on `a/*`."),
        (role(READ), role(READ | {"Resource": "*"}), "Shop/Role: may now `s3:GetObject` on `*`."),
        (role(LIMITED), role(READ), "Shop/Role: may now `s3:GetObject` on `a/*`."),
        (role(READ), role(LIMITED), None),
        (role(READ | {"Action": "S3:Get*"}), role(READ | {"Resource": ["a/b", "a/c"]}), None),
        (
            role({"NotAction": "iam:Get*", "Resource": "*"}),
            role({"NotAction": "iam:GetRole", "Resource": "*"}),
            "Shop/Role: may now `all but iam:GetRole` on `*`.",
        ),
        (
            role(READ, READ | {"Effect": "Deny"}),
            role(READ),
            "Shop/Role: a denial of `s3:GetObject` is lifted or narrowed.",
        ),
        (
            role(PermissionsBoundary="b"),
            role(),
            "Shop/Role: is no longer restricted by `PermissionsBoundary`.",
        ),
        ({}, role(READ), "Shop: 1 new role may use `s3`."),
        ({}, role(ManagedPolicyArns=["Admin"]), "Shop/Role: gains the policy `Admin`."),
        (shared("1"), shared("1", "2"), "Shop/Open: `2` may now `s3:GetObject`."),
        ({}, shared("*"), "Shop/Open: anyone may now `s3:GetObject`."),
        (group(), group("0.0.0.0/0"), "Shop/Group: `0.0.0.0/0` may now `connect to tcp 22-22`."),
        (
            {"Get": resource("ApiGateway::Method", AuthorizationType="CUSTOM")},
            {"Get": resource("ApiGateway::Method", AuthorizationType="NONE")},
            "Shop/Get: is no longer restricted by `AuthorizationType`.",
        ),
    ],
)
def test_which_rights_grow(plan, before, after, line):
    status, text = plan(written(before), written(after))
    assert (status, section(text, RIGHTS)) == (0, [line] if line else [])


def test_an_accepted_topic_is_still_shown_and_others_still_stop(plan):
    apps = written(bucket() | {"Api": resource("ApiGateway::RestApi")}), written({})
    status, text = plan(*apps, "--accept", "data")
    assert status == 1
    assert text.splitlines()[:7] == [
        "Found 1 reason to stop, besides 1 accepted. If you mean it, add `--accept callers`.",
        "",
        "Callers",
        "  [stop] Shop/Api: the API is deleted, so calls that use it fail.",
        "",
        DATA,
        "  [accepted] Shop/Store: the bucket `a` is deleted, with whatever it holds.",
    ]
    status, text = plan(*apps, "--accept=data", "--accept=callers", "--json")
    assert status == 0
    assert [(it["topic"], it["level"]) for it in json.loads(text)] == [
        *(("data", "accepted"), ("callers", "accepted"), ("rest", "note"))
    ]


@pytest.mark.parametrize(
    "text", ["@team #1 <img src=x> [a](b) **c**", "`` @team `", "a\n# @team\x1b[2J"]
)
def test_users_text_stays_text(plan, text):
    apps = written(bucket(text, {"Metadata": {"aws:cdk:path": text}})), written({})
    assert "\x1b" not in plan(*apps)[1]
    blocks = MarkdownIt().parse(plan(*apps, "--markdown")[1])
    parts = [part for block in blocks for part in block.children or ()]
    assert {part.type for part in parts if "@team" in part.content} == {"code_inline"}
    assert {part.type for part in parts} == {"text", "code_inline", "strong_open", "strong_close"}


def test_markdown_fits_a_comment_and_keeps_the_verdict(plan):
    many = {f"Store{at}": resource("S3::Bucket", BucketName="é" * 300) for at in range(400)}
    status, text = plan(written(many), written({}), "--markdown")
    assert status == 1
    assert 50_000 < len(text.encode()) < 65_536
    assert text.startswith("**Found 400 reasons to stop.")
    assert text.endswith("The rest does not fit. Run `decisions plan` to see it.\n")


def test_a_wrong_folder_or_stack_is_the_users_mistake(tmp_path, capsys):
    app = str(written(bucket()))
    assert main(["plan", "--against", str(tmp_path), "--assembly", app]) == 2
    assert "manifest.json: No such file or directory; run `cdk synth`" in capsys.readouterr().err
    assert main(["plan", "Shopp", "--against", app, "--assembly", app]) == 2
    assert "no stack matches 'Shopp'; the app has Shop\n" in capsys.readouterr().err
