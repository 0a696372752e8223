"""What a deploy would meet in the deployed stack: missing settings, and moves to a release."""

from collections.abc import Iterator
from contextlib import suppress

from decision_cli.app.account import Account
from decision_cli.app.assembly import LEFT_OUT, Json, Stack
from decision_cli.doctor.demands import variants_of
from decision_cli.doctor.findings import Finding, Status
from decision_cli.doctor.releases import hosted_by
from decision_cli.releasing.deployed import KEEP_ARTIFACTS, DeployedStack
from decision_client.connections.failures import aws_errors
from decision_core.provisioning.release import LOCK_NAME, ReleaseFile

_PARAMETER, _LOG_GROUP = "AWS::SSM::Parameter", "AWS::Logs::LogGroup"
_PAUSE_FIRST = (
    "autoscaling is on, and would not survive this change. Deploy the present settings with "
    "-c pause_scaling=true, or Scaling(paused=True), and then deploy this"
)


def check_moves(account: Account, stack: Stack) -> Iterator[Finding]:
    deployed = DeployedStack.find(account.client("cloudformation"), stack.name)
    if hosted_by(stack):
        yield from _log_groups(account, stack, deployed)
    if deployed is None:
        return
    for name, lines in stack.templates[0].left_out(deployed.outputs.get("Settings")):
        yield Finding(Status.FIX, f"{stack.id}'s {name}", LEFT_OUT.format(lines, f"-c {name}=none"))
    if _breaks_lock(stack, deployed) or _changes_scaled_type(account, stack, deployed):
        yield Finding(Status.FIX, f"{stack.id}'s scaling", _PAUSE_FIRST)
    for text in hosted_by(stack):
        with suppress(ValueError):  # which is reported by itself
            place = ReleaseFile.parse(text).place_in(account.region)
            for store in deployed.would_delete(place) if place else []:
                detail = f"the stack would delete {store}; without the release, {KEEP_ARTIFACTS}"
                yield Finding(Status.FIX, f"{stack.id}'s release", detail)


def _breaks_lock(stack: Stack, deployed: DeployedStack) -> bool:
    holders = deployed.ids(_PARAMETER)
    return any(
        holders.get(name, logical_id) != logical_id
        for logical_id, properties in stack.templates[0].resources(_PARAMETER).items()
        if isinstance(name := properties.get("Name"), str) and name.endswith(LOCK_NAME)
    )


def _changes_scaled_type(account: Account, stack: Stack, deployed: DeployedStack) -> bool:
    """A target that the same deploy removes goes only after the endpoint's update."""
    targets = deployed.ids("AWS::ApplicationAutoScaling::ScalableTarget")
    sagemaker = account.client("sagemaker")
    for logical_id, endpoint in stack.templates[0].resources("AWS::SageMaker::Endpoint").items():
        prefix = f"endpoint/{endpoint.get('EndpointName')}/variant/"
        scaled = {t.removeprefix(prefix).partition("|")[0] for t in targets if t.startswith(prefix)}
        if not scaled:
            continue
        with aws_errors("sagemaker:DescribeEndpoint and DescribeEndpointConfig"):
            name = sagemaker.describe_endpoint(EndpointName=endpoint["EndpointName"])[
                "EndpointConfigName"
            ]
            config = sagemaker.describe_endpoint_config(EndpointConfigName=name)
        running = _types(config["ProductionVariants"])
        with suppress(KeyError, TypeError):  # instances that only a deploy knows
            wanted = _types(variants_of(stack.templates[0], logical_id))
            if any(running.get(variant) != wanted.get(variant) for variant in scaled):
                return True
    return False


def _types(variants: list[Json]) -> dict[str, list[str]]:
    return {
        variant["VariantName"]: [
            pool["InstanceType"] for pool in variant.get("InstancePools") or [variant]
        ]
        for variant in variants
    }


def _log_groups(
    account: Account, stack: Stack, deployed: DeployedStack | None
) -> Iterator[Finding]:
    owned = deployed.ids(_LOG_GROUP) if deployed else {}
    for logical_id, group in stack.templates[0].resources(_LOG_GROUP).items():
        name = group.get("LogGroupName")
        if not isinstance(name, str) or not name.startswith("/aws/sagemaker/") or name in owned:
            continue
        with aws_errors("logs:DescribeLogGroups"):
            found = account.client("logs").describe_log_groups(logGroupNamePrefix=name, limit=1)
        if name not in [each["logGroupName"] for each in found["logGroups"]]:
            continue
        if stack.templates[0].content["Resources"][logical_id].get("DeletionPolicy") == "Retain":
            yield Finding(Status.OK, name, "it exists, so deploy with --import-existing-resources")
        else:
            yield Finding(
                Status.FIX,
                name,
                "it exists, and the stack would create it. Set keep_logs to true, or "
                "log_removal_policy=RETAIN, and deploy with --import-existing-resources",
            )
