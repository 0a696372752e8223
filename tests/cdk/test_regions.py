"""What cannot work in the stack's region is named before anything is made."""

import json

import cfnlint.api
import pytest
from aws_cdk import App, Environment, Stack
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from cfnlint.helpers import REGIONS
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from decision_cdk import (
    ArtifactBucket,
    Asynchronous,
    BuildSettings,
    ChatEndpoint,
    DataCapture,
    DecisionBatch,
    DecisionEndpoint,
    ImageRepository,
    Scaling,
)
from decision_cdk.endpoints.rules import WITHOUT_COMPONENTS
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import COMPONENT, Synthesized, new_stack, refused

KEY = "arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"
TAKES_A_KEY = {
    "decisions": lambda stack, key: DecisionEndpoint(stack, "It", encryption_key=key),
    "chat": lambda stack, key: ChatEndpoint(stack, "It", encryption_key=key),
    "bucket": lambda stack, key: ArtifactBucket(stack, "It", encryption_key=key),
    "repository": lambda stack, key: ImageRepository(stack, "It", encryption_key=key),
    "builds": lambda stack, key: DecisionBatch(
        stack, "It", builds=BuildSettings(encryption_key=key)
    ),
}


def stack_in(region):
    return new_stack(env=Environment(region=region))


@pytest.mark.parametrize("kind", TAKES_A_KEY)
def test_a_key_from_another_region_is_refused(kind):
    stack = stack_in("us-east-1")
    with refused("encryption_key (Shop/Key) is in eu-west-1…use one in us-east-1"):
        TAKES_A_KEY[kind](stack, kms.Key.from_key_arn(stack, "Key", KEY))


TAKES_A_BUCKET = {
    "asynchronous.bucket": lambda stack, bucket: ChatEndpoint(
        stack, "It", asynchronous=Asynchronous(bucket=bucket)
    ),
    "data_capture.bucket": lambda stack, bucket: ChatEndpoint(
        stack, "It", data_capture=DataCapture(bucket=bucket)
    ),
    "data_bucket": lambda stack, bucket: DecisionBatch(stack, "It", data_bucket=bucket),
    "bucket": lambda stack, bucket: ChatEndpoint(stack, "It", bucket=bucket),
}


@pytest.mark.parametrize("prop", TAKES_A_BUCKET)
@pytest.mark.parametrize("part", ["", ".encryption_key"])
def test_a_bucket_or_its_key_from_another_region_is_refused(prop, part):
    stack = stack_in("us-east-1")
    key = kms.Key.from_key_arn(stack, "Key", KEY)
    far = {"encryption_key": key} if part else {"region": "eu-west-1"}
    bucket = s3.Bucket.from_bucket_attributes(stack, "Ours", bucket_name="ours", **far)
    with refused(f"{prop}{part} (Shop/…) is in eu-west-1…use one in us-east-1"):
        TAKES_A_BUCKET[prop](stack, bucket)


def test_a_stack_without_a_region_leaves_that_check_to_cloudformation():
    stack = new_stack()
    key = kms.Key.from_key_arn(stack, "Key", KEY)
    ChatEndpoint(stack, "It", encryption_key=key, builds=BuildSettings(encryption_key=key))
    rules = Synthesized(stack).template["Rules"]
    [rule] = [rule for name, rule in rules.items() if name != "CheckBootstrapVersion"]
    [assertion] = rule["Assertions"]
    assert assertion["Assert"] == {"Fn::Equals": [{"Ref": "AWS::Region"}, "eu-west-1"]}
    assert "encryption_key (Shop/Key) is in eu-west-1" in assertion["AssertDescription"]
    alone = {"Rules": {"Ours": rule}, "Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}}
    assert cfnlint.api.lint(json.dumps(alone)) == []


@pytest.mark.parametrize("region", ["eu-west1", "EU-WEST-1", "eu-west-1a"])
def test_a_misspelt_region_is_given_its_spelling(region):
    with refused(f"region ({region!r}) is not a region's name; write it like 'eu-west-1'"):
        ChatEndpoint(stack_in(region), "It")


@pytest.mark.parametrize("is_named", [True, False])
def test_scaling_to_zero_warns_where_cloudformation_has_no_components(monkeypatch, is_named):
    def warnings(region, **props):
        monkeypatch.setenv("CDK_DEFAULT_REGION", "us-west-1" if is_named else region)
        # Without the flag that makes the CDK's own validator fatal.
        stack = Stack(App(), "Shop", env=Environment(region=region) if is_named else None)
        DecisionEndpoint(stack, "It", scaling=Scaling(min_instances=0), **props)
        return our_warnings(stack)

    [warning] = warnings("eu-west-3")
    assert "did not have in eu-west-3" in warning
    assert warnings("eu-west-1") == warnings("eu-west-3", asynchronous=Asynchronous()) == []


def test_those_regions_are_the_ones_that_the_schemas_name():
    types_in = PROVIDER_SCHEMA_MANAGER.get_resource_types
    assert {name for name in REGIONS if COMPONENT not in types_in(name)} == WITHOUT_COMPONENTS
