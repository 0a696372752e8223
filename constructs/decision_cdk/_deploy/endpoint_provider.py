"""The one Lambda function that serves the custom resources of all endpoints in a stack."""

from typing import Self

from aws_cdk import Duration
from constructs import Construct

from decision_cdk._deploy.provider import Provider
from decision_cdk._deploy.sharing import once_per_stack
from decision_cdk._validation import InvalidProps

# IAM allows a role 10,240 characters of inline policy. This is what the shared policies leave.
_POLICY_ROOM = 7400
# An upper bound for the policy of an endpoint's log group, apart from the name.
_POLICY_CHARACTERS_PER_ENDPOINT = 480


class EndpointProvider(Provider):
    _service_timeout = Duration.hours(1)

    @classmethod
    def shared(cls, scope: Construct) -> Self:
        return once_per_stack(scope, "DecisionEndpointHandler", cls)

    def __init__(self, scope: Construct, construct_id: str) -> None:
        super().__init__(
            scope,
            construct_id,
            function_id="Function",
            role_id="Role",
            description="Sets up the logs and the autoscaling of SageMaker endpoints.",
            timeout=Duration.minutes(15),
        )
        self._room = _POLICY_ROOM

    def check_policy_size(self, endpoint: Construct, endpoint_name: str) -> None:
        """Refuse at synth the endpoint whose policies IAM would refuse during the deploy."""
        self._room -= _POLICY_CHARACTERS_PER_ENDPOINT + 2 * len(endpoint_name)
        if self._room < 0:
            raise InvalidProps(
                f"{endpoint.node.path}: the stack has too many endpoints for IAM's limit on the "
                "policies of one role; move this one to another stack or a nested stack"
            )
