"""Inference components and asynchronous endpoints."""

import pytest
from aws_cdk import Duration, Environment
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns

from decision_cdk import (
    Alarms,
    Asynchronous,
    ChatEndpoint,
    DataCapture,
    DecisionEndpoint,
    Deployment,
    Endpoint,
    EndpointMode,
    PrefixAwareRouting,
    Scaling,
)
from decision_runtime.settings import read_settings
from tests.cdk.synth import (
    ALARM,
    COMPONENT,
    CONFIG,
    ENDPOINT,
    MODEL,
    SCALING,
    Synthesized,
    metrics_of,
    new_stack,
    refused,
    text,
)

ZERO = Scaling(min_instances=0, max_instances=3)
HERE = "arn:<AWS::Partition>:sagemaker:<AWS::Region>:<AWS::AccountId>"
FOLDER = "decision-endpoints/async/router"


def with_caller(**props):
    stack = new_stack()
    endpoint = DecisionEndpoint(stack, "Router", endpoint_name="router", dashboard=True, **props)
    endpoint.grant_invoke(iam.Role(stack, "Caller", assumed_by=iam.AccountRootPrincipal()))
    return Synthesized(stack)


@pytest.fixture(scope="module")
def component():
    return with_caller(scaling=ZERO, instance_type="ml.g6.12xlarge")


@pytest.fixture(scope="module")
def queued():
    return with_caller(asynchronous=Asynchronous(timeout=Duration.minutes(20)))


def test_a_component_holds_the_model_and_the_whole_instance(component):
    props = component.one(COMPONENT)
    assert props["InferenceComponentName"] == component.one(ENDPOINT)["EndpointName"]
    assert text(props["Specification"]["ModelName"]) == f"<{component.id(MODEL)}.ModelName>"
    needs = props["Specification"]["ComputeResourceRequirements"]
    assert needs["NumberOfAcceleratorDevicesRequired"] == 4
    assert "ModelName" not in component.variant
    assert component.one(CONFIG)["EnableNetworkIsolation"] is True
    assert component.variant["ManagedInstanceScaling"] == {
        "Status": "ENABLED",
        "MinInstanceCount": 0,
        "MaxInstanceCount": 6,
    }
    assert component.id(COMPONENT) in component.waits_for(component.id(SCALING))
    assert component.id(MODEL) in component.waits_for(component.id(CONFIG))


def test_a_component_has_its_own_logs_metrics_and_arn(component):
    group = component.one("Custom::EndpointLogGroup")["LogGroupName"]
    assert group == "/aws/sagemaker/InferenceComponents/router"
    for alarm in component.all(ALARM):
        for dimensions in metrics_of(alarm).values():
            assert dimensions == {"InferenceComponentName": "router"}
    assert component.named("RouterAlarmsSaturation")["MetricName"] == "ConcurrentRequestsPerCopy"
    assert component.allowed("CallerDefaultPolicy") == {
        "sagemaker:InvokeEndpoint": [
            f"{HERE}:endpoint/router",
            f"{HERE}:inference-component/router",
        ]
    }


def test_what_sagemaker_cannot_update_gets_a_new_default_name():
    stack_name = "Long" * 30
    names = [
        ChatEndpoint(new_stack(stack_name=stack_name), "Chat", **props).physical_name
        for props in (
            {},
            {"asynchronous": Asynchronous()},
            {"scaling": ZERO},
            {"scaling": ZERO, "instance_type": "ml.c7i.8xlarge"},
        )
    ]
    assert len(set(names)) == 4
    assert max(map(len, names)) <= 63


def test_a_queue_scales_from_zero_and_the_deadline_follows_it(queued):
    assert (queued.one(SCALING)["MinCapacity"], queued.variant["InitialInstanceCount"]) == (0, 1)
    assert read_settings(queued.environment).deadline_seconds == 1197
    client = queued.one(CONFIG)["AsyncInferenceConfig"]["ClientConfig"]
    slots = int(queued.environment["SM_LLAMA_CPP_PARALLEL"])
    assert client["MaxConcurrentInvocationsPerInstance"] == slots
    assert "RoutingConfig" not in queued.variant


def test_callers_write_only_requests_and_the_endpoint_only_results(queued):
    def folders(policy, action):
        arns = queued.allowed(policy)[action]
        return {arn.split("/")[-2] for arn in arns if FOLDER in arn}

    assert folders("CallerDefaultPolicy", "s3:PutObject") == {"input"}
    assert folders("CallerDefaultPolicy", "s3:GetObject") == {"output", "failure"}
    assert folders("RouterRolePolicy", "s3:PutObject") == {"output", "failure"}
    assert folders("RouterRolePolicy", "s3:GetObject") == {"input"}
    assert queued.allowed("CallerDefaultPolicy")["sagemaker:InvokeEndpointAsync"] == [
        f"{HERE}:endpoint/router"
    ]
    output = queued.one(CONFIG)["AsyncInferenceConfig"]["OutputConfig"]
    assert text(output["S3OutputPath"]).endswith(f"/{FOLDER}/output")
    assert text(output["S3FailurePath"]).endswith(f"/{FOLDER}/failure")
    [shown] = [v for k, v in queued.template["Outputs"].items() if k.startswith("RouterAsyncInput")]
    assert text(shown["Value"]).endswith(f"/{FOLDER}/input/")
    rules = queued.named("RouterAsyncBucket")["LifecycleConfiguration"]["Rules"]
    assert 7 in [rule.get("ExpirationInDays") for rule in rules]


