"""Ten endpoints in one stack, each with a model of its own, against AWS's limits."""

import json

import pytest
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms

from decision_cdk import BuildSettings, DecisionEndpoint, Model
from tests.cdk.artifacts.deployed import Deployed
from tests.cdk.artifacts.synthesis import REVISION, new_stack
from tests.cdk.synth import FEATURE_FLAGS, Synthesized

WELL_INSIDE = 0.75
LIMITS = {"Resources": 500, "Outputs": 200, "Parameters": 200, "Mappings": 200}
TEMPLATE_BYTES = 1_000_000
INLINE_POLICY_CHARACTERS = 10_240


def enterprise(stack):
    key = kms.Key(stack, "Key")
    role = iam.Role(stack, "Builder", assumed_by=iam.ServicePrincipal("codebuild.amazonaws.com"))
    builds = BuildSettings(
        vpc=ec2.Vpc(stack, "Vpc"), functions_in_vpc=True, encryption_key=key, role=role
    )
    return {"builds": builds, "dashboard": True, "encryption_key": key}


@pytest.fixture(scope="module", params=[lambda stack: {}, enterprise], ids=["plain", "enterprise"])
def ten(request, tmp_path_factory):
    stack = new_stack(tmp_path_factory.mktemp("ten"), context=FEATURE_FLAGS)
    props = request.param(stack)
    for number in range(10):
        model = Model.from_hugging_face(
            "acme/model", file="m.gguf", revision=REVISION, sha256=f"{number:064}"
        )
        instance_type = ("ml.c6i.2xlarge", "ml.g6e.xlarge")[number % 2]
        name = f"CustomerSupportTicketRouter{number}"
        DecisionEndpoint(stack, name, model=model, instance_type=instance_type, **props)
    return Synthesized(stack)


def test_the_template_is_well_inside_cloudformations_limits(ten):
    used = {section: len(ten.template.get(section, {})) / most for section, most in LIMITS.items()}
    used["bytes"] = (ten.outdir / "Test.template.json").stat().st_size / TEMPLATE_BYTES

    assert len(ten.by_id("AWS::SageMaker::Endpoint")) == 10
    assert {name: share for name, share in used.items() if share > WELL_INSIDE} == {}


def test_every_roles_inline_policies_fit_iams_limit(ten):
    # The longest names of a region and a partition.
    deployed = Deployed(ten.template, "us-gov-west-1", "aws-us-gov")

    sizes = {
        role: sum(len(json.dumps(d, separators=(",", ":"))) for d in deployed.documents_of(role))
        for role in deployed.ids("AWS::IAM::Role")
    }

    assert min(sizes.values()) > 0
    assert {role: size for role, size in sizes.items() if size > INLINE_POLICY_CHARACTERS} == {}
