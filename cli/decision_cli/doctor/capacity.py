"""Compares what the app asks for with the account's quotas."""

from collections import Counter
from collections.abc import Iterator, Sequence

from decision_cli.app.account import Account
from decision_cli.doctor.demands import Demands, Fleet, ServerlessVariant
from decision_cli.doctor.findings import Finding, Status, unknown
from decision_cli.doctor.quotas import Quotas
from decision_cli.doctor.usage import concurrency_in_use, instances_in_use
from decision_cli.jobs.training_setup import training_quota
from decision_client import EndpointError
from decision_core.limits import SERVERLESS_MEMORY, USUAL_SERVERLESS_MB
from decision_lab.grouping import grouped

_ALL_INSTANCES = "Number of instances across active endpoints"
_PER_ENDPOINT = "Maximum number of instances per endpoint"
_SERVERLESS_ENDPOINTS = "Maximum number of serverless endpoints"
_CONCURRENCY = "Maximum total concurrency that can be allocated across all serverless endpoints"
_DEPLOY_FAILS = "The deploy would fail, after its builds."


def check_sagemaker(account: Account, demands: Demands) -> Iterator[Finding]:
    fleets = demands.fleets
    hosting = {
        f"{kind} for endpoint usage": kind for fleet in fleets for kind in fleet.instance_types
    }
    batch = dict.fromkeys(f"{kind} for transform job usage" for kind in demands.batch_types)
    training = _training_quotas(demands.training_types)
    overall = [_ALL_INSTANCES, _PER_ENDPOINT] if fleets else []
    serverless = (
        [_SERVERLESS_ENDPOINTS, _CONCURRENCY, SERVERLESS_MEMORY] if demands.serverless else []
    )
    quotas = Quotas(account, "sagemaker", [*hosting, *batch, *training, *overall, *serverless])
    used: Counter[str] = Counter()
    try:
        used = instances_in_use(account, fleets) if fleets else used
    except EndpointError as error:
        yield unknown("Instances already in use", error)
    for name, kind in hosting.items():
        sharing = [fleet for fleet in fleets if kind in fleet.instance_types]
        yield _check_fleets(quotas, name, sharing, used[kind])
    if _ALL_INSTANCES in quotas.found:
        yield _check_fleets(quotas, _ALL_INSTANCES, fleets, used.total())
    if _PER_ENDPOINT in quotas.found:
        endpoints = grouped(fleets, lambda fleet: fleet.path).values()
        most = max(sum(fleet.most for fleet in variants) for variants in endpoints)
        yield quotas.check(
            _PER_ENDPOINT, most, "the largest endpoint", "It cannot reach its maximum."
        )
    for name in batch:
        yield quotas.check(name, 1, "one batch job", "The deploy works, but no job can start.")
    yield from _check_training(quotas, demands.training_types)
    if serverless:
        yield from _check_serverless(account, quotas, demands.serverless)


def check_codebuild(account: Account, demands: Demands) -> Iterator[Finding]:
    projects = Counter(
        f"Concurrently running builds for {environment} environment"
        for environment in demands.build_environments
    )
    quotas = Quotas(account, "codebuild", projects)
    consequence = "No build can start. If a new account's request is refused, ask AWS Support."
    for name, count in projects.items():
        reasoning = "one project" if count == 1 else f"{count} projects, which can take turns"
        yield quotas.check(name, 1, reasoning, consequence)


def _check_serverless(
    account: Account, quotas: Quotas, variants: Sequence[ServerlessVariant]
) -> Iterator[Finding]:
    others: list[int] = []
    try:
        others = concurrency_in_use(account, variants)
    except EndpointError as error:
        yield unknown("Serverless endpoints already in use", error)
    for name, ours, used in (
        (_SERVERLESS_ENDPOINTS, len(variants), len(others)),
        (_CONCURRENCY, sum(variant.concurrency for variant in variants), sum(others)),
    ):
        reasoning = f"{ours} for this app" + (f", {used} already in use" if used else "")
        yield quotas.check(name, ours + used, reasoning, _DEPLOY_FAILS)
    yield _check_memory(quotas, max(variant.memory_mb for variant in variants))


def _check_memory(quotas: Quotas, needed: int) -> Finding:
    if SERVERLESS_MEMORY in quotas.found:
        return quotas.check(SERVERLESS_MEMORY, needed, "the largest endpoint", _DEPLOY_FAILS)
    # SageMaker enforces it even where Service Quotas does not list it.
    detail = (
        f"the need is {needed}. Service Quotas does not list it, and new accounts have "
        f"{USUAL_SERVERLESS_MB}"
    )
    if needed <= USUAL_SERVERLESS_MB:
        return Finding(Status.OK, SERVERLESS_MEMORY, detail)
    advice = "ask AWS Support to raise it, or lower memory_mib"
    return Finding(Status.UNKNOWN, SERVERLESS_MEMORY, f"{detail}; {advice}")


def _check_fleets(quotas: Quotas, name: str, fleets: Sequence[Fleet], used: int) -> Finding:
    # CloudFormation updates endpoints side by side, so their second fleets add up.
    most, update = sum(fleet.most for fleet in fleets), sum(fleet.update for fleet in fleets)
    reasoning = f"{most} at maximum scale, {update} more during an update"
    reasoning += f", {used} already in use" if used else ""
    first = used + sum(fleet.initial for fleet in fleets)
    if name not in quotas.found or quotas.found[name].value >= first:
        consequence = "The first instances fit, but scaling out or an update can fail."
    elif name != _ALL_INSTANCES and all(len(fleet.instance_types) > 1 for fleet in fleets):
        consequence = "The pool cannot use this type."
    else:
        consequence = _DEPLOY_FAILS
    return quotas.check(name, used + most + update, reasoning, consequence)


def _training_quotas(instance_types: Sequence[str]) -> list[str]:
    return [training_quota(kind, spot=spot) for kind in instance_types for spot in (False, True)]


def _check_training(quotas: Quotas, instance_types: Sequence[str]) -> Iterator[Finding]:
    for kind in dict.fromkeys(instance_types):
        usual, spot = _training_quotas([kind])
        has_spot = spot in quotas.found and quotas.found[spot].value > 0
        which = "only a job with --spot" if has_spot else "no job"
        yield quotas.check(
            usual, 1, "one training job", f"The deploy works, but {which} can start."
        )
        if has_spot:
            yield quotas.check(spot, 1, "one job with --spot", "")
        elif spot in quotas.found:
            yield Finding(Status.OK, spot, "the quota is 0, which matters only for --spot")
