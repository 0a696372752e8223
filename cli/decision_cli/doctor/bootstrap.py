"""Whether `cdk bootstrap` has been run, and recently enough."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from decision_cli.app.account import Account, command
from decision_cli.app.assembly import Stack
from decision_cli.doctor.findings import Finding, Status, unknown
from decision_client import EndpointError
from decision_client.connections.failures import aws_errors

if TYPE_CHECKING:
    from mypy_boto3_ssm import SSMClient

_SUBJECT = "Bootstrap"
_DEFAULT_QUALIFIER = "hnb659fds"


def check_bootstrap(account: Account, stacks: Sequence[Stack]) -> Iterator[Finding]:
    needed: dict[str, int] = {}
    for stack in stacks:
        if parameter := stack.bootstrap_parameter:
            needed[parameter] = max(needed.get(parameter, 0), stack.bootstrap_version)
    for parameter, version in needed.items():
        try:
            found = _version(account, parameter)
        except EndpointError as error:
            yield unknown(_SUBJECT, error)
            continue
        if found is not None and found >= version:
            yield Finding(Status.OK, _SUBJECT, f"version {found}, and the app needs {version}")
        else:
            state = "has not been run here" if found is None else f"left version {found}"
            detail = f"`cdk bootstrap` {state}, and the app needs version {version}"
            yield Finding(Status.FIX, _SUBJECT, detail, _command(account, parameter))


def _version(account: Account, parameter: str) -> int | None:
    ssm: SSMClient = account.client("ssm")
    try:
        with aws_errors("ssm:GetParameter"):
            value = ssm.get_parameter(Name=parameter)["Parameter"]["Value"]
    except EndpointError as error:
        if error.code == "ParameterNotFound":
            return None
        raise
    return int(value) if value.isdecimal() else None


def _command(account: Account, parameter: str) -> str:
    words = ["npx", "cdk", "bootstrap", f"aws://{account.id}/{account.region}"]
    named = re.fullmatch(r"/cdk-bootstrap/(.+)/version", parameter)
    if named and named[1] != _DEFAULT_QUALIFIER:
        words += ["--qualifier", named[1]]
    return command(words, account.profile)
