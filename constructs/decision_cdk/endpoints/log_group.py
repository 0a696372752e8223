"""A custom resource that sets the retention of an endpoint's logs and deletes them with the stack.

SageMaker chooses the group's name, and can create it again after the endpoint is gone, so an
AWS::Logs::LogGroup would collide on the next deploy. It would also delete the logs of a failed
deploy while rolling it back, as would the CDK's LogRetention.
"""

from aws_cdk import CustomResource, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._deploy.keys import log_key_statements
from decision_cdk._deploy.lazy import HandlerTags
from decision_cdk._deploy.providers import EndpointProvider
from decision_cdk._deploy.sharing import root_stack
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk.endpoints.props import Hosting


def add_managed_log_group(
    scope: Construct, name: str, group_arn: str, hosting: Hosting
) -> CustomResource:
    provider, stack, key = EndpointProvider.shared(scope), Stack.of(scope), hosting.encryption_key
    # A nested stack is deleted, not rolled back, when its parent rolls back.
    root_id = root_stack(scope).stack_id
    # Tagging needs a group's ARN without the `:*`. One pattern for all keeps the role small.
    groups = stack.format_arn(service="logs", resource="log-group:/aws/sagemaker/*")
    acknowledge_wildcards(provider.role, [groups], "It tags the log groups of all endpoints.")
    # These go in the role's default policy, where equal statements are merged.
    for statement in (
        iam.PolicyStatement(actions=["cloudformation:DescribeStacks"], resources=[root_id]),
        iam.PolicyStatement(
            actions=["cloudformation:ListStackResources"], resources=[stack.stack_id]
        ),
        iam.PolicyStatement(actions=["logs:TagResource", "logs:UntagResource"], resources=[groups]),
        *log_key_statements(scope, key),
    ):
        provider.role.add_to_policy(statement)
    on_the_group = iam.PolicyStatement(
        actions=[
            "logs:AssociateKmsKey",
            "logs:CreateLogGroup",
            "logs:DeleteLogGroup",
            "logs:DeleteRetentionPolicy",
            "logs:DisassociateKmsKey",
            "logs:PutRetentionPolicy",
        ],
        resources=[group_arn],
    )
    policy = provider.add_policy(scope, "Policy", [on_the_group])
    acknowledge_wildcards(policy, [group_arn], "The ARN of one log group ends in ':*'.")
    properties: dict[str, object] = {
        "LogGroupName": name,
        "RootStackId": root_id,
        "Tags": HandlerTags(scope, "Tags", resource_type="AWS::Logs::LogGroup").value,
    }
    if hosting.log_retention is not logs.RetentionDays.INFINITE:
        # jsii turns the member into its number of days.
        properties["RetentionInDays"] = hosting.log_retention or logs.RetentionDays.ONE_MONTH
    if key is not None:
        properties["KmsKeyId"] = key.key_arn
    return provider.add_resource(
        scope,
        "Default",
        resource_type="Custom::EndpointLogGroup",
        properties=properties,
        after=[policy],
        removal_policy=hosting.log_removal_policy or RemovalPolicy.DESTROY,
    )
