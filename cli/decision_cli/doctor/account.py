"""The credentials, and the account and region that a stack deploys to."""

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import boto3

from decision_cli.doctor.findings import Finding, Status, command
from decision_client import AccessDeniedError, EndpointError
from decision_client.connections.aws import service_client
from decision_client.connections.failures import aws_errors

if TYPE_CHECKING:
    from mypy_boto3_sts import STSClient


@dataclass(frozen=True, kw_only=True)
class Account:
    session: boto3.Session
    id: str
    region: str
    partition: str
    profile: str | None
    """The profile to name in the commands that a finding suggests."""

    def client(self, service: str) -> Any:
        return service_client(self.session, service, self.region)

    def aws(self, *words: str) -> str:
        return command(["aws", *words, "--region", self.region], self.profile)

    def by_lookup_role(self, role: str, account_id: str) -> "Account":
        """Another account, by the read-only role that its bootstrap made for the CDK's lookups."""
        known = {"Partition": self.partition, "AccountId": account_id, "Region": self.region}
        for name, value in known.items():
            role = role.replace(f"${{AWS::{name}}}", value)
        sts: STSClient = self.client("sts")
        with aws_errors("sts:AssumeRole"):
            keys = sts.assume_role(RoleArn=role, RoleSessionName="decisions-doctor")["Credentials"]
        session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
        return replace(self, session=session, id=account_id, profile=f"PROFILE_OF_{account_id}")


def sign_in(
    session: boto3.Session, region: str, profile: str | None
) -> tuple[Finding, Account | None]:
    sts: STSClient = service_client(session, "sts", region)
    try:
        with aws_errors("AWS"):
            caller = sts.get_caller_identity()
    except AccessDeniedError as error:  # this call needs no permission
        return Finding(Status.FIX, "Credentials", str(error), _login(session, profile)), None
    except EndpointError as error:
        return Finding(Status.UNKNOWN, "Credentials", str(error)), None
    partition = caller["Arn"].split(":")[1]
    account = Account(
        session=session, id=caller["Account"], region=region, partition=partition, profile=profile
    )
    return Finding(Status.OK, "Credentials", caller["Arn"]), account


def _login(session: boto3.Session, profile: str | None) -> str:
    if "AWS_ACCESS_KEY_ID" in os.environ and not profile:  # which hide every other source
        return "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN"
    settings = session._session.get_scoped_config()
    if {"sso_session", "sso_start_url"} & settings.keys():
        return command(["aws", "sso", "login"], profile)
    return command(["aws", "login" if "login_session" in settings else "configure"], profile)
