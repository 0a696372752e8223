"""Finds this library's endpoints, and what each one runs and costs.

SageMaker says what is running, and a stack's outputs add what only the template knew. Either is
enough to recognize an endpoint, in every release. A tag would be missing from the older ones.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from decision_cli.instances import instances_of
from decision_cli.operating.reader import Reader
from decision_client import ConfigurationError, InvalidRequestError, map_in_order
from decision_client.connections.failures import aws_errors
from decision_core.names import Env, Role
from decision_core.provisioning.prices import HOURS_A_MONTH, hourly_price, serverless_price
from decision_core.provisioning.release import MODELS_FOLDER

Outputs = Mapping[str, str]
_SOURCE = re.compile(r"(?P<source>.*?)( at (?P<revision>\S+))?(, SHA-256 (?P<sha256>\w+))?", re.S)


@dataclass(frozen=True, kw_only=True)
class RunningModel:
    role: Role
    source: str
    revision: str | None = None
    sha256: str | None = None


@dataclass(kw_only=True)
class Variant:
    name: str
    models: list[RunningModel] = field(default_factory=list)
    image: str | None = None
    weights: str | None = None
    metrics_name: str | None = None
    """What our runtime reports its metrics under. AWS's containers report none."""


@dataclass(kw_only=True)
class Endpoint:
    """None is a value that could not be read, or that does not apply."""

    name: str
    status: str
    failure: str | None
    stack: str | None
    library_version: str | None
    """A stack of the first release does not record it."""
    release: str | None
    mode: str | None = None
    variants: list[Variant] = field(default_factory=list)
    instances: dict[str, int] | None = None
    serverless: dict[str, int] | None = None
    monthly_usd: float | None = None
    """At its present size. For a serverless endpoint it leaves out the requests."""


def all_endpoints(reader: Reader) -> list[Endpoint]:
    with aws_errors("sagemaker:ListEndpoints"):
        listing = reader.client("sagemaker").get_paginator("list_endpoints")
        pages = listing.paginate(PaginationConfig={"PageSize": 100})
        names = sorted(pages.search("Endpoints[].EndpointName"))
    stacks = _outputs_by_endpoint(reader) if names else {}

    def read(name: str) -> Endpoint | None:
        # One that was deleted meanwhile is refused as an invalid request.
        with reader.optional("every endpoint"), suppress(InvalidRequestError):
            endpoint = _read(reader, _describe(reader, name), stacks)
            return endpoint if _is_ours(endpoint) else None
        return None

    return list(filter(None, map_in_order(read, names)))


def one_endpoint(reader: Reader, name: str) -> Endpoint:
    try:
        described = _describe(reader, name)
    except InvalidRequestError as error:
        if "Could not find" not in str(error):
            raise
        region = reader.client("sagemaker").meta.region_name
        raise ConfigurationError(
            f"{region} has no endpoint named {name}; `decisions status` lists those that it has, "
            "and `decisions logs` also reads the log of one whose deploy failed"
        ) from error
    endpoint = _read(reader, described, _outputs_by_endpoint(reader))
    if not (_is_ours(endpoint) or reader.unread):
        raise ConfigurationError(f"{name} was not deployed by this library")
    return endpoint


def _is_ours(endpoint: Endpoint) -> bool:
    weights = (variant.weights or "" for variant in endpoint.variants)
    return bool(endpoint.stack) or any(f"/{MODELS_FOLDER}/" in uri for uri in weights)


def _describe(reader: Reader, name: str) -> dict[str, Any]:
    with aws_errors("sagemaker:DescribeEndpoint"):
        return dict(reader.client("sagemaker").describe_endpoint(EndpointName=name))


def _outputs_by_endpoint(reader: Reader) -> dict[str, Outputs]:
    """Each endpoint's outputs by their plain names, with its stack's name as `Stack`."""
    found: dict[str, Outputs] = {}
    actions = "cloudformation:DescribeStacks and cloudformation:ListStacks"
    with reader.optional("stacks and versions"), aws_errors(actions):
        pages = reader.client("cloudformation").get_paginator("describe_stacks").paginate()
        for stack in pages.search("Stacks[]"):
            for outputs in _endpoint_outputs(stack.get("Outputs", [])):
                found[outputs["EndpointName"].lower()] = {**outputs, "Stack": stack["StackName"]}
    return found


def _endpoint_outputs(outputs: list[dict[str, str]]) -> Iterator[Outputs]:
    """In a user's app, the CDK puts the construct's path before each name, and a hash after it."""
    values = {re.sub(r"([0-9A-F]{8})+$", "", o["OutputKey"]): o["OutputValue"] for o in outputs}
    for path in (
        key.removesuffix("EndpointName") for key in values if key.endswith("EndpointName")
    ):
        own = {key.removeprefix(path): text for key, text in values.items() if key.startswith(path)}
        if {"ModelSource", "ModelData", "LogGroup"} <= own.keys():
            yield own


