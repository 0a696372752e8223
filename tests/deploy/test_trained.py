"""One stack's way from a trained model alone, by a fallback, to a serverless endpoint."""

import json
import re

import pytest
from botocore.exceptions import ClientError

from tests.deploy.account import inventory, outputs
from tests.deploy.questions import KNOWN, known_and_new_question, who_answered
from tests.support.trained_models import trained_model

STACK = "DecisionCpu"


def ask(cloud, request):
    response = cloud.client("sagemaker-runtime").invoke_endpoint(
        EndpointName=outputs(cloud, STACK)["EndpointName"],
        ContentType="application/json",
        Body=json.dumps(request),
    )
    return json.load(response["Body"])


@pytest.mark.usefixtures("real_containers")
def test_a_trained_model_answers_alone_with_a_fallback_and_serverless(
    cloud, real_model, deploy, destroy, decisions, status
):
    before, context = inventory(cloud), {"model": trained_model()}
    both, split = known_and_new_question(), {"known": "model", "new": "fallback"}

    deploy(**context)

    name = outputs(cloud, STACK)["EndpointName"]
    assert cloud.endpoints.variant_of(name)["InstanceType"] == "ml.c6i.large"
    assert who_answered(ask(cloud, both | {"questions": {"known": KNOWN}})) == {"known": "model"}
    with pytest.raises(ClientError) as refusal:
        ask(cloud, both)
    assert refusal.value.response["OriginalStatusCode"] == 400
    policy = cloud.targets.policies[f"endpoint/{name}/variant/AllTraffic"]["Load"]
    assert policy["TargetTrackingScalingPolicyConfiguration"]["CustomizedMetricSpecification"] == {
        "Namespace": "/aws/sagemaker/Endpoints",
        "MetricName": "CPUUtilization",
        "Dimensions": [
            {"Name": "EndpointName", "Value": name},
            {"Name": "VariantName", "Value": "AllTraffic"},
        ],
        "Statistic": "Average",
    }

    context |= {key.replace("model", "fallback"): value for key, value in real_model().items()}
    deploy(**context)

    assert who_answered(ask(cloud, both)) == split
    assert re.search(
        r"Z  AllTraffic/i-\w+  fallback_ready engine=fallback", decisions("logs", name)
    )

    context |= {"serverless": "true", "serverless_memory_mib": 3072}  # the fallback has no size
    builds = len(cloud.builds.all)
    deploy(**context)

    assert who_answered(ask(cloud, both)) == split
    assert len(cloud.builds.all) == builds + 1  # It packs the two, and fetches neither again.
    assert name not in cloud.endpoints.items
    shown = status(outputs(cloud, STACK)["EndpointName"])
    assert (shown["serverless"]["memory_mib"], shown["monthly_usd"]) == (3072, 0)
    assert [each["role"] for each in shown["variants"][0]["models"]] == ["model", "fallback"]
    assert not any(name in target for target in cloud.targets.items)

    destroy(**context)
    assert inventory(cloud) == before
