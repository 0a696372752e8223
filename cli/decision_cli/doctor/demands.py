"""What a stack asks of its account: endpoint instances, concurrency, jobs and builds."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from decision_cli.app.assembly import Json, Stack, Template
from decision_cli.jobs.batch_model import INSTANCE_TYPE_TAG
from decision_core.provisioning import training_setup

_SCALERS = ("AWS::ApplicationAutoScaling::ScalableTarget", "Custom::EndpointScaling")
_PLATFORMS = {"LINUX_CONTAINER": "Linux", "ARM_CONTAINER": "ARM"}
_SIZES = {
    f"BUILD_GENERAL1_{size.upper()}": size
    for size in ("Small", "Medium", "Large", "XLarge", "2XLarge")
}


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """One variant of an endpoint."""

    path: tuple[str, ...]
    """Its template's path, then its endpoint's logical id."""
    instance_types: tuple[str, ...]
    """Any one type of a pool may have to hold the whole fleet."""
    initial: int
    most: int
    update: int
    """The instances that an update adds, at most."""


@dataclass(frozen=True, kw_only=True)
class ServerlessVariant:
    path: tuple[str, ...]
    concurrency: int
    memory_mb: int


@dataclass
class Demands:
    fleets: list[Fleet] = field(default_factory=list)
    serverless: list[ServerlessVariant] = field(default_factory=list)
    batch_types: list[str] = field(default_factory=list)
    training_types: list[str] = field(default_factory=list)
    build_environments: list[str] = field(default_factory=list)
    """As CodeBuild's quotas name them, such as Linux/Small; one for each project."""
    unread: dict[str, str] = field(default_factory=dict)
    """Resources that could not be sized, with the reason."""

    def add(self, stack: Stack) -> None:
        for logical_id in stack.unread:
            self.unread[f"{stack.id}/{logical_id}"] = "its template is not in the assembly"
        for template in stack.templates:
            for logical_id in template.resources("AWS::SageMaker::Endpoint"):
                try:
                    self.fleets += list(_fleets(template, logical_id))
                    self.serverless += _serverless(template, logical_id)
                except (KeyError, TypeError, ValueError):
                    reason = "its instances are not known until it is deployed"
                    self.unread[f"{stack.id}/{logical_id}"] = reason
            self.batch_types += _batch_types(template)
            self.training_types += _training_types(template)
            self.build_environments += _build_environments(template)


def variants_of(template: Template, logical_id: str) -> list[Json]:
    resources = template.content["Resources"]
    config_id = resources[logical_id]["Properties"]["EndpointConfigName"]["Fn::GetAtt"][0]
    config = resources[config_id]["Properties"]
    return [*config["ProductionVariants"], *config.get("ShadowProductionVariants", [])]


def _serverless(template: Template, logical_id: str) -> list[ServerlessVariant]:
    return [
        ServerlessVariant(
            path=(*template.path, logical_id),
            concurrency=int(_known(template, variant["ServerlessConfig"]["MaxConcurrency"])),
            memory_mb=int(_known(template, variant["ServerlessConfig"]["MemorySizeInMB"])),
        )
        for variant in variants_of(template, logical_id)
        if "ServerlessConfig" in variant
    ]


def _fleets(template: Template, logical_id: str) -> Iterator[Fleet]:
    endpoint = template.content["Resources"][logical_id]["Properties"]
    for variant in variants_of(template, logical_id):
        if "ServerlessConfig" in variant:
            continue
        initial = int(_known(template, variant.get("InitialInstanceCount", 1)))
        scaled = [
            int(_known(template, value))
            for scaler in template.resources(*_SCALERS).values()
            if _scales(scaler, logical_id, endpoint, variant)
            for value in _values(scaler, "MaxCapacity")
        ]
        most = max([initial, *scaled])
        update = _update_fleet(template, endpoint, most)
        if limit := variant.get("ManagedInstanceScaling", {}).get("MaxInstanceCount"):
            limit = int(_known(template, limit))
            # Ours has one copy on each instance, and leaves the rest of its limit for an update.
            most, update = (
                (most, limit - most) if 0 < max(scaled, default=0) < limit else (limit, limit)
            )
        pools = variant.get("InstancePools") or [variant]
        yield Fleet(
            path=(*template.path, logical_id),
            instance_types=tuple(str(_known(template, pool["InstanceType"])) for pool in pools),
            initial=initial,
            most=most,
            update=update,
        )


def _scales(scaler: Json, logical_id: str, endpoint: Json, variant: Json) -> bool:
    name = endpoint.get("EndpointName")
    target = json.dumps(scaler.get("ResourceId"))
    is_variants = "/variant/" not in target or f'/variant/{variant["VariantName"]}"' in target
    if "EndpointName" in scaler:
        names = (name, {"Fn::GetAtt": [logical_id, "EndpointName"]})
        return is_variants and scaler["EndpointName"] in names
    ours = (
        f'"{logical_id}"' in target
        or f"${{{logical_id}." in target
        or f"endpoint/{name}/" in target
        or f'inference-component/{name}"' in target
    )
    return ours and is_variants


def _update_fleet(template: Template, endpoint: Json, most: int) -> int:
    rolling = endpoint.get("DeploymentConfig", {}).get("RollingUpdatePolicy")
    if not rolling:
        return most

    def instances(size: Json) -> int:
        value = int(_known(template, size["Value"]))
        return value if size["Type"] == "INSTANCE_COUNT" else math.ceil(most * value / 100)

    # Without a batch size of its own, a rollback replaces the whole fleet at once.
    back = rolling.get("RollbackMaximumBatchSize")
    return max(instances(rolling["MaximumBatchSize"]), instances(back) if back else most)


def _batch_types(template: Template) -> list[str]:
    return [
        tag["Value"]
        for model in template.resources("AWS::SageMaker::Model").values()
        for tag in model.get("Tags", ())
        if tag["Key"] == INSTANCE_TYPE_TAG
    ]


def _training_types(template: Template) -> list[str]:
    return [
        parameter["Tags"][training_setup.INSTANCE_TYPE_TAG]
        for parameter in template.resources("AWS::SSM::Parameter").values()
        if training_setup.INSTANCE_TYPE_TAG in parameter.get("Tags", ())
    ]


def _build_environments(template: Template) -> Iterator[str]:
    for project in template.resources("AWS::CodeBuild::Project").values():
        environment = project["Environment"]
        platform = _PLATFORMS.get(str(environment["Type"]))
        size = _SIZES.get(str(environment["ComputeType"]))
        if platform and size and "Fleet" not in environment:  # as all of ours are
            yield f"{platform}/{size}"


def _known(template: Template, value: Any) -> Any:
    """A literal value, or a parameter's default. Raises KeyError if only a deploy can know it."""
    if not isinstance(value, dict):
        return value
    parameter = template.content["Parameters"][value["Ref"]]
    return {"String": parameter, "Number": parameter}[parameter["Type"]]["Default"]


def _values(tree: Any, key: str) -> Iterator[Any]:
    if isinstance(tree, dict):
        for name, value in tree.items():
            yield from [value] if name == key else _values(value, key)
    elif isinstance(tree, list):
        for value in tree:
            yield from _values(value, key)
