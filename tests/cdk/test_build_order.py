"""A stack's build settings hold whether they come before or after its constructs."""

import json

import pytest
from aws_cdk import Environment
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_secretsmanager as secretsmanager

from decision_cdk import (
    Asynchronous,
    Builds,
    BuildSettings,
    ChatEndpoint,
    DecisionBatch,
    DecisionEndpoint,
    Model,
)
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import Synthesized, new_stack, refused

MIRROR = "https://mirror.example.com"


def boundary(stack, name):
    return iam.ManagedPolicy.from_managed_policy_arn(
        stack, name, f"arn:aws:iam::111122223333:policy/{name}"
    )


def every_setting(stack, with_role):
    builder = iam.ServicePrincipal("codebuild.amazonaws.com")
    return BuildSettings(
        vpc=ec2.Vpc(stack, "Vpc", max_azs=2),
        functions_in_vpc=True,
        hub_url=MIRROR,
        hub_token=secretsmanager.Secret(stack, "Token"),
        package_index_url=f"{MIRROR}/python",
        package_index_credentials=secretsmanager.Secret(stack, "Index"),
        encryption_key=kms.Key(stack, "Key"),
        role=iam.Role(stack, "Builder", assumed_by=builder) if with_role else None,
        permissions_boundary=boundary(stack, "Limit"),
        tags={"cost-centre": "42"},
    )


def in_any_order(value):
    """The statements of a policy, like the other lists here, mean the same in any order."""
    if isinstance(value, list):
        return sorted(map(in_any_order, value), key=json.dumps)
    if isinstance(value, dict):
        return {key: in_any_order(item) for key, item in sorted(value.items())}
    return value


def resources(when, with_role, weights):
    stack = new_stack()
    settings = every_setting(stack, with_role)
    caller = iam.Role(stack, "Caller", assumed_by=iam.AccountRootPrincipal())
    if when == "first":
        Builds.of(stack).apply(settings)
    DecisionEndpoint(stack, "Native", model=Model.KEV_4B)
    DecisionEndpoint(stack, "Gpu", model=Model.KEV_4B, instance_type="ml.g5.xlarge")
    DecisionBatch(stack, "Batch").grant_run(caller)
    ChatEndpoint(stack, "Queue", asynchronous=Asynchronous()).grant_invoke(caller)
    local = Model.from_file(weights)
    ChatEndpoint(stack, "Last", model=local, builds=settings if when == "on the last" else None)
    if when == "last":
        Builds.of(stack).apply(settings)
    return in_any_order(Synthesized(stack).resources)


@pytest.mark.parametrize("with_role", [False, True])
def test_the_resources_are_the_same_whenever_the_settings_come(with_role, tmp_path):
    (weights := tmp_path / "ours.gguf").write_bytes(b"GGUF\3\0\0\0" + bytes(16))
    first = resources("first", with_role, weights)
    assert MIRROR in json.dumps(first)
    for when in ("last", "on the last"):
        later = resources(when, with_role, weights)
        assert [key for key in first | later if first.get(key) != later.get(key)] == []


def boundaries(stack):
    roles = Synthesized(stack).by_id("AWS::IAM::Role")
    return {
        key[:-8]: role["Properties"].get("PermissionsBoundary", "").rpartition("/")[2]
        for key, role in roles.items()
    }


@pytest.mark.parametrize("order", [1, -1])
def test_an_endpoints_boundary_reaches_the_shared_roles_in_either_order(order):
    stack = new_stack()
    for name, own in [("Free", None), ("Bound", boundary(stack, "Own"))][::order]:
        ChatEndpoint(stack, name, permissions_boundary=own)
    assert set(boundaries(stack).values()) == {"Own"}


@pytest.mark.parametrize("order", [1, -1])
def test_the_stacks_boundary_holds_for_all_but_an_endpoint_with_its_own(order):
    stack = new_stack()
    for step in [
        lambda: Builds.of(stack).apply(BuildSettings(permissions_boundary=boundary(stack, "All"))),
        lambda: ChatEndpoint(stack, "Free"),
        lambda: ChatEndpoint(stack, "Bound", permissions_boundary=boundary(stack, "Own")),
    ][::order]:
        step()
    found = boundaries(stack)
    assert found.pop("BoundRole") == "Own"
    assert set(found.values()) == {"All"}


def test_two_boundaries_for_the_shared_roles_are_refused():
    stack = new_stack()
    for name in ("One", "Two"):
        ChatEndpoint(stack, f"Chat{name}", permissions_boundary=boundary(stack, name))
    with pytest.raises(RuntimeError, match="different permissions boundaries; choose one with"):
        Synthesized(stack)


def test_settings_cannot_replace_a_role_that_the_app_has_granted_to():
    stack = new_stack()
    kms.Key(stack, "Ours").grant_decrypt(ChatEndpoint(stack, "Chat").model_artifact.role)
    with refused("has used this build's role or project…apply the settings before that line"):
        Builds.of(stack).apply(BuildSettings(hub_url=MIRROR))


def test_a_later_mirror_withdraws_the_warning_about_china():
    stack = new_stack(env=Environment(account="111122223333", region="cn-north-1"))
    ChatEndpoint(stack, "Chat")
    Builds.of(stack).apply(BuildSettings(hub_url=MIRROR))
    assert [each for each in our_warnings(stack) if "huggingface" in str(each)] == []
