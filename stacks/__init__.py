"""The app's stacks. Each holds one endpoint and all that it needs."""

from aws_cdk import Annotations, App

from decision_cdk import Accelerator, ChatEndpoint, DecisionEndpoint
from decision_cdk.artifacts.model import plain_name
from stacks.context import Context, chosen_stacks
from stacks.endpoint_stack import EndpointKind, EndpointStack
from stacks.slips import ignored_keys, refuse_misspelt_keys

STACKS: dict[str, tuple[EndpointKind, Accelerator]] = {
    "DecisionCpu": (DecisionEndpoint, Accelerator.CPU),
    "DecisionGpu": (DecisionEndpoint, Accelerator.CUDA),
    "ChatCpu": (ChatEndpoint, Accelerator.CPU),
    "ChatGpu": (ChatEndpoint, Accelerator.CUDA),
}


def add_stacks(app: App) -> list[EndpointStack]:
    """Add the stacks that the app's context names."""
    values = dict(app.node.get_all_context())
    refuse_misspelt_keys(values, list(STACKS))
    chosen = chosen_stacks(values, list(STACKS), default="DecisionCpu")
    stacks = []
    for name in chosen:
        kind, accelerator = STACKS[name]
        stacks.append(
            EndpointStack(
                app, name, kind=kind, accelerator=accelerator, context=Context(values, name)
            )
        )
    # On each stack, as the command line shows only the warnings of those that it deploys.
    for key, fix in ignored_keys(values, list(STACKS), chosen):
        for stack in stacks:
            Annotations.of(stack).add_warning_v2(
                f"decision-endpoints:ignored-{plain_name(key)}",
                f"Context: {key} has no effect here; {fix}.",
            )
    return stacks
