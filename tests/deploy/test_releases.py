"""Releases with the real CDK CLI, the real `decisions` and the real runtime."""

import json
from functools import partial

import pytest

from tests.deploy.account import describe, log_groups, log_odds, outputs, served_weights
from tests.deploy.conftest import synthesize
from tests.deploy.questions import DECISION, NOISE

STACK, BUILDER, NAME = "DecisionCpu", "ReleaseCpu", "promoted"
TARGET = f"endpoint/{NAME}/variant/AllTraffic"
LOGS = f"/aws/sagemaker/Endpoints/{NAME}"
HOSTING = {"endpoint_name": NAME, "max_instances": "4"}
LOCKED = "PauseScalingFirst"

pytestmark = pytest.mark.usefixtures("real_containers")


@pytest.fixture
def doctor(decisions, shell_environment):
    """On what the CDK synthesized last. Quotas cannot be checked here, so all is well at 3."""

    def fixes(status):
        assembly = f"{shell_environment['CDK_HOME']}/out"
        return decisions("doctor", "--assembly", assembly, status=status)

    return fixes


@pytest.fixture
def file(tmp_path, forget_kept):
    """For a release, whose bucket and repository must outlive every stack."""
    yield (file := tmp_path / "release.json")
    [place] = json.loads(file.read_text())["places"]
    forget_kept({"ModelData": f"s3://{place['bucket']}/", "Image": place["repository"]})


def kept_by(file):
    [place] = json.loads(file.read_text())["places"]
    return {"bucket": place["bucket"], "repository": place["repository"].partition("/")[2]}


def scaling(cloud):
    target = cloud.targets.items.get(TARGET)
    return target and (
        target["MinCapacity"],
        target["MaxCapacity"],
        *cloud.targets.policies[TARGET],
    )


def test_build_once_host_elsewhere_move_to_a_second_release_and_roll_back(
    cloud, real_model, deploy, destroy, decisions, doctor, shell_environment, file, status
):
    first, second, checks = file, file.with_stem("second"), file.with_stem("checks")
    for out, model in ((first, real_model()), (second, real_model(-0.5))):
        deploy(stacks=BUILDER, readers="444455556666", **model)
        assert "kept in us-east-1" in decisions("release", BUILDER, "--out", out)
    destroy(stacks=BUILDER)
    builds, functions = len(cloud.builds.all), cloud.client("lambda").list_functions()["Functions"]
    host = partial(deploy, **HOSTING)

    host(release=first)
    try:
        odds, image = log_odds(cloud, NAME), outputs(cloud, STACK)["Image"]
        assert abs(odds) > 8 * NOISE
        assert image.endswith(json.loads(first.read_text())["image"]["digest"])
        assert scaling(cloud) == (1, 4, "Load")
        assert log_groups(cloud)[LOGS] == 30
        assert doctor(3).count("this account can read it") == 2
        assert status(NAME)["release"] == outputs(cloud, STACK)["Release"]
        cloud.endpoints.instances[NAME] = 3

        expected = "shipping" if odds > 0 else "billing"
        checks.write_text(json.dumps([DECISION | {"expected": expected}]))
        assert "ping health check" in host(release=second, checks=checks, succeeds=False)
        assert describe(cloud, STACK)["StackStatus"] == "UPDATE_ROLLBACK_COMPLETE"
        assert log_odds(cloud, NAME) == pytest.approx(odds, abs=NOISE)

        host(release=second)
        assert log_odds(cloud, NAME) == pytest.approx(-odds / 2, abs=NOISE)

        # A new type is refused before the endpoint is touched, and works by the steps.
        starts, larger = cloud.containers.starts, {"instance_type": "ml.c7i.8xlarge"}
        assert LOCKED in host(release=second, **larger, succeeds=False)
        assert "pause_scaling=true" in doctor(1)
        # Pausing in the same deploy is too late, which only a look at the account shows.
        synthesize(shell_environment, release=second, pause_scaling="true", **larger, **HOSTING)
        assert "pause_scaling=true" in doctor(1)
        assert describe(cloud, STACK)["StackStatus"] == "UPDATE_ROLLBACK_COMPLETE"
        assert scaling(cloud) == (1, 4, "Load")
        host(release=second, pause_scaling="true")
        assert (scaling(cloud), cloud.containers.starts) == (None, starts)

        host(release=first, **larger)
        assert log_odds(cloud, NAME) == pytest.approx(odds, abs=NOISE)
        assert cloud.endpoints.variant_of(NAME)["InstanceType"] == "ml.c7i.8xlarge"
        assert (scaling(cloud), cloud.endpoints.instances[NAME]) == ((1, 4, "Load"), 3)
        assert len(cloud.builds.all) == builds
        assert cloud.client("lambda").list_functions()["Functions"] == functions
    finally:
        destroy(release=first, **HOSTING)
    assert (scaling(cloud), LOGS in log_groups(cloud)) == (None, False)


def test_an_endpoint_moves_to_a_release_and_back_by_the_documented_steps(
    cloud, real_model, deploy, destroy, decisions, file
):
    model = real_model()
    host = partial(deploy, **HOSTING)

    def state():
        described = cloud.client("cloudformation").describe_stack_resource(
            StackName=STACK, LogicalResourceId="EndpointEEF1FD8F"
        )
        endpoint = described["StackResourceDetail"]["PhysicalResourceId"]
        size = cloud.endpoints.instances[NAME]
        return endpoint, served_weights(cloud, NAME), scaling(cloud), size, log_groups(cloud)[LOGS]

    host(**model)
    try:
        cloud.endpoints.instances[NAME] = 3
        before, odds = state(), log_odds(cloud, NAME)
        assert "keep_artifacts=true" in decisions("release", STACK, "--out", file, status=2)
        assert not file.exists()

        host(**model, keep_artifacts="true", pause_scaling="true")
        decisions("release", STACK, "--out", file)
        # A routine deploy in between once made the move delete the release's bucket.
        assert "-c keep_artifacts=none" in host(**model, succeeds=False)
        host("--import-existing-resources", release=file, keep_logs="true")

        assert state() == before
        assert log_odds(cloud, NAME) == pytest.approx(odds, abs=NOISE)
        assert not [
            each
            for each in cloud.client("cloudformation").list_stack_resources(StackName=STACK)[
                "StackResourceSummaries"
            ]
            if each["ResourceType"].startswith(("Custom::", "AWS::Lambda"))
        ]

        kept = kept_by(file) | {"keep_logs": "true"}
        assert LOCKED in host(**model, **kept, succeeds=False)
        assert state() == before

        host(release=file, keep_logs="true", pause_scaling="true")
        host(**model, **kept | {"keep_logs": "none"})

        assert state() == before
        assert log_odds(cloud, NAME) == pytest.approx(odds, abs=NOISE)
    finally:
        destroy(**model, **HOSTING)
