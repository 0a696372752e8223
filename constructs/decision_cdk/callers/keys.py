"""An API's bearer keys: a secret and a rate limit for each, and the authorizer that checks them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Duration, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from decision_cdk._deploy.keys import key_statements
from decision_cdk._deploy.sharing import once_per_stack
from decision_cdk._nag import acknowledge, acknowledge_wildcards
from decision_cdk._validation import Problems
from decision_cdk.callers._functions.shared import Variable, secret_name, usage_plan_key
from decision_cdk.callers.function import new_function

# Each takes four of a stack's 500 resources, and their names share a function's 4 KB of variables.
_MAX_KEYS = 50
CHECK_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class ApiKey:
    """One caller of a DecisionApi. Secrets Manager generates its key during the deploy."""

    name: str = "default"
    """Names the secret, and the caller in the log. A new name is a new key. Default: "default"."""
    requests_per_second: float = 10
    """The steady rate above which requests get a 429. Default: 10."""
    burst: int | None = None
    """Requests that may arrive at once. Default: twice `requests_per_second`."""

    def __post_init__(self) -> None:
        problems = Problems()
        if problems.check_known("name", self.name, "plain text"):
            fix = "use 1 to 32 letters, digits, hyphens and underscores"
            problems.check_pattern("name", self.name or "", r"[A-Za-z0-9_-]{1,32}", fix)
        problems.check_positive("requests_per_second", self.requests_per_second or 0)
        problems.check_count("burst", self.burst)
        problems.raise_if_any("ApiKey")


def check_keys(problems: Problems, keys: Sequence[ApiKey]) -> None:
    names = Counter(key.name for key in problems.check_items("keys", keys, ApiKey))
    for name in (name for name, count in names.items() if count > 1):
        problems.add(f"keys holds {name!r} more than once; give each ApiKey its own name")
    if isinstance(keys, list | tuple) and not 1 <= len(keys) <= _MAX_KEYS:
        problems.add(f"keys holds {len(keys)}; give 1 to {_MAX_KEYS}")


class BearerKeys(Construct):
    """Usage plans never see a key, so rotating one changes nothing in API Gateway."""

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        api: apigateway.RestApi,
        keys: Sequence[ApiKey],
        overlap: Duration,
        log_group: logs.ILogGroup,
        encryption_key: kms.IKey | None,
    ) -> None:
        super().__init__(scope, construct_id)
        self._api, self._encryption_key = api, encryption_key
        self._sequence = once_per_stack(self, "DecisionUsagePlans", _PlanSequence)
        self.secrets = {key.name: self._add(key) for key in keys}
        function = new_function(
            self,
            "Check",
            module="authorizer",
            description="Checks the bearer keys of a DecisionApi",
            seconds=CHECK_SECONDS,
            log_group=log_group,
            log_key=encryption_key,
        )
        function.add_environment(Variable.API_ID.value, api.rest_api_id)
        function.add_environment(Variable.KEY_NAMES.value, ",".join(self.secrets))
        function.add_environment(Variable.OVERLAP_SECONDS.value, str(overlap.to_seconds()))
        ours = Stack.of(self).format_arn(
            service="secretsmanager", resource=f"secret:{secret_name(api.rest_api_id, '*')}"
        )
        for statement in (
            iam.PolicyStatement(actions=["secretsmanager:GetSecretValue"], resources=[ours]),
            *key_statements(encryption_key, "kms:Decrypt"),
        ):
            function.add_to_role_policy(statement)
        acknowledge_wildcards(function.role, [ours], "These are the keys of this API alone.")
        self.authorizer = apigateway.RequestAuthorizer(
            self,
            "Authorizer",
            handler=function,
            identity_sources=[apigateway.IdentitySource.header("Authorization")],
            # A cached verdict would outlive its key. The function keeps the secrets instead.
            results_cache_ttl=Duration.seconds(0),
        )

    def _add(self, key: ApiKey) -> secretsmanager.ISecret:
        scope, api_id = Construct(self, f"Key-{key.name}"), self._api.rest_api_id
        secret = secretsmanager.Secret(
            scope,
            "Secret",
            secret_name=secret_name(api_id, key.name),
            description=f"The bearer key {key.name} of a DecisionApi",
            # Never change this: CloudFormation would give every caller a new key.
            generate_secret_string=secretsmanager.SecretStringGenerator(
                password_length=40, exclude_punctuation=True
            ),
            encryption_key=self._encryption_key,
        )
        acknowledge(secret, "AwsSolutions-SMG4", "Its holder must be given a new key by hand.")
        # A plan for each, since a key that moved between plans would be in both for a moment.
        plan = apigateway.UsagePlan(
            scope,
            "Plan",
            name=secret_name(api_id, key.name),
            api_stages=[
                apigateway.UsagePlanPerApiStage(api=self._api, stage=self._api.deployment_stage)
            ],
            throttle=apigateway.ThrottleSettings(
                rate_limit=key.requests_per_second,
                burst_limit=key.burst or math.ceil(2 * key.requests_per_second),
            ),
        )
        counted = apigateway.ApiKey(
            scope,
            "Meter",
            value=usage_plan_key(api_id, key.name),
            description=f"Counts the requests of {key.name}. It is not the key, and opens nothing.",
        )
        plan.add_api_key(counted)
        self._sequence.add(plan, counted)
        return secret


class _PlanSequence(Construct):
    """Makes a stack's plans one after another.

    API Gateway adds one key to a plan at a time, in the whole region, and refuses a second call.
    Many plans and keys at once would also exceed its limit on calls a second.
    """

    _last: Construct | None = None

    def add(self, plan: apigateway.UsagePlan, key: apigateway.ApiKey) -> None:
        if self._last is not None:
            plan.node.add_dependency(self._last)
            key.node.add_dependency(self._last)
        self._last = plan
