"""The app's stacks. Each holds one endpoint and all that it needs, or one build."""

from aws_cdk import Annotations, App

from decision_cdk import Accelerator, ChatEndpoint, DecisionEndpoint
from decision_cdk.artifacts.model import plain_name
from stacks.context import Context, chosen_stacks
from stacks.context_stack import ContextStack
from stacks.deployed import check_deployed
from stacks.endpoint_stack import EndpointKind, EndpointStack
from stacks.release_stack import ReleaseStack
from stacks.typos import ignored_keys, refuse_misspelt_keys

STACKS: dict[str, tuple[EndpointKind, Accelerator]] = {
    "DecisionCpu": (DecisionEndpoint, Accelerator.CPU),
    "DecisionGpu": (DecisionEndpoint, Accelerator.CUDA),
    "ChatCpu": (ChatEndpoint, Accelerator.CPU),
    "ChatGpu": (ChatEndpoint, Accelerator.CUDA),
}
BUILD_STACKS = {"ReleaseCpu": Accelerator.CPU, "ReleaseGpu": Accelerator.CUDA}


def add_stacks(app: App) -> list[ContextStack]:
    """Add the stacks that the app's context names."""
    values = dict(app.node.get_all_context())
    known = [*STACKS, *BUILD_STACKS]
    refuse_misspelt_keys(values, known)
    chosen = chosen_stacks(values, known, default="DecisionCpu")
    check_deployed(values, list(STACKS), chosen)
    stacks = [_stack(app, name, Context(values, name)) for name in chosen]
    # On each stack, as the command line shows only the warnings of those that it deploys.
    for key, fix in ignored_keys(values, known, chosen):
        for stack in stacks:
            Annotations.of(stack).add_warning_v2(
                f"decision-endpoints:ignored-{plain_name(key)}",
                f"Context: {key} has no effect here; {fix}.",
            )
    return stacks


def _stack(app: App, name: str, context: Context) -> ContextStack:
    if name in BUILD_STACKS:
        return ReleaseStack(app, name, accelerator=BUILD_STACKS[name], context=context)
    kind, accelerator = STACKS[name]
    return EndpointStack(app, name, kind=kind, accelerator=accelerator, context=context)
