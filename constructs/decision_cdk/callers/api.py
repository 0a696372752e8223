"""An HTTPS API in front of an endpoint, for callers without AWS credentials."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from aws_cdk import CfnOutput, Duration, Names, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from decision_cdk._deploy.keys import require_usable_key
from decision_cdk._nag import acknowledge, acknowledge_wildcards
from decision_cdk._props import takes_props
from decision_cdk._validation import InvalidProps, Problems
from decision_cdk.callers._functions.shared import secret_name
from decision_cdk.callers.frontend import STAGE, Frontend
from decision_cdk.callers.function import check_endpoint, connect, new_function, new_log_group
from decision_cdk.callers.gateway_errors import add_gateway_errors
from decision_cdk.callers.keys import CHECK_SECONDS, ApiKey, BearerKeys, check_keys
from decision_cdk.interface.endpoint import Endpoint, differ, refuse_other_account
from decision_cdk.monitoring.alarms import Alarms, ApiAlarms

_GATEWAY_SECONDS = 29
# For a cold start and the reply, so that a timeout is reported by the function.
_MARGIN_SECONDS = 3
# The route's pattern and not its path, which is the caller's text.
_GATEWAY_LOG = {
    "gateway_request_id": "$context.requestId",
    "ip": "$context.identity.sourceIp",
    "key": "$context.authorizer.principalId",
    "user": "$context.identity.userArn",
    "status": "$context.status",
    "refusal": "$context.error.responseType",
    "milliseconds": "$context.responseLatency",
}
_EXPLAINED = {
    "AwsSolutions-APIG2": "The endpoint validates each request, and its errors name the field.",
    "AwsSolutions-APIG3": "A web ACL is billed monthly. Associate one with the stage if needed.",
    "AwsSolutions-APIG6": "Execution logs need a role that the whole account shares.",
    "AwsSolutions-COG4": "Callers are programs, with a bearer key or an IAM role.",
}


@dataclass(frozen=True, kw_only=True)
class DecisionApiProps(Frontend):
    endpoint: Endpoint
    """The endpoint that answers, in this account."""
    keys: Sequence[ApiKey] | None = None
    """One key for each caller. Default: one, named "default"."""
    key_overlap: Duration | None = None
    """How long a key works after its secret gets a new value. Default: a day."""
    iam_authorization: bool = False
    """Callers sign their requests, and need `grant_invoke`. Default: they send a bearer key."""
    timeout: Duration | None = None
    """For one request. More than the default needs a higher quota first. Default: 29 seconds."""
    gateway_access_logs: bool = False
    """Also logs what API Gateway refuses, if the account has a role for that. Default: off."""
    log_retention: logs.RetentionDays = logs.RetentionDays.ONE_MONTH
    """How long the access log is kept. Default: one month."""
    encryption_key: kms.IKey | None = None
    """For the keys' secrets and the log. Default: AWS's keys."""
    alarms: Alarms | bool | None = None
    """The `error_percent` and `topic` of the alarm on 5xx, or False. Default: the endpoint's."""


