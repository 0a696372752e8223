"""cfn-lint and cdk-nag, on our four stacks, on every named model, every mode and a user's app."""

import json
import re
from pathlib import Path

import pytest
from aws_cdk import App, Environment, NestedStack, Stack, Stage, Validations
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sns as sns
from cdk_nag import AwsSolutionsChecks
from cfnlint.api import ManualArgs, lint

from decision_cdk import (
    Alarms,
    Asynchronous,
    Candidate,
    ChatEndpoint,
    DataCapture,
    DecisionEndpoint,
    Deployment,
    Model,
    Network,
    PrefixAwareRouting,
    Scaling,
    Serverless,
)
from stacks import STACKS, add_stacks
from tests.cdk.synth import FEATURE_FLAGS
from tests.cdk.trained_header import on_hub


def our_app(outdir):
    app = App(outdir=outdir, context=FEATURE_FLAGS | {"stacks": list(STACKS)})
    add_stacks(app)
    return app


def users_app(outdir):
    """No feature flags, a fixed account, and the user's own resources in another stack."""
    app = App(outdir=outdir)
    env = Environment(account="111122223333", region="eu-west-1")
    base, shop = Stack(app, "Base", env=env), Stack(app, "Shop", env=env)
    role = iam.Role(base, "Role", assumed_by=iam.ServicePrincipal("sagemaker.amazonaws.com"))
    key = kms.Key(base, "Key", enable_key_rotation=True)
    bucket = s3.Bucket(
        base, "Weights", encryption_key=key, enforce_ssl=True, server_access_logs_prefix="logs/"
    )
    gated = Model.from_hugging_face(
        "acme/gated",
        file="gated.gguf",
        revision="a" * 40,
        sha256="b" * 64,
        token=secretsmanager.Secret.from_secret_name_v2(shop, "Token", "hub-token"),
    )
    router = DecisionEndpoint(shop, "Router")
    router.grant_invoke(iam.Role(shop, "Caller", assumed_by=iam.AccountRootPrincipal()))
    DecisionEndpoint(
        shop,
        "Fast",
        model=gated,
        instance_type="ml.g6e.xlarge",
        role=role,
        bucket=bucket,
        repository=ecr.Repository(base, "Images"),
        scaling=Scaling(max_instances=4),
        alarms=Alarms(topic=sns.Topic(shop, "Pager", master_key=key, enforce_ssl=True)),
    )
    ChatEndpoint(NestedStack(shop, "Inner"), "Chat", archive=True, scaling=Scaling.fixed())
    ChatEndpoint(Stack(Stage(app, "Prod"), "Shop"), "Chat")
    return app


def every_model(outdir):
    app = App(outdir=outdir, context=FEATURE_FLAGS)
    stack = Stack(app, "Models")
    for name, model in vars(Model).items():
        if isinstance(model, Model):
            DecisionEndpoint(
                stack,
                name,
                model=model,
                accept_licence="CC-BY-NC-4.0",
                routing=None if model.is_ranker else PrefixAwareRouting(),
            )
    return app


