"""`make test-aws`, with the emulator as the user's account."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.account import inventory, log_groups, logged
from tests.support.servers import eventually
from tools.live_check import STACK_PREFIX, describe_cost

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "tools.live_check"]
COST = "Cost: 1 x ml.c6i.8xlarge: about USD 1.63 an hour (us-east-1, 2026-10)"

pytestmark = pytest.mark.usefixtures("real_containers")


@pytest.fixture
def start(shell_environment):
    def start(command, stdin=subprocess.DEVNULL):
        return subprocess.Popen(
            command,
            cwd=ROOT,
            env=shell_environment,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    return start


def finish(process):
    shown, _ = process.communicate(timeout=900)
    return process.returncode, shown


def flags(context):
    return [f"-c{key}={value}" for key, value in context.items()]


def trial_stacks(cloud):
    stacks = cloud.client("cloudformation").describe_stacks()["Stacks"]
    return [stack["StackStatus"] for stack in stacks if stack["StackName"].startswith(STACK_PREFIX)]


def test_it_states_the_cost_deploys_invokes_and_destroys(cloud, real_model, start):
    before, arguments = inventory(cloud), " ".join(["--yes", *flags(real_model())])

    # --old-file keeps make from installing anything.
    status, shown = finish(start(["make", "--old-file=setup", "test-aws", f"ARGS={arguments}"]))

    assert status == 0, shown
    assert shown.index(COST) < shown.index("deploying") < shown.index("The live check passed")
    assert "account 000000000000 in us-east-1" in shown
    assert len(re.findall(r"^ *(billing|shipping|account|technical) .*\d", shown, re.M)) == 4
    assert (inventory(cloud), trial_stacks(cloud)) == (before, [])


def test_a_failed_deploy_is_destroyed_but_for_the_log_of_its_cause(cloud, hub, start):
    before = inventory(cloud)

    status, shown = finish(start([*COMMAND, "--yes", *flags(hub(b"GGUF, and no more"))]))

    assert status == 1, shown
    assert "did not pass the ping health check" in shown
    assert trial_stacks(cloud) == []
    left = inventory(cloud) - before
    assert all(log_groups(cloud).get(name) for name in left), "only logs stay, and they expire"
    [group] = [name for name in left if name.startswith("/aws/sagemaker/Endpoints/")]
    assert '"error"' in logged(cloud, group)


def test_ctrl_c_during_the_deploy_still_destroys_even_if_pressed_twice(cloud, real_model, start):
    before = inventory(cloud)
    keyboard, terminal = pty.openpty()
    process = start([*COMMAND, *flags(real_model())], stdin=terminal)
    os.write(keyboard, b"y\n")
    eventually(lambda: trial_stacks(cloud) or process.poll() is not None)

    os.killpg(process.pid, signal.SIGINT)
    assert any(line.startswith("Destroying") for line in process.stdout)
    os.killpg(process.pid, signal.SIGINT)

    status, shown = finish(process)
    os.close(keyboard), os.close(terminal)
    assert status == 130, shown
    assert "Still destroying" in shown
    assert (inventory(cloud), trial_stacks(cloud)) == (before, [])


@pytest.mark.parametrize(
    ("arguments", "messages"),
    [
        ([], [COST, "nothing was deployed; without a terminal, agree with ARGS=--yes"]),
        (["--yes", "-cendpoint_name=Router"], ["'endpoint_name=Router' is not KEY=VALUE"]),
    ],
)
def test_nothing_is_deployed_without_consent_or_under_a_users_name(
    cloud, start, arguments, messages
):
    before = cloud.client("cloudformation").list_stacks()["StackSummaries"]

    status, shown = finish(start([*COMMAND, *arguments]))

    assert status != 0
    assert [message for message in messages if message not in shown] == [], shown
    assert cloud.client("cloudformation").list_stacks()["StackSummaries"] == before


def test_the_cost_covers_each_pool_and_admits_an_unknown_price():
    pools = [{"InstanceType": "ml.c6i.2xlarge"}, {"InstanceType": "ml.c8g.2xlarge"}]
    cost = describe_cost({"InitialInstanceCount": 2, "InstancePools": pools})
    assert "2 x ml.c6i.2xlarge: about USD 0.82 an hour" in cost
    assert "or 2 x ml.c8g.2xlarge: price unknown" in cost


def test_a_serverless_check_has_no_hourly_cost():
    assert "one serverless request" in describe_cost({"ServerlessConfig": {"MaxConcurrency": 5}})
