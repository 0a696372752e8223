"""One endpoint, set up from context."""

import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial

from aws_cdk import Duration, Environment, Stack, Tags
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from constructs import Construct

from decision_cdk import (
    Accelerator,
    Alarms,
    Asynchronous,
    ChatEndpoint,
    Check,
    DataCapture,
    DecisionEndpoint,
    Deployment,
    InvalidProps,
    Scaling,
    Serverless,
)
from decision_cdk.workloads.checks_file import read_checks
from stacks.context import KEYS, Context
from stacks.instance_types import instance_types
from stacks.model_from_context import fallback_from_context, model_from_context

EndpointKind = type[DecisionEndpoint] | type[ChatEndpoint]

_DEPLOYMENTS: dict[str, Callable[..., Deployment]] = {
    "blue_green": Deployment.blue_green,
    "canary": Deployment.canary,
    "linear": Deployment.linear,
    "rolling": Deployment.rolling,
}


class EndpointStack(Stack):
    """Without `env` it needs no credentials to synthesize, and deploys anywhere."""

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        kind: EndpointKind,
        accelerator: Accelerator,
        context: Context,
        env: Environment | None = None,
    ) -> None:
        description = f"A llama.cpp {kind.__name__} on Amazon SageMaker AI"
        super().__init__(scope, construct_id, description=description, env=env)
        model = model_from_context(self, context)
        asynchronous = context.flag("asynchronous")
        captures = self._bucket(context, "data_capture_bucket", "CaptureBucket")
        if kind is ChatEndpoint:
            _refuse_decision_settings(context, construct_id)
        fallback = fallback_from_context(self, context)
        models = [model, fallback] if fallback else [model]
        serverless = _serverless(context, construct_id, accelerator)
        create = (
            partial(
                DecisionEndpoint,
                repository=self._repository(context),
                accept_licence=context.text("accept_licence"),
                checks=checks_from_context(context),
                calibration=context.text("calibration"),
                fallback=fallback,
                fallback_when_unsure=context.flag("fallback_when_unsure"),
                fallback_calibration=context.text("fallback_calibration"),
                serverless=serverless,
            )
            if kind is DecisionEndpoint
            else partial(ChatEndpoint)
        )
        self.endpoint = create(
            self,
            "Endpoint",
            model=model,
            instance_type=None
            if serverless
            else instance_types(context, construct_id, accelerator, models),
            endpoint_name=context.text("endpoint_name"),
            scaling=None if serverless else _scaling(context, asynchronous),
            deployment=_deployment(context),
            asynchronous=Asynchronous() if asynchronous else None,
            alarms=Alarms(
                topic=self._topic(context), review_percent=context.number("review_percent")
            ),
            dashboard=context.flag("dashboard"),
            data_capture=DataCapture(bucket=captures) if captures else None,
            encryption_key=self._key(context),
            permissions_boundary=self._boundary(context),
            bucket=self._bucket(context, "bucket", "Bucket"),
            base_image_uri=context.text("base_image_uri"),
            base_image_refresh=context.text("base_image_refresh"),
        )
        for key, output in self.endpoint.outputs.items():
            output.override_logical_id(key)
        for tag in context.texts("tags") or []:
            name, equals, value = (part.strip() for part in tag.partition("="))
            if not (name and equals):
                raise context.error(
                    "tags", "is not valid; write it like -c tags=team=search,tier=1"
                )
            Tags.of(self).add(name, value)

    def _bucket(self, context: Context, key: str, construct_id: str) -> s3.IBucket | None:
        name = _matching(context, key, r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "a bucket's name")
        return s3.Bucket.from_bucket_name(self, construct_id, name) if name else None

    def _repository(self, context: Context) -> ecr.IRepository | None:
        name = _matching(context, "repository", r"[a-z0-9][a-z0-9._/-]+", "a repository's name")
        return ecr.Repository.from_repository_name(self, "Repository", name) if name else None

    def _topic(self, context: Context) -> sns.ITopic | None:
        arn = _matching(
            context,
            "alarm_topic_arn",
            r"arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]+",
            "an ARN like arn:aws:sns:REGION:ACCOUNT:NAME",
        )
        return sns.Topic.from_topic_arn(self, "AlarmTopic", arn) if arn else None

    def _key(self, context: Context) -> kms.IKey | None:
        arn = _matching(
            context,
            "encryption_key_arn",
            r"arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/(mrk-[0-9a-f]{32}|[0-9a-f-]{36})",
            "an ARN like arn:aws:kms:REGION:ACCOUNT:key/ID, not an alias",
        )
        return kms.Key.from_key_arn(self, "Key", arn) if arn else None

    def _boundary(self, context: Context) -> iam.IManagedPolicy | None:
        policy = context.text("permissions_boundary")
        if policy is None:
            return None
        if policy.startswith("arn:"):
            return iam.ManagedPolicy.from_managed_policy_arn(self, "Boundary", policy)
        return iam.ManagedPolicy.from_managed_policy_name(self, "Boundary", policy)


