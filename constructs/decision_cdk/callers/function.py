"""The Lambda functions of the API and the task, whose code is in `_functions`."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.keys import log_key_statements, share_key_with_logs
from decision_cdk._deploy.packaging import gather
from decision_cdk._nag import acknowledge
from decision_cdk._validation import Problems
from decision_cdk.callers._functions.shared import Variable
from decision_cdk.interface.endpoint import Endpoint, check_same_account
from decision_cdk.interface.metrics import EndpointMode


def check_endpoint(problems: Problems, endpoint: Endpoint, caller: Construct) -> None:
    if not isinstance(endpoint, Endpoint):
        problems.add(
            f"endpoint ({endpoint!r}) is not valid; pass a DecisionEndpoint, or import one with "
            "DecisionEndpoint.from_endpoint_name"
        )
        return
    check_same_account(problems, endpoint, caller)
    if endpoint.mode is EndpointMode.ASYNCHRONOUS and endpoint.async_storage is None:
        problems.add(
            "endpoint is asynchronous and imported, so the bucket with its answers is not known; "
            "pass the construct that deploys it, which may be in another stack"
        )


def new_log_group(
    scope: Construct,
    retention: logs.RetentionDays = logs.RetentionDays.ONE_MONTH,
    key: kms.IKey | None = None,
) -> logs.LogGroup:
    share_key_with_logs(scope, key)
    return logs.LogGroup(
        scope, "Logs", retention=retention, encryption_key=key, removal_policy=RemovalPolicy.DESTROY
    )


def new_function(
    scope: Construct,
    construct_id: str,
    *,
    module: str,
    description: str,
    seconds: int,
    log_group: logs.ILogGroup,
    log_key: kms.IKey | None = None,
) -> lambda_.Function:
    # Not Lambda's managed policy, with which a late log line would bring back a deleted group.
    role = iam.Role(
        scope, f"{construct_id}Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com")
    )
    BuildManager.of(scope).add_boundary(role)
    log_group.grant_write(role)
    for statement in log_key_statements(scope, log_key):
        role.add_to_policy(statement)
    function = lambda_.Function(
        scope,
        construct_id,
        description=description,
        runtime=lambda_.Runtime.PYTHON_3_14,
        code=lambda_.Code.from_asset(gather(scope, "decision_cdk.callers._functions")),
        handler=f"_functions.{module}.handle",
        timeout=Duration.seconds(seconds),
        # For the processor time that comes with it, which a cold start spends on importing boto3.
        memory_size=512,
        role=role,
        log_group=log_group,
    )
    acknowledge(function, "AwsSolutions-L1", "The runtime is pinned by this library.")
    return function


def connect(function: lambda_.Function, endpoint: Endpoint, answer_seconds: int) -> None:
    """Sets the variables that `_functions.shared` reads."""
    endpoint._add_client_to(function, Variable.ENDPOINT.value)
    function.add_environment(Variable.ANSWER_SECONDS.value, str(answer_seconds))
    if endpoint.mode is EndpointMode.COMPONENT:
        function.add_environment(Variable.COMPONENT.value, endpoint.physical_name)
