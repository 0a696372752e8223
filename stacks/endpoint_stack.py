"""One endpoint and its HTTPS API, set up from context."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from aws_cdk import Duration, Environment, LegacyStackSynthesizer, RemovalPolicy, Stack
from aws_cdk import aws_kms as kms
from constructs import Construct

from decision_cdk import (
    Accelerator,
    Alarms,
    ApiKey,
    Asynchronous,
    Builds,
    Candidate,
    ChatEndpoint,
    Check,
    DataCapture,
    DecisionApi,
    DecisionEndpoint,
    Deployment,
    Endpoint,
    InvalidProps,
    Model,
    Release,
    Scaling,
    Serverless,
)
from decision_cdk.workloads.checks import read_checks
from decision_cdk.workloads.workload import weights_of
from stacks.context import KEYS, Context
from stacks.context_stack import ContextStack
from stacks.guard import add_guard
from stacks.models import (
    candidate_from_context,
    fallback_from_context,
    instance_types,
    model_from_context,
    require_accelerator,
)

EndpointKind = type[DecisionEndpoint] | type[ChatEndpoint]

# Each also stands for the keys that start with it.
_DECISION_KEYS = (
    *("checks", "calibration", "review_percent", "fallback", "serverless", "candidate"),
    *("questions", "evaluation", "min_accuracy"),
)
_INSTANCE_KEYS = (
    "instance_type",
    "min_instances",
    "max_instances",
    "target_concurrency",
    "pause_scaling",
)
_DEPLOYMENTS: dict[str, Callable[..., Deployment]] = {
    "blue_green": Deployment.blue_green,
    "canary": Deployment.canary,
    "linear": Deployment.linear,
    "rolling": Deployment.rolling,
    "unguarded": Deployment.unguarded,
}


class EndpointStack(ContextStack):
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
        release = _release(context, construct_id, accelerator)
        is_plain = not _needs_bootstrap(context, release)
        super().__init__(
            scope,
            construct_id,
            description=description,
            env=env,
            # The only one that needs neither the bootstrap's bucket nor its roles.
            synthesizer=LegacyStackSynthesizer() if is_plain else None,
            # Without a bucket, CloudFormation takes a template of 51,200 bytes at most.
            suppress_template_indentation=is_plain or None,
            analytics_reporting=False if context.flag("export") else None,
        )
        self._warn_unused(context, ["readers"], "only on a Release stack")
        if context.is_stated("keep_artifacts"):
            Builds.of(self).keep_artifacts(context.flag("keep_artifacts"))
        model = model_from_context(self, context)
        asynchronous = context.flag("asynchronous")
        captures = self._bucket(context, "data_capture_bucket", "CaptureBucket")
        if kind is ChatEndpoint:
            _refuse_decision_settings(context, construct_id)
        fallback = fallback_from_context(self, context)
        models = [model, fallback] if fallback else [model]
        candidate = _candidate(self, context, construct_id, accelerator, fallback)
        serverless = _serverless(context, construct_id, accelerator)
        key = self._key(context)
        create = (
            partial(
                DecisionEndpoint,
                repository=self._repository(context),
                accept_licence=context.text("accept_licence"),
                questions=context.text("questions"),
                evaluation=context.text("evaluation"),
                min_accuracy=context.number("min_accuracy"),
                checks=checks_from_context(context),
                calibration=context.text("calibration"),
                candidate=candidate,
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
            model=None if release else model,
            release=release,
            instance_type=None
            if serverless or (release and not context.is_set("instance_type"))
            else instance_types(context, construct_id, accelerator, models),
            endpoint_name=context.text("endpoint_name"),
            scaling=None if serverless else _scaling(context, asynchronous),
            deployment=_deployment(context),
            asynchronous=Asynchronous() if asynchronous else None,
            alarms=Alarms(topic=self._topic(context), **_percents(context)),
            dashboard=context.flag("dashboard"),
            data_capture=DataCapture(bucket=captures) if captures else None,
            encryption_key=key,
            permissions_boundary=self._boundary(context),
            bucket=self._bucket(context, "bucket", "Bucket"),
            base_image_uri=context.text("base_image_uri"),
            base_image_refresh=context.text("base_image_refresh"),
            archive=context.flag("archive"),
            log_removal_policy=RemovalPolicy.RETAIN if context.flag("keep_logs") else None,
            template_parameters=context.flag("export"),
        )
        add_api(self, context, self.endpoint, key)
        self._name_outputs_and_tag(context, self.endpoint.outputs)
        if not context.flag("export"):  # which other tools deploy, with parameters for settings
            add_guard(self, context.without(["readers"]), self.endpoint)


def _percents(context: Context) -> dict[str, Any]:
    keys = ("client_error_percent", "fallback_percent", "review_percent")
    return {key: context.number(key) for key in keys if context.is_set(key)}


def _candidate(
    scope: Construct, context: Context, stack: str, accelerator: Accelerator, fallback: Model | None
) -> Candidate | None:
    """The candidate, on the instance type that the stack would use if it were the model."""
    candidate = candidate_from_context(scope, context)
    if candidate is None:
        return None
    key = "candidate_instance_type" if candidate.instance_type else "instance_type"
    if isinstance(candidate.model, Release):
        require_accelerator(context, stack, accelerator, candidate.model, "candidate")
        return candidate
    models = [each for each in (weights_of(candidate.model), fallback) if each]
    models = models[:1] if models[0].kind.is_language_model else models
    types = instance_types(context, stack, accelerator, models, keys=(key, "candidate"))
    return replace(candidate, instance_type=types)


def _release(context: Context, stack: str, accelerator: Accelerator) -> Release | None:
    path = context.text("release")
    if path is None:
        context.refuse(filter(context.flag, ["export"]), "has no effect without -c release=FILE")
        return None
    context.refuse(["model", "fallback"], "has no effect beside release, which names its models")
    if context.flag("export"):
        context.refuse(
            filter(context.flag, ["api", "bootstrap"]),
            "needs a bootstrap, which an exported template lacks",
        )
    release = Release.from_file(path)
    require_accelerator(context, stack, accelerator, release)
    return release


def _needs_bootstrap(context: Context, release: Release | None) -> bool:
    """A release has no asset, but the user may deploy only through the bootstrap's roles."""
    return release is None or context.flag("bootstrap") or context.flag("api")


