"""The outputs and metadata that show a reviewer the model, its figures, its cost and its fleet."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import count

from aws_cdk import CfnOutput, CfnResource, CfnWaitConditionHandle, Stack
from constructs import Construct

from decision_cdk._deploy.packaging import __version__
from decision_cdk._deploy.sharing import fingerprint
from decision_cdk._validation import at_validation
from decision_cdk.artifacts import BaseImage, EngineImage, Model, RuntimeImage
from decision_cdk.artifacts.release import facts_of, plain_text
from decision_cdk.artifacts.released import ReleasedArtifacts
from decision_cdk.workloads.container import Artifacts
from decision_cdk.workloads.hardware import Hardware, ServerlessWorker
from decision_cdk.workloads.review import Review, Row
from decision_core.long_values import template_json
from decision_core.names import Env, Role
from decision_core.provisioning.bert import WEIGHTS
from decision_core.provisioning.prices import hourly_price, serverless_price
from decision_core.provisioning.release import BUILT_KEY, HOSTED_KEY
from decision_core.provisioning.sealed import checksum_of
from decision_core.provisioning.summary import ENDPOINT_KEY, SUMMARY_KEY, Summary

_UNKNOWN = "unknown"
_PREFIXES = ("", "Fallback")
_MAX_OUTPUTS, _MOST_QUESTIONS = 200, 8

Fleets = Sequence[tuple[Sequence[str], int, int]]
"""Each is its instance types, and its smallest and largest size."""


def add_outputs(
    scope: Construct,
    artifacts: Artifacts,
    hardware: Hardware,
    hosting: Mapping[str, str],
    review: Review,
    endpoint: tuple[Summary, CfnResource] | None = None,
) -> dict[str, CfnOutput]:
    """Describe the models, and with `hosting` their instances and cost. Returns the outputs."""
    questions = _question_facts(review)
    facts = {
        f"{prefix}{key}": value
        for prefix, model in zip(_PREFIXES, artifacts.models, strict=False)
        for key, value in _model_facts(model).items()
    } | {**questions, **hosting}
    image = artifacts.image
    values = {"ModelData": artifacts.artifact.s3_uri, "Image": image.image_uri}
    values["LibraryVersion"] = __version__
    if isinstance(image, ReleasedArtifacts):
        values["Release"], release = image.release.id, image.release._as_text()
    else:
        release = _build_facts(artifacts, hardware)
    # `cdk diff` prints a changed output in full, but nothing of an added resource's metadata.
    values |= _output_values(facts) | questions
    outputs = {key: CfnOutput(scope, key, value=value) for key, value in values.items()}
    if questions:
        at_validation(scope, partial(_make_room, scope, questions))

    # A change set lists resources and not outputs, so the facts also go on a resource that is free
    # and that nothing refers to. Its type cannot be updated, so new facts get a new id.
    summary = endpoint and endpoint[0].to_text()
    handle = CfnWaitConditionHandle(scope, f"Review{fingerprint(scope, facts, release, summary)}")
    handle.add_metadata("DecisionEndpoints", facts)
    if endpoint:
        handle.add_metadata(SUMMARY_KEY, summary)
        handle.add_metadata(ENDPOINT_KEY, endpoint[1].logical_id)
    if isinstance(image, ReleasedArtifacts):
        handle.add_metadata(HOSTED_KEY, release)
    else:
        named = _build_outputs(image, outputs)
        handle.add_metadata(
            BUILT_KEY, {"Path": scope.node.path, "Facts": release, "Outputs": named}
        )
    return outputs


def _make_room(scope: Construct, optional: Iterable[str]) -> None:
    """A stack of many endpoints may have no room for these outputs. The metadata keeps them."""
    stack = Stack.of(scope)
    outputs = (each for each in stack.node.find_all() if isinstance(each, CfnOutput))
    if sum(each.stack is stack for each in outputs) > _MAX_OUTPUTS:
        for key in optional:
            scope.node.try_remove_child(key)


def _build_facts(artifacts: Artifacts, hardware: Hardware) -> str:
    """What `decisions release` and `decisions doctor` read in a deployed template, as JSON."""
    image = artifacts.image
    base = image.base if isinstance(image, RuntimeImage) else image
    facts = {
        "models": [asdict(facts_of(model)) for model in artifacts.models],
        "instance_type": None if isinstance(hardware, ServerlessWorker) else hardware.instance_type,
        "image": {
            "container": artifacts.container,
            "accelerator": image.accelerator,
            "architecture": image.architecture,
            "cuda_architectures": base.cuda_architectures if isinstance(base, EngineImage) else [],
            "settings": list(Env) if isinstance(image, RuntimeImage) else None,
        },
    }
    return template_json(facts)


def _build_outputs(
    image: BaseImage | RuntimeImage, outputs: Mapping[str, CfnOutput]
) -> dict[str, str]:
    """The logical ids of the outputs that hold digests and URIs, which only a deploy learns."""
    named = {key: outputs[key].logical_id for key in ("Image", "ModelData")}
    if isinstance(image, RuntimeImage):
        base = image.base.base if isinstance(image.base, EngineImage) else image.base
        named["BaseImage"] = base.output.logical_id
    return named


def _output_values(facts: Mapping[str, str]) -> dict[str, str]:
    values = {key: facts[key] for key in ("HourlyCost", "Traffic") if key in facts}
    for prefix in (prefix for prefix in _PREFIXES if f"{prefix}Model" in facts):
        revision, sha256 = facts[f"{prefix}Revision"], facts.get(f"{prefix}Sha256")
        values[f"{prefix}ModelSource"] = (
            facts[f"{prefix}Model"]
            + ("" if revision == "none" else f" at {revision}")
            + (f", SHA-256 {sha256}" if sha256 else "")
        )
        shown = (prefix + key for key in ("Licence", "ConvertedFrom", "Encoder", "Questions"))
        values |= {key: facts[key] for key in shown if key in facts}
    return values


def _question_facts(review: Review) -> dict[str, str]:
    shown, rest = review.rows[:_MOST_QUESTIONS], review.rows[_MOST_QUESTIONS:]
    facts = {} if review.min_accuracy is None else {"MinAccuracy": f"{review.min_accuracy:g}"}
    for row in shown:
        name = re.sub(r"[^A-Za-z0-9]", "", row.summary.name.title())[:40]
        keys = (f"Question{name}{number if number > 1 else ''}" for number in count(1))
        facts[next(key for key in keys if key not in facts)] = _question_line(row)
    if rest:
        figures = [(e.value, r.summary.name, e) for r in rest if (e := r.summary.evidence)]
        _, name, worst = min(figures, key=lambda each: each[0], default=(0, "", None))
        weakest = f"; the weakest is {_cut(name, 60)}, with {worst}" if worst else ""
        changes = checksum_of(list(map(_question_line, rest)))[:8]
        facts["MoreQuestions"] = f"{len(rest)} more (#{changes}){weakest}"
    return facts


def _question_line(row: Row) -> str:
    """Its parts are cut so that it stays within an output's 1 KiB."""
    summary, parts = row.summary, []
    if asked := row.asked:
        whole = f"{asked.wording} | {', '.join(asked.options)}"
        shown = f"{_cut(asked.wording, 150)} | {_cut(', '.join(asked.options), 300)}"
        is_described = asked.type != "score" and any(o.description for o in asked.asked.options)
        # Any change must show, and CloudFormation returns other letters than ASCII's as "?".
        if is_described or shown != whole or not whole.isascii():
            shown += f" ({len(asked.options)} options, #{checksum_of(asked.question)[:8]})"
        parts.append(shown)
    if row.model.role is Role.FALLBACK:
        parts.append("answered by the fallback")
    parts.append(str(summary.evidence or "accuracy unknown"))
    if summary.promises:
        parts.append(f"promises {_cut(', '.join(map(str, summary.promises)), 150)}")
    if summary.flags_everything:
        parts.append("EVERY ANSWER NEEDS REVIEW")
    elif summary.automated is not None:
        parts += [
            *([] if summary.promises else ["no promise"]),
            f"{summary.automated:.1%} automated",
        ]
    if summary.left_out:
        unless = ", without which the promise is only error_rate" if summary.is_weakened else ""
        parts.append(f"also trained on {_cut(', '.join(summary.left_out), 80)}{unless}")
    return " | ".join(parts)


