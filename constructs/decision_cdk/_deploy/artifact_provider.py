"""The function that waits for the stack's builds, and the log group that it shares with them."""

from typing import Self

from aws_cdk import Duration, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import custom_resources as cr
from constructs import Construct

from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.provider import Provider
from decision_cdk._deploy.sharing import once_per_stack
from decision_cdk._deploy.site import BuildSite
from decision_cdk._nag import acknowledge, acknowledge_wildcards

_FAILED_BUILDS = "/decision-endpoints/failed-builds"

# In Python the members of RetentionDays do not carry their numbers.
_DAYS = {
    "ONE_DAY": 1, "THREE_DAYS": 3, "FIVE_DAYS": 5, "ONE_WEEK": 7, "TWO_WEEKS": 14,
    "ONE_MONTH": 30, "TWO_MONTHS": 60, "THREE_MONTHS": 90, "FOUR_MONTHS": 120, "FIVE_MONTHS": 150,
    "SIX_MONTHS": 180, "ONE_YEAR": 365, "THIRTEEN_MONTHS": 400, "EIGHTEEN_MONTHS": 545,
    "TWO_YEARS": 731, "THREE_YEARS": 1096, "FIVE_YEARS": 1827, "SIX_YEARS": 2192,
    "SEVEN_YEARS": 2557, "EIGHT_YEARS": 2922, "NINE_YEARS": 3288, "TEN_YEARS": 3653,
    "INFINITE": float("inf"),
}  # fmt: skip


class ArtifactProvider(Provider):
    @classmethod
    def shared(
        cls,
        scope: Construct,
        log_retention: logs.RetentionDays | None = None,
        builds: BuildSettings | None = None,
    ) -> Self:
        BuildSite.of(scope, builds)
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

    def _expose(self) -> str:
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

    def _follow(self, settings: BuildSettings) -> None:
        super()._follow(settings)
        if settings.encryption_key is not None:
            self.function.add_environment("FAILED_BUILDS_KEY", settings.encryption_key.key_arn)

    def _keep_logs_for_at_least(self, retention: logs.RetentionDays) -> None:
        days = self._retention_days = max(self._retention_days, _DAYS[retention.name])
        self._cfn_log_group.retention_in_days = None if days == _DAYS["INFINITE"] else days

    def _keep_failed_logs(self) -> None:
        """Let the handler make a copy that outlives the stack."""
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
        # Tagging knows a group by its ARN without the `:*`.
        self.role.add_to_policy(iam.PolicyStatement(actions=writing, resources=[kept, f"{kept}:*"]))
        acknowledge_wildcards(
            self.role, [f"{kept}:*"], "Each failed build gets a stream in this group."
        )
        self.function.add_environment("FAILED_BUILDS_LOG_GROUP", name)
        self.function.add_environment("FAILED_BUILDS_TAGS_FROM", own)
