"""Names, sharing, grants, metrics, imports and logs."""

import re

import pytest
from aws_cdk import CfnOutput, CfnParameter, Duration, NestedStack, RemovalPolicy, Stack, Stage
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3

import decision_cdk
from decision_cdk import (
    Accelerator,
    BaseImage,
    ChatEndpoint,
    DecisionEndpoint,
    Endpoint,
    Model,
    ModelArtifact,
    RuntimeImage,
    artifacts,
)
from tests.cdk.synth import ENDPOINT, MODEL, Synthesized, new_app, new_stack, synth, text
from tests.support.stand_ins.api_model import check_request

LOG_GROUP = "Custom::EndpointLogGroup"
PROJECT = "AWS::CodeBuild::Project"
HERE = "arn:<AWS::Partition>:sagemaker:<AWS::Region>:<AWS::AccountId>:endpoint"


def caller(stack):
    return iam.Role(stack, "Caller", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))


def test_all_lists_exactly_the_public_names():
    public = {name for name in vars(decision_cdk) if name[0].isupper()}
    assert set(decision_cdk.__all__) == public >= set(artifacts.__all__)


def test_default_names_are_valid_and_distinct_wherever_the_endpoint_is():
    app = new_app()
    shop = Stack(app, "Shop")
    long = Stack(app, "A-" + "long-" * 20 + "stack")
    places = [
        (shop, "Router"),
        (shop, "router"),
        (shop, "-Rou_ter é!-"),
        (NestedStack(shop, "Inner"), "Router"),
        (Stack(app, "Shop2"), "Router"),
        (Stack(Stage(app, "Dev"), "Shop"), "Router"),
        (Stack(Stage(app, "Prod"), "Shop"), "Router"),
        (long, "x" * 80 + "1" + "x" * 80),
        (long, "x" * 80 + "2" + "x" * 80),
    ]
    names = [ChatEndpoint(scope, name).physical_name for scope, name in places]
    for name in names:
        check_request("sagemaker", "DescribeEndpoint", {"EndpointName": name})
        assert name == name.lower()
    assert len(set(names)) == len(places)
    assert re.fullmatch(r"shop-router-[0-9a-f]{8}", names[0])


def test_neither_model_nor_instance_type_changes_the_endpoint():
    model = Model.from_hugging_face("a/b", file="c.gguf", revision="a" * 40, sha256="b" * 64)
    before, after = synth(), synth(model=model, instance_type="ml.g6e.2xlarge")
    assert after.id(ENDPOINT) == before.id(ENDPOINT)
    assert after.one(ENDPOINT) == before.one(ENDPOINT)


def test_the_name_can_come_from_a_parameter():
    stack = new_stack()
    ChatEndpoint(stack, "Router", endpoint_name=CfnParameter(stack, "Name").value_as_string)
    template = Synthesized(stack)
    assert template.one(ENDPOINT)["EndpointName"] == {"Ref": "Name"}
    assert text(template.one(LOG_GROUP)["LogGroupName"]) == "/aws/sagemaker/Endpoints/<Name>"


def test_whatever_uses_the_name_waits_for_the_endpoint():
    stack = new_stack()
    CfnOutput(stack, "Used", value=ChatEndpoint(stack, "Router").endpoint_name)
    template = Synthesized(stack)
    used = template.template["Outputs"]["Used"]["Value"]
    assert text(used) == f"<{template.id(ENDPOINT)}.EndpointName>"


def test_endpoints_of_a_stack_share_storage_and_identical_builds():
    stack = new_stack()
    DecisionEndpoint(stack, "A")
    DecisionEndpoint(stack, "B", instance_type="ml.c6i.2xlarge", instruction="Be brief.")
    DecisionEndpoint(stack, "C", instance_type="ml.g6e.xlarge")
    ChatEndpoint(stack, "D")
    template = Synthesized(stack)
    counts = {
        ENDPOINT: 4,
        "AWS::S3::Bucket": 1,
        "AWS::ECR::Repository": 1,
        "Custom::StagedModel": 1,
        "Custom::RuntimeImage": 2,
    }
    assert {kind: len(template.ids(kind)) for kind in counts} == counts


def test_an_endpoint_takes_the_users_artifact_and_image():
    stack = new_stack()
    weights = ModelArtifact(stack, "Weights")
    image = RuntimeImage(stack, "Image", base=BaseImage(stack, "Base", accelerator=Accelerator.CPU))
    DecisionEndpoint(stack, "Router", model=weights, image=image)
    template = Synthesized(stack)
    assert len(template.ids(PROJECT)) == 2
    assert template.container["Image"] == stack.resolve(image.image_uri)
    source = template.container["ModelDataSource"]["S3DataSource"]
    assert source["S3Uri"] == stack.resolve(weights.s3_uri)


def test_an_existing_image_is_pinned_and_nothing_is_built_for_it():
    template = synth(image="111122223333.dkr.ecr.us-east-1.amazonaws.com/ours:v1")
    pin = template.id("Custom::ImageDigest")
    assert text(template.container["Image"]).endswith(f"/ours@<{pin}.Digest>")
    assert template.ids("Custom::RuntimeImage") == template.ids("AWS::ECR::Repository") == []


def test_grant_invoke_allows_one_action_on_one_endpoint():
    stack = new_stack()
    ChatEndpoint(stack, "Router", endpoint_name="router").grant_invoke(caller(stack))
    assert Synthesized(stack).allowed("CallerDefaultPolicy") == {
        "sagemaker:InvokeEndpoint": [f"{HERE}/router"]
    }


