"""`make test-aws`: deploys an endpoint to your account, asks it a question, and destroys it."""

import argparse
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
from aws_cdk import App, Environment
from botocore.exceptions import BotoCoreError, ClientError

from decision_cdk import Accelerator, DecisionEndpoint, InvalidProps
from decision_client import Choice, DecisionClient
from decision_client.connections.aws import aws_session
from decision_client.errors import DecisionError
from decision_core.provisioning.prices import hourly_price
from decision_lab.text import probability_bars
from stacks.context import KEYS, Context
from stacks.endpoint_stack import EndpointStack
from tools.demo import QUESTION, ROOT, TEAMS, TICKETS

STACK_PREFIX = "DecisionLiveCheck-"
# A name of the user's could be that of their real endpoint.
SETTINGS = [key for key in KEYS if key != "endpoint_name"]
_POLL_SECONDS = 3
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class CheckFailed(Exception):
    """The message says what the user should know."""


@dataclass(frozen=True)
class TrialStack:
    """A stack under a new random name, synthesized into `folder`."""

    name: str
    folder: Path
    session: boto3.Session

    def synthesize(self, account: str, accelerator: Accelerator, settings: dict[str, str]) -> None:
        # Only the CDK's own flags: the settings in cdk.json describe the user's real stack.
        context = json.loads((ROOT / "cdk.json").read_bytes())["context"]
        app = App(
            outdir=str(self.folder / "cdk.out"),
            context={key: value for key, value in context.items() if key.startswith("@")},
        )
        EndpointStack(
            app,
            self.name,
            kind=DecisionEndpoint,
            accelerator=accelerator,
            context=Context(settings, self.name),
            # The CDK then refuses to deploy anywhere but where the user was told.
            env=Environment(account=account, region=self.session.region_name),
        )
        app.synth()

    def properties(self, kind: str) -> Any:
        template = json.loads((self.folder / "cdk.out" / f"{self.name}.template.json").read_bytes())
        return next(r["Properties"] for r in template["Resources"].values() if r["Type"] == kind)

    def status(self) -> str | None:
        try:
            found = self.session.client("cloudformation").describe_stacks(StackName=self.name)
        except ClientError as error:
            if "does not exist" in str(error):
                return None
            raise
        status = str(found["Stacks"][0]["StackStatus"])
        return None if status == "DELETE_COMPLETE" else status

    def deploy(self) -> None:
        if self._cdk("deploy", "--require-approval=never", "--method=direct"):
            raise CheckFailed("the deploy failed; see above, and docs/troubleshooting.md")

    def destroy(self) -> None:
        # SageMaker cannot delete an endpoint that it is still creating.
        with suppress(BotoCoreError, ClientError):
            while (self.status() or "").endswith("_IN_PROGRESS"):
                time.sleep(_POLL_SECONDS)
        self._cdk("destroy", "--force")
        with suppress(BotoCoreError, ClientError):
            if self.status() is None:
                return
        raise CheckFailed(
            f"{self.name} may still exist and be billed. Delete it with:\n  {self.delete_command}"
        )

    @property
    def delete_command(self) -> str:
        region = self.session.region_name
        return f"aws cloudformation delete-stack --region {region} --stack-name {self.name}"

    def _cdk(self, *arguments: str) -> int:
        # Away from cdk.json, and out of reach of Ctrl-C, which is for this process to handle.
        return subprocess.call(
            [ROOT / "node_modules/.bin/cdk", *arguments, "--app=cdk.out", self.name],
            cwd=self.folder,
            env=os.environ | {"AWS_REGION": self.session.region_name},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )


def describe_cost(variant: dict[str, Any]) -> str:
    if "ServerlessConfig" in variant:
        return "Cost: one serverless request, and CodeBuild minutes, S3, ECR and CloudWatch."
    lines = []
    for pool in variant.get("InstancePools") or [variant]:
        count, kind = variant["InitialInstanceCount"], pool["InstanceType"]
        price = hourly_price(kind)
        cost = (
            f"about USD {count * price.usd:.2f} an hour ({price.region}, {price.date})"
            if price
            else "price unknown"
        )
        lines.append(f"{count} x {kind}: {cost}")
    return (
        f"Cost: {', or '.join(lines)}, until the check ends.\n"
        "CodeBuild minutes, S3, ECR and CloudWatch are billed besides."
    )


def ask_consent() -> None:
    if not sys.stdin.isatty():
        raise CheckFailed("nothing was deployed; without a terminal, agree with ARGS=--yes")
    with suppress(EOFError):
        if input("Deploy it? [y/N] ").strip().lower() in ("y", "yes"):
            return
    raise CheckFailed("nothing was deployed")


def invoke(stack: TrialStack) -> None:
    name = stack.properties("AWS::SageMaker::Endpoint")["EndpointName"]
    with DecisionClient(name, session=stack.session) as client:
        answer = client.decide(TICKETS[0], Choice(QUESTION, TEAMS))
    say(f'\n{QUESTION} "{TICKETS[0]}"\n{probability_bars(answer.probabilities)}\n')


def check(stack: TrialStack) -> None:
    def carry_on(*_: object) -> None:
        say(f"Still destroying {stack.name}. If you kill this, run:\n  {stack.delete_command}")

    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        stack.deploy()
        invoke(stack)
    except (CheckFailed, DecisionError) as error:
        say(f"Failed: {error}")  # now, because a failure to destroy would hide it
        raise
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, carry_on)
        say(f"Destroying {stack.name}, once CloudFormation has finished what it began")
        stack.destroy()
        say(f"Destroyed {stack.name}")


def say(text: str) -> None:
    # A terminal that has gone must not stop the clean-up.
    with suppress(OSError):
        print(text, flush=True)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or key not in SETTINGS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not KEY=VALUE with one of the keys {', '.join(SETTINGS)}"
        )
    return key, value


def main() -> None:
    parser = argparse.ArgumentParser(prog="make test-aws", description=__doc__)
    parser.add_argument("--yes", action="store_true", help="agree to the cost without being asked")
    parser.add_argument("--gpu", action="store_true", help="deploy what DecisionGpu would")
    parser.add_argument(
        "-c", dest="settings", type=_setting, action="append", default=[], metavar="KEY=VALUE"
    )
    options = parser.parse_args()
    session = aws_session(None, None)
    if not session.region_name:
        raise CheckFailed("no AWS region is set; set AWS_REGION")
    account = session.client("sts").get_caller_identity()["Account"]
    with tempfile.TemporaryDirectory(prefix="live-check-") as folder:
        stack = TrialStack(STACK_PREFIX + secrets.token_hex(4), Path(folder), session)
        # This also shows, while nothing is at stake, that the clean-up may read the stack.
        if stack.status() is not None:
            raise CheckFailed(f"{stack.name} exists already; run the check again")
        accelerator = Accelerator.CUDA if options.gpu else Accelerator.CPU
        stack.synthesize(account, accelerator, dict(options.settings))
        [variant] = stack.properties("AWS::SageMaker::EndpointConfig")["ProductionVariants"]
        say(
            f"This deploys the stack {stack.name} to account {account} in {session.region_name}, "
            f"asks it one question, and destroys it.\n{describe_cost(variant)}"
        )
        if not options.yes:
            ask_consent()
        check(stack)
    say("The live check passed")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        say("test-aws: interrupted")
        sys.exit(128 + signal.SIGINT)
    except (BotoCoreError, CheckFailed, ClientError, DecisionError, InvalidProps) as error:
        sys.exit(f"test-aws: {error}")