def _cut(text: str, most_bytes: int) -> str:
    """Cuts within a word too, since many languages have no spaces."""
    data = plain_text(text, len(text) + 10).encode()
    return data[:most_bytes].decode(errors="ignore") + ("..." if len(data) > most_bytes else "")


def instance_facts(instance_types: Sequence[str], fewest: int, most: int) -> dict[str, str]:
    return {
        "Instances": f"{_span(fewest, most)} of {' or '.join(instance_types)}",
        "HourlyCost": hourly_cost([(instance_types, fewest, most)]),
    }


def serverless_facts(memory_mib: int, warm: int, most: int) -> dict[str, str]:
    idle, busy = serverless_usd(memory_mib, warm, most)
    return {
        "Instances": f"serverless, {_span(warm, most)} containers of {memory_mib} MiB, "
        "without network isolation",
        "HourlyCost": f"{idle:.2f} USD when idle, and up to {busy:.2f} when fully busy, "
        f"at estimated {serverless_price(memory_mib).region} prices",
    }


def serverless_usd(memory_mib: int, warm: int, most: int) -> list[float]:
    """From an idle endpoint to one whose containers are all busy all hour."""
    idle, busy = (serverless_price(memory_mib, idle=idle).usd for idle in (True, False))
    return [round(warm * idle, 6), round(most * busy, 6)]


