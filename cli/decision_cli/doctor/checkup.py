"""Runs every check, once for each account and region that the app deploys to."""

import os
from collections.abc import Iterator, Sequence

import boto3

from decision_cli.app.account import Account, command
from decision_cli.app.assembly import Stack
from decision_cli.doctor.bootstrap import check_bootstrap
from decision_cli.doctor.capacity import check_codebuild, check_sagemaker
from decision_cli.doctor.demands import Demands
from decision_cli.doctor.findings import Finding, Status, unknown
from decision_cli.doctor.moves import check_moves
from decision_cli.doctor.releases import check_releases
from decision_client import AccessDeniedError, EndpointError


def sign_in(
    session: boto3.Session, region: str, profile: str | None
) -> tuple[Finding, Account | None]:
    try:
        account = Account.sign_in(session, region, profile)
    except AccessDeniedError as error:  # this call needs no permission
        return Finding(Status.FIX, "Credentials", str(error), _login(session, profile)), None
    except EndpointError as error:
        return unknown("Credentials", error), None
    return Finding(Status.OK, "Credentials", account.caller), account


def _login(session: boto3.Session, profile: str | None) -> str:
    if "AWS_ACCESS_KEY_ID" in os.environ and not profile:  # which hide every other source
        return "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN"
    settings = session._session.get_scoped_config()
    if {"sso_session", "sso_start_url"} & settings.keys():
        return command(["aws", "sso", "login"], profile)
    return command(["aws", "login" if "login_session" in settings else "configure"], profile)


def check(caller: Account, stacks: Sequence[Stack]) -> Iterator[Finding]:
    try:
        account = caller.of(stacks[0])
    except EndpointError as error:
        yield unknown("Account", error)
        return
    demands = Demands()
    for stack in stacks:
        demands.add(stack)
    yield from check_bootstrap(account, stacks)
    yield from check_releases(account, stacks)
    for stack in stacks:
        try:
            yield from check_moves(account, stack)
        except EndpointError as error:
            yield unknown(f"{stack.id} as it is deployed", error)
    yield from (Finding(Status.UNKNOWN, *entry) for entry in demands.unread.items())
    for service, check_quotas in (("SageMaker", check_sagemaker), ("CodeBuild", check_codebuild)):
        try:
            yield from check_quotas(account, demands)
        except EndpointError as error:
            yield unknown(f"{service}'s quotas", error)