def _read(reader: Reader, described: Mapping[str, Any], stacks: Mapping[str, Outputs]) -> Endpoint:
    name, sagemaker = described["EndpointName"], reader.client("sagemaker")
    outputs = stacks.get(name.lower(), {})
    endpoint = Endpoint(
        name=name,
        status=described["EndpointStatus"],
        failure=described.get("FailureReason"),
        stack=outputs.get("Stack"),
        library_version=outputs.get("LibraryVersion"),
        release=outputs.get("Release"),
        # Its metrics have other dimensions, which matters even if its config cannot be read.
        mode="component" if "InferenceComponent" in outputs else None,
    )
    # Other people's endpoints often outlive their config or their model, which is not our fault.
    with reader.optional("models"), suppress(*([] if outputs else [InvalidRequestError])):
        _add_config(sagemaker, endpoint, described)
    if not endpoint.variants:
        endpoint.variants = [Variant(name=v["VariantName"]) for v in _variants_of(described)]
    for variant in endpoint.variants:
        variant.models = variant.models or _as_deployed(variant, outputs)
    if _is_ours(endpoint):
        with reader.optional("instances and costs"):
            _add_cost(sagemaker, endpoint, described)
    return endpoint


def _variants_of(described: Mapping[str, Any]) -> list[dict[str, Any]]:
    kinds = ("ProductionVariants", "ShadowProductionVariants")
    return [variant for kind in kinds for variant in described.get(kind, ())]


def _add_config(sagemaker: Any, endpoint: Endpoint, described: Mapping[str, Any]) -> None:
    with aws_errors("sagemaker:DescribeEndpointConfig"):
        name = described["EndpointConfigName"]
        config = sagemaker.describe_endpoint_config(EndpointConfigName=name)
    planned = _variants_of(config)
    endpoint.variants = [Variant(name=each["VariantName"]) for each in planned]
    if serverless := planned[0].get("ServerlessConfig"):
        endpoint.mode = "serverless"
        endpoint.serverless = {
            "memory_mib": serverless["MemorySizeInMB"],
            "max_concurrency": serverless["MaxConcurrency"],
            "provisioned_concurrency": serverless.get("ProvisionedConcurrency", 0),
        }
    elif "AsyncInferenceConfig" in config:
        endpoint.mode = "asynchronous"
    else:
        endpoint.mode = "real-time" if "ModelName" in planned[0] else "component"
    for variant, each in zip(endpoint.variants, planned, strict=True):
        if model := each.get("ModelName") or _component_model(sagemaker, endpoint.name):
            _add_container(sagemaker, variant, model)


def _component_model(sagemaker: Any, name: str) -> str | None:
    """Our inference component has its endpoint's name."""
    with aws_errors("sagemaker:DescribeInferenceComponent"):
        component = sagemaker.describe_inference_component(InferenceComponentName=name)
    model: str | None = component.get("Specification", {}).get("ModelName")
    return model if component["EndpointName"].lower() == name.lower() else None


def _add_container(sagemaker: Any, variant: Variant, model: str) -> None:
    with aws_errors("sagemaker:DescribeModel"):
        container = sagemaker.describe_model(ModelName=model).get("PrimaryContainer", {})
    folder = container.get("ModelDataSource", {}).get("S3DataSource", {}).get("S3Uri")
    variant.image, variant.weights = container.get("Image"), container.get("ModelDataUrl") or folder
    environment = container.get("Environment", {})
    variant.metrics_name = environment.get(Env.ENDPOINT_NAME)
    for role, prefix in ((Role.MODEL, ""), (Role.FALLBACK, "FALLBACK_")):
        source, revision, sha256 = (
            environment.get(Env[f"{prefix}MODEL_{key}"]) for key in ("SOURCE", "REVISION", "SHA256")
        )
        if source:
            running = RunningModel(role=role, source=source, revision=revision, sha256=sha256)
            variant.models.append(running)


def _as_deployed(variant: Variant, outputs: Outputs) -> list[RunningModel]:
    """AWS's containers are not told their model's source, so the stack must say."""
    prefix = "Candidate" if variant.name == "Candidate" else ""
    # In mid-deploy, or after a change by hand, the outputs describe other weights.
    if not outputs or variant.weights not in (None, outputs.get(f"{prefix}ModelData")):
        return [RunningModel(role=Role.MODEL, source=variant.weights)] if variant.weights else []
    keys = {Role.MODEL: f"{prefix}ModelSource", Role.FALLBACK: f"{prefix}FallbackModelSource"}
    return [
        RunningModel(role=role, **found.groupdict())
        for role, key in keys.items()
        if key in outputs and (found := _SOURCE.fullmatch(outputs[key]))
    ]


def _add_cost(sagemaker: Any, endpoint: Endpoint, described: Mapping[str, Any]) -> None:
    if serverless := endpoint.serverless:
        idle = serverless_price(serverless["memory_mib"], idle=True).usd
        endpoint.monthly_usd = round(
            HOURS_A_MONTH * idle * serverless["provisioned_concurrency"], 2
        )
    elif endpoint.mode:
        # Shadows and instances that are starting are billed too, but a failed creation is not.
        never_ran = endpoint.status == "Failed" and not _variants_of(described)
        counts = {} if never_ran else instances_of(sagemaker, endpoint.name, for_quota=True)
        endpoint.instances = dict(counts)
        costs = [n * price.usd for kind, n in counts.items() if (price := hourly_price(kind))]
        if len(costs) == len(counts):
            endpoint.monthly_usd = round(HOURS_A_MONTH * sum(costs), 2)