def checks_from_context(context: Context) -> list[Check]:
    path = context.text("checks")
    try:
        return read_checks(path) if path else []
    except InvalidProps as error:
        raise context.error("checks", str(error)) from error


def _refuse_decision_settings(context: Context, stack: str) -> None:
    """Someone who gives checks relies on their being run."""
    of_decisions = ("checks", "calibration", "review_percent", "fallback", "serverless")
    for key in KEYS:
        if key.startswith(of_decisions) and context.is_set(key):
            raise context.error(
                key, f"has no effect on {stack}; set it for one stack, like DecisionCpu:{key}"
            )


def _matching(context: Context, key: str, pattern: str, expected: str) -> str | None:
    value = context.text(key)
    if value is not None and not re.fullmatch(pattern, value):
        raise context.error(key, f"is not valid; give {expected}")
    return value


def _serverless(context: Context, stack: str, accelerator: Accelerator) -> Serverless | None:
    keys = {prop.name: f"serverless_{prop.name}" for prop in fields(Serverless)}
    if not context.flag("serverless"):
        _refuse(context, keys.values(), "has no effect without -c serverless=true")
        return None
    if accelerator is Accelerator.CUDA:
        raise context.error("serverless", f"has no GPU, which {stack} is for; use DecisionCpu")
    of_instances = ("instance_type", "min_instances", "max_instances", "target_concurrency")
    _refuse(context, of_instances, "has no effect beside serverless, which has no instances")
    given = {prop: context.whole_number(key) for prop, key in keys.items()}
    return Serverless(**{prop: value for prop, value in given.items() if value is not None})


def _refuse(context: Context, keys: Iterable[str], complaint: str) -> None:
    for key in filter(context.is_set, keys):
        raise context.error(key, f"{complaint}; remove it")


def _scaling(context: Context, asynchronous: bool) -> Scaling:
    low, high = context.whole_number("min_instances"), context.whole_number("max_instances")
    if low is None:
        low = 0 if asynchronous else Scaling.min_instances
    return Scaling(
        min_instances=low,
        max_instances=Scaling.max_instances if high is None else high,
        target_concurrency=context.number("target_concurrency"),
    )


def _deployment(context: Context) -> Deployment | None:
    name, minutes = context.text("deployment"), context.whole_number("bake_minutes")
    if name is None and minutes is None:
        return None
    policy = _DEPLOYMENTS.get(re.sub("[-/]", "_", (name or "blue_green").lower()))
    if policy is None:
        raise context.error("deployment", f"is not a policy; use {', '.join(_DEPLOYMENTS)}")
    if minutes is None:
        return policy()
    if minutes < 0:
        raise context.error("bake_minutes", "is negative; use 0 or more")
    return policy(bake_time=Duration.minutes(minutes))