class DecisionApi(Construct):
    """An HTTPS API in front of an endpoint. `DecisionApiProps` describes its keywords."""

    @takes_props(DecisionApiProps)
    def __init__(self, scope: Construct, construct_id: str, props: DecisionApiProps) -> None:
        super().__init__(scope, construct_id)
        problems = Problems()
        check_endpoint(problems, props.endpoint, self)
        _check_authorization(problems, props)
        props.check(problems, self, with_iam=props.iam_authorization is True)
        if props.timeout is not None:
            problems.check_fixed_seconds("timeout", props.timeout, 5, 70)
        example = "Alarms(topic=topic) or False"
        problems.check_type("alarms", props.alarms, Alarms | bool | None, example)
        if isinstance(props.alarms, Alarms):
            problems.check_region(self, "alarms.topic", props.alarms.topic)
        problems.check_flag("gateway_access_logs", props.gateway_access_logs)
        problems.check_type(
            "log_retention", props.log_retention, logs.RetentionDays, "logs.RetentionDays.ONE_YEAR"
        )
        problems.raise_if_any(self.node.path)
        require_usable_key(self, self.node.path, props.encryption_key)

        seconds = _GATEWAY_SECONDS if props.timeout is None else int(props.timeout.to_seconds())
        self.log_group = new_log_group(self, props.log_retention, props.encryption_key)
        """The access log. It holds no key and no request text."""
        self.function = new_function(
            self,
            "Relay",
            module="api",
            description="Passes the requests of a DecisionApi to its endpoint",
            seconds=seconds + 1,
            log_group=self.log_group,
            log_key=props.encryption_key,
        )
        connect(self.function, props.endpoint, seconds - _MARGIN_SECONDS)
        self.rest_api = self._new_api(props)
        self.secrets: Mapping[str, secretsmanager.ISecret] = {}
        """Each key's secret, by the key's name."""
        authorizer = None
        if not props.iam_authorization:
            bearer = BearerKeys(
                self,
                "Keys",
                api=self.rest_api,
                keys=props.keys or [ApiKey()],
                overlap=props.key_overlap or Duration.days(1),
                log_group=self.log_group,
                encryption_key=props.encryption_key,
            )
            self.secrets, authorizer = bearer.secrets, bearer.authorizer
        self._add_routes(authorizer, seconds)
        self.alarms: ApiAlarms | None = None
        """Its `errors` is the alarm on 5xx."""
        if settings := self._alarm_settings(props):
            self.alarms = ApiAlarms(
                self,
                api=self.rest_api,
                endpoint=props.endpoint,
                settings=settings,
                log_group_name=self.log_group.log_group_name,
            )
        self.url = props.publish(self, self.rest_api, CHECK_SECONDS + seconds + _MARGIN_SECONDS)
        """The base URL for TypeSafe's SDKs. OpenAI's take it with `/v1` at the end."""
        values = {"ApiUrl": self.url}
        if self.secrets:
            values["ApiKeySecrets"] = secret_name(self.rest_api.rest_api_id, "")
        self.outputs = {key: CfnOutput(self, key, value=value) for key, value in values.items()}

    def grant_invoke(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow signed calls, if the API has `iam_authorization`."""
        if self.secrets:
            raise InvalidProps(
                f"{self.node.path} takes keys, so a grant would let nobody in; use "
                "api.secrets[name].grant_read(grantee), or set iam_authorization=True"
            )
        if refused := refuse_other_account(self, Stack.of(self).account, grantee):
            return refused
        routes = self.rest_api.arn_for_execute_api(stage=STAGE)
        acknowledge_wildcards(grantee.grant_principal, [routes], "These are one API's routes.")
        return iam.Grant.add_to_principal(
            grantee=grantee, actions=["execute-api:Invoke"], resource_arns=[routes]
        )

    def _alarm_settings(self, props: DecisionApiProps) -> Alarms | None:
        if props.alarms is not None:
            return Alarms() if props.alarms is True else props.alarms or None
        if not hasattr(props.endpoint, "alarms"):  # it is imported
            return Alarms()
        if (theirs := props.endpoint.alarms) is None:
            return None
        settings: Alarms = theirs.settings
        # An alarm can notify only a topic of its own region.
        is_remote = differ(props.endpoint.env.region, Stack.of(self).region)
        return replace(settings, topic=None) if is_remote else settings

    def _new_api(self, props: DecisionApiProps) -> apigateway.RestApi:
        has_keys = not props.iam_authorization
        stage = apigateway.StageOptions(stage_name=STAGE)
        if props.gateway_access_logs:
            stage = apigateway.StageOptions(
                stage_name=STAGE,
                access_log_destination=apigateway.LogGroupLogDestination(self.log_group),
                access_log_format=apigateway.AccessLogFormat.custom(json.dumps(_GATEWAY_LOG)),
            )
        api = apigateway.RestApi(
            self,
            "Gateway",
            rest_api_name=Names.unique_resource_name(self, max_length=128, separator="-"),
            description="A decision endpoint over HTTPS",
            endpoint_configuration=props.configuration(),
            policy=props.policy(has_keys=has_keys),
            api_key_source_type=apigateway.ApiKeySourceType.AUTHORIZER if has_keys else None,
            # As text, images and anything but UTF-8 would arrive damaged.
            binary_media_types=["*/*"],
            # A region has one such role for all its APIs, and the last stack to set it wins.
            cloud_watch_role=False,
            deploy_options=stage,
        )
        api.node.try_remove_child("Endpoint")  # an output, wrong for a domain or a private API
        add_gateway_errors(api, has_keys=has_keys)
        for finding, reason in _EXPLAINED.items():
            acknowledge(api, finding, reason)
        if not props.gateway_access_logs:
            acknowledge(api, "AwsSolutions-APIG1", "The API's functions write the access log.")
        return api

    def _add_routes(self, authorizer: apigateway.IAuthorizer | None, seconds: int) -> None:
        """Every path and method has the same guard. The function knows which of them exist."""
        integration = apigateway.LambdaIntegration(
            self.function, timeout=Duration.seconds(seconds), allow_test_invoke=False
        )
        root = self.rest_api.root
        for resource in (root, root.add_resource("{proxy+}")):
            resource.add_method(
                "ANY",
                integration,
                authorization_type=None if authorizer else apigateway.AuthorizationType.IAM,
                authorizer=authorizer,
                api_key_required=authorizer is not None,
            )


def _check_authorization(problems: Problems, props: DecisionApiProps) -> None:
    with_iam, keys, overlap = props.iam_authorization, props.keys, props.key_overlap
    problems.check_flag("iam_authorization", with_iam)
    if keys is not None:
        check_keys(problems, keys)
    if overlap is not None:
        problems.check_fixed_seconds("key_overlap", overlap, 0)
    for prop, value in {"keys": keys, "key_overlap": overlap}.items():
        if with_iam is True and value is not None:
            problems.add(f"{prop} has no effect with iam_authorization; remove one of them")
