"""IAM never matches an alias's ARN, so rights given through an alias must name the key."""

import json

import pytest
from aws_cdk import CfnParameter, Validations
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from cdk_nag import AwsSolutionsChecks

from decision_cdk import (
    ArtifactBucket,
    Asynchronous,
    BuildSettings,
    ChatEndpoint,
    DataCapture,
    DecisionBatch,
    DecisionEndpoint,
    Model,
    ModelArtifact,
)
from tests.cdk.artifacts.deployed import matches
from tests.cdk.synth import POLICY, Synthesized, listed, new_stack, text

ID = "1234abcd-12ab-34cd-56ef-1234567890ab"
KEYS = "arn:<AWS::Partition>:kms:<AWS::Region>:<AWS::AccountId>:key"


def bucket(stack, key):
    return s3.Bucket.from_bucket_attributes(stack, "Ours", bucket_name="ours", encryption_key=key)


def secret(stack, key):
    arn = "arn:aws:secretsmanager:us-east-1:111122223333:secret:hub-AbCdEf"
    return secretsmanager.Secret.from_secret_attributes(
        stack, "Secret", secret_complete_arn=arn, encryption_key=key
    )


def caller(stack):
    return iam.Role(stack, "Caller", assumed_by=iam.AccountRootPrincipal())


USES = {
    "endpoint": lambda stack, key: ChatEndpoint(stack, "It", encryption_key=key),
    "builds": lambda stack, key: DecisionEndpoint(
        stack, "It", builds=BuildSettings(encryption_key=key)
    ),
    "staging": lambda stack, key: ChatEndpoint(
        stack, "It", bucket=ArtifactBucket(stack, "Ours", encryption_key=key)
    ),
    "source": lambda stack, key: ModelArtifact(
        stack, "It", model=Model.from_s3(bucket(stack, key), "m.gguf", version_id="1")
    ),
    "secret": lambda stack, key: ModelArtifact(
        stack, "It", builds=BuildSettings(hub_token=secret(stack, key))
    ),
    "batch": lambda stack, key: DecisionBatch(
        stack, "It", data_bucket=bucket(stack, key)
    ).grant_run(caller(stack)),
    "capture": lambda stack, key: ChatEndpoint(
        stack, "It", data_capture=DataCapture(bucket=bucket(stack, key))
    ),
    "queue": lambda stack, key: ChatEndpoint(
        stack, "It", asynchronous=Asynchronous(), encryption_key=key
    ).grant_invoke(caller(stack)),
}


def rights(use, make_key, key_arn, alias=None):
    """Each (policy, action) that IAM allows on the key with this ARN and this alias."""
    stack = new_stack()
    Validations.of(stack.node.root).add_plugins(AwsSolutionsChecks(stack.node.root))
    USES[use](stack, make_key(stack))
    template = Synthesized(stack)
    return {
        (policy, action)
        for policy in template.ids(POLICY)
        for statement in template.resources[policy]["Properties"]["PolicyDocument"]["Statement"]
        for action in listed(statement["Action"])
        if action.startswith("kms:")
        and matches([text(each) for each in listed(statement["Resource"])], key_arn)
        and admits(statement.get("Condition", {}), alias)
    }


def admits(condition, alias):
    wanted = condition.get("ForAnyValue:StringEquals", {}).get("kms:ResourceAliases")
    return wanted is None or text(wanted) == alias


def by_arn(stack):
    arn = stack.format_arn(service="kms", resource="key", resource_name=ID)
    return kms.Key.from_key_arn(stack, "Key", arn)


def by_alias(stack):
    return kms.Alias.from_alias_name(stack, "Key", "alias/ours")


@pytest.mark.parametrize("use", USES)
def test_an_alias_gives_the_rights_that_its_key_would(use):
    needed = rights(use, by_arn, f"{KEYS}/{ID}")
    assert needed
    assert rights(use, by_alias, f"{KEYS}/{ID}", "alias/ours") == needed


def test_an_alias_gives_no_right_on_another_key():
    assert rights("builds", by_alias, f"{KEYS}/{ID}", "alias/theirs") == set()


@pytest.mark.parametrize(
    ("make_key", "key_arn", "alias"),
    [
        (by_alias, f"{KEYS}/mrk-{'0' * 32}", "alias/ours"),
        (
            lambda stack: kms.Alias.from_alias_name(
                stack, "Key", CfnParameter(stack, "Alias").value_as_string
            ),
            f"{KEYS}/{ID}",
            "<Alias>",
        ),
        (
            lambda stack: kms.Key(stack, "Key", enable_key_rotation=True).add_alias("ours"),
            "<Key961B73FD.Arn>",
            None,
        ),
    ],
    ids=["of a multi-region key", "from a parameter", "made in the stack"],
)
def test_every_kind_of_alias_works(make_key, key_arn, alias):
    assert rights("endpoint", make_key, key_arn, alias) == rights(
        "endpoint", by_arn, f"{KEYS}/{ID}"
    )


def test_a_repository_keeps_its_alias_as_another_key_would_replace_it():
    stack = new_stack()
    USES["builds"](stack, by_alias(stack))
    encryption = Synthesized(stack).one("AWS::ECR::Repository")["EncryptionConfiguration"]
    assert ":alias/ours" in json.dumps(encryption["KmsKey"])