def test_the_endpoints_own_role_can_be_a_caller_and_a_grantee():
    stack = new_stack()
    endpoint = ChatEndpoint(stack, "Router")
    endpoint.grant_invoke(endpoint.role)
    s3.Bucket.from_bucket_name(stack, "Extra", "extra").grant_read(endpoint)
    template = Synthesized(stack)  # raises on a dependency cycle
    allowed = template.allowed("RouterRoleDefaultPolicy")
    assert {"sagemaker:InvokeEndpoint", "s3:GetObject*"} <= allowed.keys()
    assert len(template.depends_on(template.id(MODEL))) == 2


def test_an_import_by_name_is_granted_in_either_case():
    stack = new_stack()
    Endpoint.from_endpoint_name(stack, "Theirs", "Router").grant_invoke(caller(stack))
    allowed = Synthesized(stack).allowed("CallerDefaultPolicy")
    assert allowed == {"sagemaker:InvokeEndpoint": [f"{HERE}/Router", f"{HERE}/router"]}


def test_an_import_by_arn_keeps_its_account_and_region():
    arn = "arn:aws-cn:sagemaker:cn-north-1:111122223333:endpoint/router"
    endpoint = Endpoint.from_endpoint_arn(new_stack(), "Theirs", arn, variant_name="Blue")
    assert (endpoint.endpoint_name, endpoint.endpoint_arn) == ("router", arn)
    metric = endpoint.metric_invocations(statistic="SampleCount", period=Duration.minutes(5))
    assert (metric.account, metric.region) == ("111122223333", "cn-north-1")
    assert metric.dimensions == {"EndpointName": "router", "VariantName": "Blue"}
    assert (metric.statistic, metric.period.to_seconds()) == ("SampleCount", 300)


def test_an_import_by_arn_takes_a_deploy_time_value():
    stack = new_stack()
    arn = CfnParameter(stack, "Arn").value_as_string
    Endpoint.from_endpoint_arn(stack, "Theirs", arn).grant_invoke(caller(stack))
    [resource] = Synthesized(stack).allowed("CallerDefaultPolicy")["sagemaker:InvokeEndpoint"]
    assert '{"Ref": "Arn"}' in resource


def test_the_openai_route_has_a_url_and_a_grant():
    stack = new_stack()
    arn = "arn:aws:sagemaker:eu-west-1:111122223333:endpoint/router"
    endpoint = Endpoint.from_endpoint_arn(stack, "Theirs", arn)
    endpoint.grant_invoke_openai(caller(stack))
    assert text(stack.resolve(endpoint.openai_base_url)) == (
        "https://runtime.sagemaker.eu-west-1.<AWS::URLSuffix>/endpoints/router/openai/v1"
    )
    assert Synthesized(stack).allowed("CallerDefaultPolicy") == {
        "sagemaker:InvokeEndpoint": [arn],
        "sagemaker:CallWithBearerToken": ["*"],
    }


def test_each_metric_has_its_namespace_and_statistic():
    endpoint = Endpoint.from_endpoint_name(new_stack(), "Theirs", "router")
    of_other_modes = {"metric_backlog", "metric_queue_age", "metric_no_capacity"}
    of_other_modes |= {"metric_concurrency_used", "metric_model_setup_time"}
    methods = {name for name in dir(Endpoint) if name.startswith("metric_")} - of_other_modes
    metrics = [getattr(endpoint, name)() for name in methods]
    assert {(metric.namespace, metric.metric_name, metric.statistic) for metric in metrics} == {
        ("AWS/SageMaker", "Invocations", "Sum"),
        ("AWS/SageMaker", "InvocationsPerInstance", "Sum"),
        ("AWS/SageMaker", "Invocation4XXErrors", "Sum"),
        ("AWS/SageMaker", "Invocation5XXErrors", "Sum"),
        ("AWS/SageMaker", "InvocationModelErrors", "Sum"),
        ("AWS/SageMaker", "ModelLatency", "p95"),
        ("AWS/SageMaker", "OverheadLatency", "Average"),
        ("AWS/SageMaker", "ConcurrentRequestsPerModel", "Maximum"),
        *(
            ("/aws/sagemaker/Endpoints", f"{part}Utilization", "Average")
            for part in ("CPU", "Memory", "Disk", "GPU", "GPUMemory")
        ),
    }


@pytest.mark.parametrize(
    ("props", "days"),
    [
        ({}, 30),
        ({"log_retention": logs.RetentionDays.TWO_YEARS}, 731),
        ({"log_retention": logs.RetentionDays.INFINITE}, None),
    ],
)
def test_log_retention(props, days):
    assert synth(ChatEndpoint, **props).one(LOG_GROUP).get("RetentionInDays") == days


def test_logs_can_outlive_the_stack():
    template = synth(ChatEndpoint, log_removal_policy=RemovalPolicy.RETAIN)
    assert template.resources[template.id(LOG_GROUP)]["DeletionPolicy"] == "Retain"


def test_the_logs_of_a_nested_stack_follow_the_root_stacks_rollback():
    parent = new_stack()
    inner = NestedStack(parent, "Inner")
    ChatEndpoint(inner, "Router")
    parameter = Synthesized(inner).one(LOG_GROUP)["RootStackId"]["Ref"]
    passed = Synthesized(parent).one("AWS::CloudFormation::Stack")["Parameters"]
    assert passed[parameter] == {"Ref": "AWS::StackId"}


@pytest.mark.parametrize("kind", [DecisionEndpoint, ChatEndpoint])
def test_sagemaker_is_told_not_to_scrape_a_container_that_has_no_metrics_page(kind):
    config = synth(kind).one("AWS::SageMaker::EndpointConfig")
    assert config["MetricsConfig"] == {"EnableDetailedObservability": False}
