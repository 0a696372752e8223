"""The Lambda functions behind a stack's custom resources."""

from collections.abc import Mapping, Sequence
from typing import Self, cast

from aws_cdk import CustomResource, Duration, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import custom_resources as cr
from constructs import Construct, IDependable

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.packaging import gather
from decision_cdk._deploy.sharing import once_per_stack
from decision_cdk._nag import acknowledge, acknowledge_wildcards
from decision_cdk._validation import InvalidProps

_FAILED_BUILDS = "/decision-endpoints/failed-builds"
# IAM allows a role 10,240 characters of inline policy. This is what the shared policies leave.
_POLICY_ROOM = 7400
# An upper bound for the policy of an endpoint's log group, apart from the name.
_POLICY_CHARACTERS_PER_ENDPOINT = 480


class Provider(Construct):
    """A function that runs `handlers`. Subclasses pass their own ids, which must never change."""

    _service_timeout: Duration | None = None

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        function_id: str,
        role_id: str,
        description: str,
        timeout: Duration,
    ) -> None:
        super().__init__(scope, construct_id)
        self.log_group = logs.LogGroup(
            self,
            "Logs",
            retention=logs.RetentionDays.ONE_MONTH,
            removal_policy=RemovalPolicy.DESTROY,
        )
        self._cfn_log_group = cast(logs.CfnLogGroup, self.log_group.node.default_child)
        self.role = self._new_role(role_id)
        self.function = lambda_.Function(
            self,
            function_id,
            description=description,
            runtime=lambda_.Runtime.PYTHON_3_14,
            code=lambda_.Code.from_asset(gather(self, "decision_cdk._deploy.handlers")),
            handler="handlers.main.handle",
            timeout=timeout,
            memory_size=256,
            role=self.role,
            log_group=self.log_group,
        )
        self._service_token = self._new_service_token()
        acknowledge(self, "AwsSolutions-L1", "The runtimes are pinned by CDK and by this library.")
        manager = BuildManager.of(self)
        manager.apply_tags_and_boundary(self)
        manager.when_set(self._apply_settings)

    def add_policy(
        self, scope: Construct, construct_id: str, statements: Sequence[iam.PolicyStatement]
    ) -> iam.Policy:
        """A separate policy, which is deleted only after the resources that depend on it.

        The role's default policy would lose its statements before a removed resource's Delete.
        """
        policy = iam.Policy(scope, construct_id, statements=list(statements))
        self.role.attach_inline_policy(policy)
        return policy

    def add_resource(
        self,
        scope: Construct,
        construct_id: str,
        *,
        resource_type: str,
        properties: Mapping[str, object],
        after: Sequence[IDependable],
        removal_policy: RemovalPolicy = RemovalPolicy.DESTROY,
    ) -> CustomResource:
        resource = CustomResource(
            scope,
            construct_id,
            resource_type=resource_type,
            service_token=self._service_token,
            service_timeout=self._service_timeout,
            properties=dict(properties),
            removal_policy=removal_policy,
        )
        resource.node.add_dependency(*after)
        return resource

    def _new_service_token(self) -> str:
        """Returns the ARN that CloudFormation calls."""
        return self.function.function_arn

    def _functions(self) -> list[lambda_.Function]:
        return [each for each in self.node.find_all() if isinstance(each, lambda_.Function)]

    def _new_role(self, construct_id: str) -> iam.Role:
        # Without logs:CreateLogGroup, a late log line cannot bring back the deleted group.
        role = iam.Role(self, construct_id, assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        self.log_group.grant_write(role)
        return role

    def _apply_settings(self, settings: BuildSettings) -> None:
        if settings.encryption_key is not None:
            self._cfn_log_group.kms_key_id = settings.encryption_key.key_arn
        for function in self._functions():
            BuildManager.of(self).configure_function(function)


class ArtifactProvider(Provider):
    """The function that waits for the stack's builds. They write to its log group too."""

    @classmethod
    def shared(
        cls,
        scope: Construct,
        log_retention: logs.RetentionDays | None = None,
        builds: BuildSettings | None = None,
    ) -> Self:
        BuildManager.of(scope, builds)
        provider = once_per_stack(scope, "DecisionProvider", cls)
        if log_retention is not None:
            provider._keep_logs_for_at_least(log_retention)
        return provider

    def __init__(self, scope: Construct, construct_id: str) -> None:
        super().__init__(
            scope,
            construct_id,
            function_id="Handler",
            role_id="HandlerRole",
            description="Waits for model and image builds, pins base images, empties the bucket",
            timeout=Duration.minutes(5),
        )
        self._retention_days: float = 0
        self._keep_failed_logs()

    def _new_service_token(self) -> str:
        framework = cr.Provider(
            self,
            "Framework",
            on_event_handler=self.function,
            is_complete_handler=self.function,
            query_interval=Duration.seconds(10),
            total_timeout=Duration.hours(1),
            # One role for both would form a cycle through the state machine.
            framework_on_event_role=self._new_role("StartRole"),
            framework_complete_and_timeout_role=self._new_role("PollRole"),
            log_group=self.log_group,
        )
        acknowledge_wildcards(
            self,
            [f"{function.function_arn}:*" for function in self._functions()],
            "CDK's provider framework may invoke any version of its own functions.",
        )
        for finding in ("AwsSolutions-SF1", "AwsSolutions-SF2"):
            acknowledge(
                framework,
                finding,
                "The state machine only repeats a poll, and its input holds CloudFormation's "
                "presigned response URL, which must stay out of logs and traces.",
            )
        return framework.service_token

    def _apply_settings(self, settings: BuildSettings) -> None:
        super()._apply_settings(settings)
        if settings.encryption_key is not None:
            self.function.add_environment("FAILED_BUILDS_KEY", settings.encryption_key.key_arn)

    def _keep_logs_for_at_least(self, retention: logs.RetentionDays) -> None:
        resolve = Stack.of(self).resolve  # turns a member into its number of days
        days = self._retention_days = max(self._retention_days, resolve(retention))
        is_infinite = days == resolve(logs.RetentionDays.INFINITE)
        self._cfn_log_group.retention_in_days = None if is_infinite else days

    def _keep_failed_logs(self) -> None:
        """Let the handler copy a failed build's log to a group that outlives the stack."""
        stack = Stack.of(self)
        name = f"{_FAILED_BUILDS}/{stack.stack_name}"
        kept, own = (
            stack.format_arn(service="logs", resource=f"log-group:{group}")
            for group in (name, self.log_group.log_group_name)
        )
        writing = [
            "logs:AssociateKmsKey",
            "logs:CreateLogGroup",
            "logs:CreateLogStream",
            "logs:PutLogEvents",
            "logs:PutRetentionPolicy",
            "logs:TagResource",
        ]
        self.log_group.grant(self.role, "logs:GetLogEvents")
        self.role.add_to_policy(
            iam.PolicyStatement(actions=["logs:ListTagsForResource"], resources=[own])
        )
        # Tagging needs a group's ARN without the `:*`.
        self.role.add_to_policy(iam.PolicyStatement(actions=writing, resources=[kept, f"{kept}:*"]))
        acknowledge_wildcards(
            self.role, [f"{kept}:*"], "Each failed build gets a stream in this group."
        )
        self.function.add_environment("FAILED_BUILDS_LOG_GROUP", name)
        self.function.add_environment("FAILED_BUILDS_TAGS_FROM", own)


class EndpointProvider(Provider):
    """The function behind the log groups and autoscaling of all of a stack's endpoints."""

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
