"""An endpoint's default name, and the conflicts that a name can have with the rest of the app."""

import json
from typing import cast

from aws_cdk import Annotations, Names, Stack, Stage
from constructs import Construct

from decision_cdk._deploy.sharing import fingerprint, root_stack
from decision_cdk._validation import Problems, is_known
from decision_cdk.interface.metrics import EndpointMode

_MAX_LENGTH = 63


def default_name(endpoint: Construct, mode: EndpointMode, instance_types: list[str]) -> str:
    # An update can change neither the mode nor the type under a component. A new name makes
    # CloudFormation replace the endpoint instead.
    suffix = {
        EndpointMode.REAL_TIME: "",
        EndpointMode.ASYNCHRONOUS: "-async",
        EndpointMode.SERVERLESS: "-serverless",
        EndpointMode.COMPONENT: f"-{fingerprint(endpoint, instance_types, length=4)}",
    }[mode]
    name = Names.unique_resource_name(
        endpoint,
        max_length=_MAX_LENGTH - len(suffix),
        separator="-",
        allowed_special_characters="-",
    )
    # Lower case, so that the name reads the same in its ARN.
    return name.lower() + suffix


class _Claims(Construct):
    """The app's endpoints, by environment and name."""

    def __init__(self, scope: Construct, construct_id: str) -> None:
        super().__init__(scope, construct_id)
        self.endpoints: dict[tuple[str, str], list[Construct]] = {}


def claim_name(endpoint: Construct, name: str, problems: Problems) -> None:
    """Refuse a duplicate now, because SageMaker would only after the builds. It ignores case."""
    app, stack = endpoint.node.root, root_stack(endpoint)
    claims = cast(_Claims | None, app.node.try_find_child("DecisionEndpointNames"))
    claims = claims or _Claims(cast(Construct, app), "DecisionEndpointNames")
    others = claims.endpoints.setdefault((stack.environment, name.lower()), [])
    for other in others:
        fault = f"endpoint_name ({name!r}) is also that of {other.node.path}"
        if root_stack(other) is stack:
            problems.add(f"{fault}; give each endpoint its own")
        else:
            # They may be meant for different accounts, or as alternatives.
            Annotations.of(endpoint).add_warning_v2(
                "decision-endpoints:shared-name",
                f"{fault}, so only one of them can be deployed in an account and region.",
            )
    others.append(endpoint)


def warn_if_name_may_change(endpoint: Construct, name: str | None) -> None:
    """A component is replaced through its logical id, which cannot follow a parameter's value."""
    if not is_known(name):
        Annotations.of(endpoint).add_warning_v2(
            "decision-endpoints:deploy-time-name",
            "endpoint_name is a deploy-time value. With min_instances=0, a deploy that gives it "
            "another value fails, as an inference component cannot move to a new endpoint. Keep "
            "its first value, or pass the name as plain text.",
        )


def warn_if_imported(endpoint: Construct, name: str) -> None:
    """For a name that an ordinary update may change. Call it when the app is complete."""
    ours, stage = root_stack(endpoint), Stage.of(endpoint)
    if stage is None or not any(
        child.node.id.startswith("Exports") for child in ours.node.children
    ):
        return
    stacks = [each for each in stage.node.find_all() if isinstance(each, Stack)]
    if importers := {root_stack(stack).node.path for stack in stacks if _imports(stack, name)}:
        Annotations.of(endpoint).add_warning_v2(
            "decision-endpoints:imported-name",
            f"{', '.join(sorted(importers))} imports this endpoint's name. With min_instances=0, "
            "a new instance type needs a new name, a new model may bring a new type, and "
            "CloudFormation refuses to change a value that is imported. Call "
            "CrossStackReferences.of(stack).consume(ReferenceStrength.BOTH) on each importing "
            "stack, before you add to it, and deploy that first.",
        )


def _imports(stack: Stack, value: str) -> bool:
    resolved = json.dumps(stack.resolve(value))
    # The second is how the CDK imports from another region, and it refuses a change likewise.
    return "Fn::ImportValue" in resolved or "ExportsReader" in resolved
