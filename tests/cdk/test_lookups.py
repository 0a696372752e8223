"""What is not known yet is not judged: the first synth must get far enough to look it up."""

import json
from pathlib import Path

import pytest
from aws_cdk import App, CfnParameter, Environment, Fn, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_ssm as ssm

from decision_cdk import BuildSettings, ChatEndpoint, DecisionEndpoint, Model, Network
from tests.cdk.synth import MODEL, Synthesized, new_app, new_stack, refused

ENV = Environment(account="111122223333", region="eu-west-1")
ZONES = ["eu-west-1a", "eu-west-1b", "eu-west-1c"]
KNOWN_ZONES = {"availability-zones:account=111122223333:region=eu-west-1": ZONES}


def lookups_asked_for(stack):
    manifest = Path(stack.node.root.synth().directory, "manifest.json")
    return {each["provider"] for each in json.loads(manifest.read_text())["missing"]}


def in_zones(stack, zones):
    where = {
        "vpc": ec2.Vpc(stack, "Vpc"),
        "subnets": ec2.SubnetSelection(availability_zones=zones),
    }
    builds = BuildSettings(**where, functions_in_vpc=True)
    ChatEndpoint(stack, "Chat", network=Network(**where), builds=builds)
    return stack


def test_a_new_vpcs_zones_are_judged_once_they_are_looked_up():
    assert lookups_asked_for(in_zones(new_stack(env=ENV, validated=True), ZONES[:2])) == {
        "availability-zones"
    }
    second = in_zones(Stack(new_app(**KNOWN_ZONES), "Shop", env=ENV), ZONES[:2])
    assert len(Synthesized(second).one(MODEL)["VpcConfig"]["Subnets"]) == 2
    with refused("subnets covers 1 availability zone"):
        in_zones(Stack(new_app(**KNOWN_ZONES), "Shop", env=ENV), ZONES[:1])


def test_a_vpc_that_is_looked_up_is_not_judged_by_its_placeholder():
    # Without our flags, under which the CDK's validator refuses the CDK's own made-up id.
    stack = Stack(App(), "Shop", env=ENV)
    where = {
        "vpc": ec2.Vpc.from_lookup(stack, "Vpc", vpc_name="ours"),
        "subnets": ec2.SubnetSelection(subnet_group_name="models"),
    }
    ChatEndpoint(stack, "Chat", network=Network(**where), builds=BuildSettings(**where))
    assert lookups_asked_for(stack) == {"vpc-provider"}


@pytest.mark.parametrize("prop", ["network", "builds"])
def test_subnets_may_be_a_list_that_exists_only_at_deploy_time(prop):
    stack = new_stack(validated=True)
    vpc = ec2.Vpc.from_vpc_attributes(
        stack,
        "Vpc",
        vpc_id="vpc-12345678",
        availability_zones=Fn.get_azs(),
        private_subnet_ids=Fn.split(",", CfnParameter(stack, "Subnets").value_as_string),
    )
    settings = Network if prop == "network" else BuildSettings
    ChatEndpoint(stack, "Chat", **{prop: settings(vpc=vpc)})
    placed = Synthesized(stack).one(MODEL if prop == "network" else "AWS::CodeBuild::Project")
    assert placed["VpcConfig"]["Subnets"] == {"Fn::Split": [",", {"Ref": "Subnets"}]}


def in_s3(stack, kind, *arguments, **props):
    return {"model": kind(s3.Bucket.from_bucket_name(stack, "Ours", "ours"), *arguments, **props)}


LOOKED_UP = {
    "image": lambda stack, value: {"image": value},
    "tag": lambda stack, value: {
        "image": f"111122223333.dkr.ecr.eu-west-1.amazonaws.com/ours:{value}"
    },
    "base_image_uri": lambda stack, value: {"base_image_uri": value, "model": Model.KEV_4B},
    "endpoint_name": lambda stack, value: {"endpoint_name": value},
    "hub_url": lambda stack, value: {"builds": BuildSettings(hub_url=value)},
    "key": lambda stack, value: in_s3(stack, Model.from_s3, value, sha256=value),
    "projector": lambda stack, value: in_s3(
        stack, Model.from_s3, "m.gguf", projector=value, native=True
    ),
    "archive": lambda stack, value: in_s3(stack, Model.from_s3_archive, value, version_id=value),
    "revision": lambda stack, value: {
        "model": Model.from_hugging_face(value, file="m.gguf", revision=value, sha256=value)
    },
}


@pytest.mark.parametrize("prop", LOOKED_UP)
def test_text_may_come_from_a_lookup(prop):
    stack = new_stack(env=ENV, validated=True)
    value = ssm.StringParameter.value_from_lookup(stack, "/router/value")
    DecisionEndpoint(stack, "Router", **LOOKED_UP[prop](stack, value))
    assert lookups_asked_for(stack) == {"ssm"}


def test_a_lookup_that_all_else_follows_from_is_asked_for_a_default():
    stack = new_stack(env=ENV, validated=True)
    value = ssm.StringParameter.value_from_lookup(stack, "/router/type")
    with refused("instance_type…has not run yet, so give it a default_value"):
        DecisionEndpoint(stack, "Router", instance_type=value)
