"""The credentials, and the account and region that a stack deploys to."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import boto3

from decision_cli.app.assembly import Stack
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
    caller: str = ""
    """The ARN of whoever signed in."""

    @classmethod
    def sign_in(cls, session: boto3.Session, region: str, profile: str | None) -> Self:
        sts: STSClient = service_client(session, "sts", region)
        with aws_errors("AWS"):
            identity = sts.get_caller_identity()
        return cls(
            session=session,
            id=identity["Account"],
            region=region,
            partition=identity["Arn"].split(":")[1],
            profile=profile,
            caller=identity["Arn"],
        )

    def client(self, service: str) -> Any:
        return service_client(self.session, service, self.region)

    def aws(self, *words: str) -> str:
        return command(["aws", *words, "--region", self.region], self.profile)

    def of(self, stack: Stack) -> Self:
        """Another account is reached by the read-only role that its bootstrap made for lookups."""
        account = replace(self, region=stack.region or self.region)
        if stack.account is None or stack.account == self.id:
            return account
        mismatch = f"the credentials are for {self.id}; name a --profile of {stack.account}"
        if not stack.lookup_role:
            raise AccessDeniedError(mismatch)
        try:
            return account._by_role(stack.lookup_role, stack.account)
        except EndpointError as error:
            raise AccessDeniedError(f"{mismatch} ({error})") from error

    def _by_role(self, role: str, account_id: str) -> Self:
        known = {"Partition": self.partition, "AccountId": account_id, "Region": self.region}
        for name, value in known.items():
            role = role.replace(f"${{AWS::{name}}}", value)
        sts: STSClient = self.client("sts")
        with aws_errors("sts:AssumeRole"):
            keys = sts.assume_role(RoleArn=role, RoleSessionName="decisions")["Credentials"]
        session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
        return replace(self, session=session, id=account_id, profile=f"PROFILE_OF_{account_id}")


def command(words: Sequence[str], profile: str | None) -> str:
    return shlex.join([*words, *(["--profile", profile] if profile else [])])