def every_mode(outdir):
    """Also in the other partitions, which have no inference components."""
    app = App(outdir=outdir, context=FEATURE_FLAGS)
    stack = Stack(app, "Modes")
    vpc = ec2.Vpc.from_vpc_attributes(
        stack,
        "Vpc",
        vpc_id="vpc-12345678",
        availability_zones=["a", "b"],
        private_subnet_ids=["subnet-12345678", "subnet-87654321"],
        private_subnet_route_table_ids=["rtb-1", "rtb-2"],
    )
    governed = {
        "network": Network(vpc=vpc),
        "encryption_key": kms.Key(stack, "Key", enable_key_rotation=True),
        "permissions_boundary": iam.ManagedPolicy.from_managed_policy_name(stack, "B", "Boundary"),
        "dashboard": True,
    }
    four, zero = Scaling(min_instances=4, max_instances=8), Scaling(min_instances=0)
    capture = DataCapture(bucket=s3.Bucket.from_bucket_name(stack, "Audit", "audit"))
    pool = ["ml.g6.xlarge", "ml.g5.xlarge"]
    for name, props in {
        "Canary": {"deployment": Deployment.canary(), "scaling": four, "data_capture": capture},
        "Linear": {"deployment": Deployment.linear(), "scaling": four, "instance_type": pool},
        "Rolling": {
            "deployment": Deployment.rolling(),
            "scaling": four,
            "instance_type": "ml.c7g.8xlarge",
        },
        "Component": {"scaling": zero, "instance_type": pool},
        "Queue": {"asynchronous": Asynchronous()},
    }.items():
        DecisionEndpoint(stack, name, **props, **governed)
    DecisionEndpoint(stack, "Trial", candidate=Candidate.shadow(Model.JULIA_1), **governed)
    models = {"model": on_hub(trained=True), "fallback": Model.JULIA_1}
    DecisionEndpoint(stack, "Fallback", **models, **governed)
    warm = Serverless(provisioned_concurrency=1)
    DecisionEndpoint(stack, "Serverless", serverless=warm, **models, **governed | {"network": None})
    for region, props in {
        "cn-north-1": {"asynchronous": Asynchronous()},
        "cn-northwest-1": {},
        "us-gov-west-1": {"asynchronous": Asynchronous()},
    }.items():
        env = Environment(account="111122223333", region=region)
        DecisionEndpoint(Stack(app, region, env=env), "Router", **props)
    return app


def synth_with_nag(app):
    """The ids of the findings that nothing explains."""
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    try:
        app.synth()
    except RuntimeError:
        report = json.loads(Path(app.outdir, "validation-report.json").read_text())
        violations = [v for plugin in report["pluginReports"] for v in plugin["violations"]]
        return [violation["ruleName"] for violation in violations] or ["an unreported failure"]
    return []


@pytest.fixture(scope="module", params=[our_app, users_app, every_model, every_mode])
def checked(request, tmp_path_factory):
    outdir = tmp_path_factory.mktemp("assembly")
    findings = synth_with_nag(request.param(str(outdir)))
    templates = {path.name: path.read_text() for path in outdir.rglob("*.template.json")}
    assert len(templates) == (1 if request.param is every_model else 4)
    return findings, templates


def test_cdk_nag_finds_nothing_unexplained(checked):
    findings, _ = checked
    assert findings == []


def test_our_explanations_hide_nothing_of_the_users(tmp_path):
    app = App(outdir=str(tmp_path))
    endpoint = ChatEndpoint(Stack(app, "Shop"), "Chat")
    endpoint.role.add_to_principal_policy(
        iam.PolicyStatement(actions=["s3:GetObject"], resources=["*"])
    )
    assert "AwsSolutions-IAM5[Resource::*]" in synth_with_nag(app)


def regions_of(template_name):
    stack = template_name.removesuffix(".template.json")
    return [stack] if stack.startswith(("cn-", "us-gov-")) else ["us-east-1", "eu-west-1"]


def test_no_arn_or_host_is_of_another_partition(checked):
    _, templates = checked
    for name, template in templates.items():
        if len(regions_of(name)) == 1:
            assert "arn:aws:" not in template
        if name.startswith("cn-"):
            assert not re.search(r"amazonaws\.com/(?!\*)", template)


def test_cfn_lint_finds_no_error(checked):
    _, templates = checked
    matches = [
        f"{name}: {match}"
        for name, template in templates.items()
        for match in lint(template, config=ManualArgs(regions=regions_of(name)))
        if match.rule.severity == "error"
    ]
    assert matches == []


def test_no_managed_policy_and_no_wildcard_action(checked):
    _, templates = checked
    for template in templates.values():
        assert "FullAccess" not in template
        for resource in json.loads(template)["Resources"].values():
            if resource["Type"] == "AWS::IAM::Role":
                assert "ManagedPolicyArns" not in resource["Properties"]
            if resource["Type"] == "AWS::IAM::Policy":
                for statement in resource["Properties"]["PolicyDocument"]["Statement"]:
                    assert "*" not in str(statement["Action"])