def hourly_usd(fleets: Fleets) -> list[float] | None:
    """From each fleet's smallest size on its cheapest type, to its largest on its dearest."""
    names = {name for types, _, _ in fleets for name in types}
    usd = {name: price.usd for name in names if (price := hourly_price(name))}
    if len(usd) < len(names):
        return None
    low = sum(fewest * min(usd[name] for name in types) for types, fewest, _ in fleets)
    high = sum(most * max(usd[name] for name in types) for types, _, most in fleets)
    return [round(low, 6), round(high, 6)]


def hourly_cost(fleets: Fleets) -> str:
    found = {name: hourly_price(name) for types, _, _ in fleets for name in types}
    if (usd := hourly_usd(fleets)) is None:
        unpriced = [name for name, price in found.items() if price is None]
        return f"{_UNKNOWN}: no price is known for {', '.join(unpriced)}"
    prices, (low, high) = [price for price in found.values() if price], usd
    regions = " and ".join(sorted({price.region for price in prices}))
    dates = " and ".join(sorted({price.date for price in prices}))
    estimated = ", estimated from another size" if any(p.estimated for p in prices) else ""
    amount = _span(f"{low:.2f}", f"{high:.2f}")
    return f"{amount} USD for instances, at {regions} prices of {dates}{estimated}"


def _model_facts(model: Model) -> dict[str, str]:
    restriction = " (no commercial use)" if model.forbids_commercial_use else ""
    facts = {
        "Model": model.source,
        "Revision": model.revision or "none",
        **({"Sha256": model.sha256} if model.sha256 else {}),
        "Licence": plain_text(model.licence or _UNKNOWN) + restriction,
    }
    if model.original_sha256:
        facts["ConvertedFrom"] = f"{WEIGHTS}, SHA-256 {model.original_sha256}"
    if model.training:
        facts["Encoder"], facts["Questions"] = map(plain_text, model.training)
    return facts


def _span(low: object, high: object) -> str:
    return str(low) if low == high else f"{low} to {high}"


def fleet_version(scope: Construct, *resources: CfnResource | None, image: Construct) -> str:
    """A value that changes whenever a deploy replaces the instances, for `cdk diff` to show.

    Any change to `resources` does that, except to their tags. So does a rebuilt `image`, for which
    the diff lists no SageMaker resource, because only the deploy learns the new digest.
    """
    settings = [
        (resource.node.id, Stack.of(scope).resolve({**resource._cfn_properties, "tags": None}))
        for resource in resources
        if resource is not None
    ]
    version = fingerprint(scope, settings, list(_sources(image)))
    return f"{version}; a deploy that changes this starts a new fleet"


def _sources(image: Construct | None) -> Iterator[tuple[str, object]]:
    """A base image's inputs are in its id, and a built image's in its SourceHash."""
    while image is not None:
        for child in image.node.find_all():
            if isinstance(child, CfnResource) and child.cfn_resource_type.startswith("Custom::"):
                yield child.node.path, child._cfn_properties.get("SourceHash")
        image = getattr(image, "base", None)