def checks_from_context(context: Context) -> list[Check]:
    path = context.text("checks")
    try:
        return read_checks(path) if path else []
    except InvalidProps as error:
        raise context.error("checks", str(error)) from error


def _refuse_decision_settings(context: Context, stack: str) -> None:
    """Not just a warning, because someone who gives checks relies on them."""
    for key in KEYS:
        if key.startswith(_DECISION_KEYS) and context.is_set(key):
            raise context.error(
                key, f"has no effect on {stack}; set it for one stack, like DecisionCpu:{key}"
            )


def _serverless(context: Context, stack: str, accelerator: Accelerator) -> Serverless | None:
    if not context.flag("serverless"):
        keys = [key for key in KEYS if key.startswith("serverless_")]
        context.refuse(keys, "has no effect without -c serverless=true")
        return None
    if accelerator is Accelerator.CUDA:
        raise context.error("serverless", f"has no GPU, which {stack} is for; use DecisionCpu")
    context.refuse(_INSTANCE_KEYS, "has no effect beside serverless, which has no instances")
    most = context.whole_number("serverless_max_concurrency")
    return Serverless(
        memory_mib=context.whole_number("serverless_memory_mib"),
        max_concurrency=Serverless.max_concurrency if most is None else most,
        provisioned_concurrency=context.whole_number("serverless_provisioned_concurrency") or 0,
    )


def _scaling(context: Context, asynchronous: bool) -> Scaling:
    low, high = context.whole_number("min_instances"), context.whole_number("max_instances")
    if low is None:
        low = 0 if asynchronous else Scaling.min_instances
    return Scaling(
        min_instances=low,
        max_instances=Scaling.max_instances if high is None else high,
        target_concurrency=context.number("target_concurrency"),
        paused=context.flag("pause_scaling"),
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
    if policy == Deployment.unguarded:
        raise context.error("bake_minutes", "has no effect on an unguarded deployment; remove it")
    if minutes < 0:
        raise context.error("bake_minutes", "is negative; use 0 or more")
    return policy(bake_time=Duration.minutes(minutes))


def add_api(stack: Stack, context: Context, endpoint: Endpoint, key: kms.IKey | None) -> None:
    if not context.flag("api"):
        for setting in filter(context.is_set, ("api_keys", "api_cloudfront")):
            raise context.error(setting, "has no effect without -c api=true; add that")
        return
    keys = [_api_key(context, entry) for entry in context.texts("api_keys") or []]
    api = DecisionApi(
        stack,
        "Api",
        endpoint=endpoint,
        keys=keys or None,
        cloudfront=context.flag("api_cloudfront"),
        encryption_key=key,
    )
    for name, output in api.outputs.items():
        output.override_logical_id(name)


def _api_key(context: Context, entry: str) -> ApiKey:
    name, equals, rate = (part.strip() for part in entry.partition("="))
    try:
        return ApiKey(name=name, requests_per_second=float(rate)) if equals else ApiKey(name=name)
    except ValueError as error:
        raise context.error(
            "api_keys",
            "is not valid; give names, with requests per second if you like, as in "
            "-c api_keys=web=50,partner",
        ) from error
