"""The model, its licence and its cost, written where the reader of a diff or a change set looks."""

from collections.abc import Mapping, Sequence

from aws_cdk import CfnOutput, CfnWaitConditionHandle
from constructs import Construct

from decision_cdk._deploy.sharing import fingerprint
from decision_cdk.artifacts import Model
from decision_core.provisioning.prices import hourly_price

_UNKNOWN = "unknown"


def describe(
    scope: Construct,
    *,
    model: Model,
    instance_types: Sequence[str],
    min_instances: int,
    max_instances: int,
) -> dict[str, str]:
    """Put the facts in `scope`, and return them."""
    facts = {
        "Model": model.source,
        "Revision": model.revision or "none",
        **({"Sha256": model.sha256} if model.sha256 else {}),
        "Licence": _licence(model),
        "Instances": f"{_span(min_instances, max_instances)} of {' or '.join(instance_types)}",
        "HourlyCost": hourly_cost(instance_types, min_instances, max_instances),
    }
    # A change set lists resources, not outputs. This one is free and does nothing, and as nothing
    # refers to it, a new price never marks the Model or the Endpoint as changed.
    # Its type does not support updates, so new facts make a new one.
    handle = CfnWaitConditionHandle(scope, f"Review{fingerprint(scope, facts)}")
    handle.add_metadata("DecisionEndpoints", facts)
    return facts


def fact_outputs(scope: Construct, facts: Mapping[str, str]) -> dict[str, CfnOutput]:
    """`cdk diff` prints a changed output in full, and nothing of a resource that is added."""
    revision = "" if facts["Revision"] == "none" else f" at {facts['Revision']}"
    content = f", SHA-256 {facts['Sha256']}" if "Sha256" in facts else ""
    values = {
        "ModelSource": facts["Model"] + revision + content,
        "Licence": facts["Licence"],
        "HourlyCost": facts["HourlyCost"],
    }
    return {key: CfnOutput(scope, key, value=value) for key, value in values.items()}


def hourly_cost(instance_types: Sequence[str], min_instances: int, max_instances: int) -> str:
    """From the smallest fleet of the cheapest type to the largest of the dearest."""
    found = {name: hourly_price(name) for name in instance_types}
    if unpriced := [name for name, price in found.items() if price is None]:
        return f"{_UNKNOWN}: no price is known for {', '.join(unpriced)}"
    prices = [price for price in found.values() if price]
    low = min_instances * min(price.usd for price in prices)
    high = max_instances * max(price.usd for price in prices)
    regions = " and ".join(sorted({price.region for price in prices}))
    dates = " and ".join(sorted({price.date for price in prices}))
    estimated = ", estimated from another size" if any(p.estimated for p in prices) else ""
    amount = _span(f"{low:.2f}", f"{high:.2f}")
    return f"{amount} USD for instances, at {regions} prices of {dates}{estimated}"


def _licence(model: Model) -> str:
    is_restricted = model.facts is not None and not model.facts.commercial
    return (model.licence or _UNKNOWN) + (" (no commercial use)" if is_restricted else "")


def _span(low: object, high: object) -> str:
    return str(low) if low == high else f"{low} to {high}"