def test_a_queues_alarms_use_only_the_metrics_that_it_has(queued):
    names = {name for alarm in queued.all(ALARM) for name in metrics_of(alarm)}
    assert names == {
        *("Invocation4XXErrors", "Invocation5XXErrors"),
        *("ModelLatency", "ApproximateAgeOfOldestRequest"),
    }
    saturation = metrics_of(queued.named("RouterAlarmsSaturation"))
    assert saturation == {"ApproximateAgeOfOldestRequest": {"EndpointName": "router"}}
    assert queued.named("RouterRollbackLatency")["Threshold"] == 900 * 10**6


def test_the_users_bucket_and_topics_serve_a_queue():
    stack = new_stack()
    topic = sns.Topic.from_topic_arn(stack, "Failed", "arn:aws:sns:us-east-1:111122223333:failed")
    bucket = s3.Bucket.from_bucket_name(stack, "Ours", "ours")
    ChatEndpoint(stack, "Router", asynchronous=Asynchronous(bucket=bucket, error_topic=topic))
    template = Synthesized(stack)
    output = template.one(CONFIG)["AsyncInferenceConfig"]["OutputConfig"]
    assert output["S3OutputPath"].startswith("s3://ours/")
    assert output["NotificationConfig"] == {"ErrorTopic": topic.topic_arn}
    assert template.allowed("RouterRolePolicy")["sns:Publish"] == [topic.topic_arn]


def test_a_sleeping_queue_starts_an_instance_for_any_update(queued):
    [excluded] = queued.one(ENDPOINT)["ExcludeRetainedVariantProperties"]
    pause = "Custom::ScalingPause"
    assert text(excluded["VariantPropertyType"]) == f"<{queued.id(pause)}.NotRetained>"
    assert queued.one(pause)["FewestToKeep"] == queued.variant["InitialInstanceCount"] == 1


@pytest.mark.parametrize("statistic", ["Sum", "Average"])
def test_a_queues_requests_are_counted_under_either_spelling(queued, statistic):
    spellings = {"InvocationsProcessed", "InvocationsProcesssed"}
    stack = new_stack()
    queue = Endpoint.from_endpoint_name(stack, "Queue", "q", mode=EndpointMode.ASYNCHRONOUS)
    metric = queue.metric_invocations().with_(statistic=statistic)
    metric.create_alarm(stack, "Busy", threshold=9, evaluation_periods=1)
    hourly = cloudwatch.MathExpression(
        expression="2 * n", using_metrics={"n": metric}, period=Duration.hours(1)
    )
    hourly.create_alarm(stack, "Hourly", threshold=9, evaluation_periods=1)

    for alarm, seconds in zip(Synthesized(stack).all(ALARM), (60, 3600), strict=True):
        assert metrics_of(alarm).keys() == spellings
        stats = {
            query["Id"]: query["MetricStat"] for query in alarm["Metrics"] if "MetricStat" in query
        }
        assert {(each["Stat"], each["Period"]) for each in stats.values()} == {(statistic, seconds)}
        assert f"MAX([{', '.join(stats)}])" in [
            query.get("Expression") for query in alarm["Metrics"]
        ]
    board = text(queued.one("AWS::CloudWatch::Dashboard")["DashboardBody"])
    assert all(f'"{name}"' in board for name in spellings)


def test_combinations_that_sagemaker_refuses():
    stack = new_stack()
    capture = DataCapture(bucket=s3.Bucket.from_bucket_name(stack, "Ours", "ours"))
    queue = {"asynchronous": Asynchronous()}
    alarm = ChatEndpoint(stack, "Other").alarms.errors
    cases = [
        (queue | {"data_capture": capture}, "data_capture is refused on an asynchronous"),
        (queue | {"routing": PrefixAwareRouting()}, "routing has no effect"),
        (queue | {"alarms": Alarms(concurrent_requests=4)}, "use Alarms(queue_age="),
        ({"alarms": Alarms(queue_age=Duration.hours(1))}, "queue_age is for an asynchronous"),
        ({"scaling": ZERO, "data_capture": capture}, "data_capture is not offered…component"),
        (
            {"scaling": ZERO, "deployment": Deployment.blue_green(alarms=[alarm])},
            "cannot roll back",
        ),
    ]
    for number, (props, message) in enumerate(cases):
        with refused(message):
            ChatEndpoint(stack, f"Chat{number}", **props)


@pytest.mark.parametrize("region", ["cn-north-1", "us-gov-west-1"])
def test_a_partition_without_components(region):
    with refused(f"does not have in {region}…use asynchronous"):
        ChatEndpoint(new_stack(env=Environment(region=region)), "Chat", scaling=ZERO)


def test_an_import_follows_its_mode():
    stack = new_stack()
    queue = Endpoint.from_endpoint_name(stack, "Queue", "q", mode=EndpointMode.ASYNCHRONOUS)
    assert queue.metric_backlog().dimensions == {"EndpointName": "q"}
    assert queue.metric_invocations().metric_name == "InvocationsProcessed"
    with refused("publishes no OverheadLatency in asynchronous mode"):
        queue.metric_overhead_latency()
    with refused("OpenAI route does not serve an asynchronous"):
        queue.grant_invoke_openai(iam.AccountRootPrincipal())
    sleeper = Endpoint.from_endpoint_name(stack, "Sleeper", "s", mode=EndpointMode.COMPONENT)
    assert sleeper.metric_no_capacity().dimensions == {"InferenceComponentName": "s"}
    assert sleeper.openai_base_url.endswith("/endpoints/s/inference-components/s/openai/v1")
