"""A stack that the last release deployed is updated to this checkout, with the real CDK CLI."""

import json

import pytest

from decision_cdk import __version__
from tests.deploy.account import deployed_state, outputs
from tests.released.running import CHOICE

STACK = "DecisionCpu"
KEPT = ("AWS::S3::Bucket", "AWS::ECR::Repository", "AWS::SageMaker::Endpoint")
KEPT += ("AWS::ApiGateway::RestApi", "AWS::ApiGateway::ApiKey", "AWS::SecretsManager::Secret")


def kept(cloud):
    described = cloud.client("cloudformation").describe_stack_resources(StackName=STACK)
    return sorted(
        (item["ResourceType"], item["LogicalResourceId"], item["PhysicalResourceId"])
        for item in described["StackResources"]
        if item["ResourceType"] in KEPT
    )


def answer(cloud):
    response = cloud.client("sagemaker-runtime").invoke_endpoint(
        EndpointName=outputs(cloud, STACK)["EndpointName"],
        ContentType="application/json",
        Body=json.dumps({"state": "My parcel is late.", "questions": {"team": CHOICE}}),
    )
    return json.load(response["Body"])["answers"]["team"]["probabilities"]


@pytest.mark.usefixtures("real_containers")
def test_an_upgrade_replaces_no_bucket_repository_endpoint_api_or_key(
    cloud, real_model, deploy, deploy_released, destroy, forget_kept, status
):
    model = real_model()
    context = model | {"endpoint_name": "upgraded", "api": "true", "api_keys": "web"}
    deploy_released(**context, keep_artifacts="true")
    shown = outputs(cloud, STACK)
    try:
        before, first = kept(cloud), answer(cloud)
        assert {kind for kind, *_ in before} == set(KEPT)
        running = status("upgraded")
        assert (running["stack"], running["library_version"]) == (STACK, None)
        assert running["variants"][0]["models"][0]["sha256"] == model["model_sha256"]
        # A replacement could have the same name, but not the same contents.
        note = {"Bucket": shown["ModelData"].split("/")[2], "Key": "note.txt"}
        cloud.client("s3").put_object(**note, Body=b"kept")
        repository, digest = shown["Image"].partition("/")[2].split("@")
        image = {"repositoryName": repository, "imageIds": [{"imageDigest": digest}]}

        # The stack has no record of its settings yet, and is still not stripped.
        state, refusal = deployed_state(cloud, STACK), deploy(succeeds=False)
        for setting in ("api", "api_keys", "model", "endpoint_name"):
            assert f"-c {setting}=none" in refusal
        assert "-c keep_artifacts=none" in deploy(**context, succeeds=False)
        assert deployed_state(cloud, STACK) == state

        deploy(**context, keep_artifacts="true")

        assert outputs(cloud, STACK)["LibraryVersion"] == __version__
        assert kept(cloud) == before
        assert any("HTTPS API" in each["description"] for each in status("upgraded")["alarms"])
        assert cloud.client("s3").get_object(**note)["Body"].read() == b"kept"
        assert cloud.client("ecr").batch_get_image(**image)["images"]
        assert outputs(cloud, STACK)["ModelData"] == shown["ModelData"]
        assert answer(cloud) == pytest.approx(first, abs=0.05)
    finally:
        destroy(**context)
        forget_kept(shown)
