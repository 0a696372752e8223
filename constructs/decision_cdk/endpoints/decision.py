"""An endpoint that answers "which of these options?" with probabilities."""

from dataclasses import dataclass

from constructs import Construct

from decision_cdk._props import takes_props
from decision_cdk._validation import Problems
from decision_cdk.endpoints.candidate import Candidate
from decision_cdk.endpoints.hosted import HostedEndpoint
from decision_cdk.endpoints.props import Hosting
from decision_cdk.endpoints.trial import Trial
from decision_cdk.interface.decision_base import DecisionEndpointBase
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.runtime_workload import decision_workload


@dataclass(frozen=True, kw_only=True)
class DecisionEndpointProps(RuntimeSettings, Hosting):
    candidate: Candidate | None = None
    """A second model to try on live traffic, on instances of its own. Default: none."""


class DecisionEndpoint(HostedEndpoint, DecisionEndpointBase):
    """Serves decisions, and chat, from an image that CodeBuild makes during the deploy.

    `DecisionEndpointProps` describes its keywords. A Strands Decider model runs on AWS's own
    container, which takes none of those in `RuntimeSettings`.
    """

    @takes_props(DecisionEndpointProps)
    def __init__(self, scope: Construct, construct_id: str, props: DecisionEndpointProps) -> None:
        problems, example = Problems(), "Candidate.shadow(Model.KEV_4B)"
        problems.check_type("candidate", props.candidate, Candidate | None, example)
        problems.raise_if_any(f"{scope.node.path}/{construct_id}")
        archive_for = None if props.serverless is None else "a serverless endpoint"
        workload = decision_workload(props, props, archive_for)
        if workload.models:  # or else `model` is wrong, which the base class reports
            self.runtime_metrics = workload.models[0].kind.metrics
        trial = Trial(props.candidate, props, props) if props.candidate else None
        super().__init__(scope, construct_id, workload, props, trial)
