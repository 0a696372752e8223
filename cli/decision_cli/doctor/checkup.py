"""Runs every check, once for each account and region that the app deploys to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from decision_cli.doctor.account import Account
from decision_cli.doctor.assembly import Stack
from decision_cli.doctor.bootstrap import check_bootstrap
from decision_cli.doctor.capacity import check_codebuild, check_sagemaker
from decision_cli.doctor.demands import Demands
from decision_cli.doctor.findings import Finding, Status, unknown
from decision_cli.doctor.moves import check_moves
from decision_cli.doctor.releases import check_releases
from decision_client import EndpointError


def check(
    caller: Account, account_id: str, region: str, stacks: Sequence[Stack]
) -> Iterator[Finding]:
    account = replace(caller, region=region)
    if account_id != caller.id:
        mismatch = f"the credentials are for {caller.id}; name a --profile of {account_id}"
        if not (role := stacks[0].lookup_role):
            yield Finding(Status.UNKNOWN, "Account", mismatch)
            return
        try:
            account = account.by_lookup_role(role, account_id)
        except EndpointError as error:
            yield Finding(Status.UNKNOWN, "Account", f"{mismatch} ({error})")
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
