"""Hosts a candidate beside an endpoint: the props that it inherits, its checks and its variant."""

import math
from dataclasses import replace

from aws_cdk import Annotations, Aws, CfnCondition, CfnParameter, Duration, Fn, Stack
from aws_cdk import aws_kms as kms
from aws_cdk.aws_sagemaker import CfnEndpoint, CfnEndpointConfig, CfnModel
from constructs import Construct

from decision_cdk._validation import Problems
from decision_cdk.artifacts import ModelArtifact
from decision_cdk.artifacts.bucket import PrivateBucket
from decision_cdk.artifacts.release import Release
from decision_cdk.endpoints.candidate import Candidate
from decision_cdk.endpoints.deployment import Deployment
from decision_cdk.endpoints.props import Hosting
from decision_cdk.endpoints.scaling import Scaling
from decision_cdk.endpoints.storage import DataCapture
from decision_cdk.endpoints.variant import Variant, volume_holds
from decision_cdk.interface.decision_base import DecisionEndpointBase
from decision_cdk.interface.metrics import EndpointMode
from decision_cdk.monitoring.alarms import EndpointAlarms
from decision_cdk.outputs import add_outputs, instance_facts
from decision_cdk.workloads.container import Container, Host, check_environment
from decision_cdk.workloads.hardware import Hardware
from decision_cdk.workloads.model_rules import usable_by
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_cdk.workloads.runtime_workload import decision_workload
from decision_cdk.workloads.workload import ModelProps, Workload, weights_of
from decision_core.names import METRIC_DIMENSION, METRIC_NAMESPACE

_MAX_OWN_ALARMS = 6  # SageMaker watches ten, and we need two for each variant.
_ONE_VARIANT = {
    EndpointMode.SERVERLESS: "a serverless endpoint; remove one",
    EndpointMode.ASYNCHRONOUS: "an asynchronous endpoint; remove one",
    EndpointMode.COMPONENT: "an endpoint that scales to zero; set min_instances=1 for the trial",
}
_VARIANT_NAME = "Candidate"
_CAPTURE_DAYS = 30


class Trial:
    """A candidate, set up as the endpoint would host it, so that promoting it builds nothing."""

    def __init__(self, candidate: Candidate, props: ModelProps, settings: RuntimeSettings) -> None:
        """`props` and `settings` are the endpoint's."""
        self.candidate = candidate
        props, settings = _model_props(candidate, props), _runtime_settings(candidate, settings)
        settings = usable_by(settings, decision_workload(props, settings).models)
        self.workload: Workload = decision_workload(props, settings)

    def check(self, problems: Problems, hosting: Hosting) -> None:
        """Report the endpoint's props that rule out a candidate."""
        if refusal := _ONE_VARIANT.get(hosting.mode):
            problems.add(f"candidate needs a second variant, which SageMaker refuses on {refusal}")
        if isinstance(hosting.deployment, Deployment):  # a wrong type is reported separately
            self._check_deployment(problems, hosting.deployment)
        if hosting.template_parameters:
            problems.add("candidate cannot be exported with template_parameters; remove one")
        if hosting.release and not self.workload.props.release:
            problems.add("candidate would need a build beside release; give it a Release too")
        capture = hosting.data_capture
        if self.candidate.is_shadow and not getattr(capture, "responses", True):
            problems.add("data_capture.responses is False, so a shadow's answers would be lost")
        scales = self.candidate.scaling and self.candidate.scaling.is_automatic
        if scales and not hosting.effective_scaling.is_automatic:
            problems.add("candidate scales, and the endpoint does not; make both fixed, or neither")

    def _check_deployment(self, problems: Problems, deployment: Deployment) -> None:
        if deployment.has_steps:
            problems.add(
                f"deployment ({deployment.kind}) cannot update an endpoint with a candidate, whose "
                "two fleets have no step in common; remove it for the trial"
            )
        elif not self.candidate.is_shadow and len(deployment.alarms) > _MAX_OWN_ALARMS:
            problems.add(
                f"deployment.alarms has {len(deployment.alarms)} entries, and a share has rollback "
                f"alarms of its own; use {_MAX_OWN_ALARMS} or fewer"
            )

    def check_base(self, problems: Problems, theirs: Hardware, own: Hardware) -> None:
        """An image URI does not say which processor it is for, so both variants need the same."""
        kinds = {(each.accelerator, each.architecture) for each in (theirs, own)}
        for prop in ("image", "base_image_uri"):
            if len(kinds) > 1 and isinstance(getattr(self.workload.props, prop), str):
                problems.add(
                    f"the endpoint's {prop} is for {theirs.instance_type}, and would not run on "
                    f"{own.instance_type}; use a type of the same kind, or give it a Release"
                )

    def hosting(self, endpoint: Hosting) -> Hosting:
        """The endpoint's props, with the candidate's instance type and scaling."""
        candidate, theirs = self.candidate, endpoint.effective_scaling
        fewest, most = (
            math.ceil(n * candidate.percent / 100) for n in (theirs.min_size, theirs.max_size)
        )
        usual = Scaling(min_instances=fewest, max_instances=fewest if candidate.is_shadow else most)
        return replace(
            endpoint,
            instance_type=candidate.instance_type or endpoint.instance_type,
            scaling=replace(candidate.scaling or usual, paused=theirs.paused),
        )


def fitted_to(hosting: Hosting, hardware: Hardware, container: Container) -> Hosting:
    """Without the endpoint's props that suit only its own instance types, or its own model."""
    given = hosting.volume_size_gb if hardware.takes_volume_size else None
    return replace(
        hosting,
        volume_size_gb=given if given and volume_holds(given, container.artifacts) else None,
        capacity_timeout=hosting.capacity_timeout if len(hardware.members) > 1 else None,
    )


def _model_props(candidate: Candidate, props: ModelProps) -> ModelProps:
    model = candidate.model
    if isinstance(model, Release):
        return ModelProps(release=model)
    if isinstance(model, ModelArtifact):
        props = replace(props, bucket=None, archive=False)
    return replace(props, model=model, release=None)


def _runtime_settings(candidate: Candidate, settings: RuntimeSettings) -> RuntimeSettings:
    model, fallback = candidate.model, candidate.fallback
    settings = replace(
        settings,
        calibration=candidate.calibration,
        evaluation=candidate.evaluation,
        min_accuracy=None if candidate.is_shadow else settings.min_accuracy,
    )
    if fallback is None and (weights := weights_of(model)) and not weights.kind.is_language_model:
        return settings  # with the endpoint's fallback
    has_fallback = fallback is not None
    if isinstance(model, Release):
        settings = replace(settings, repository=None, recent_engine=False)
        has_fallback |= len(model.models) > 1
    when_unsure = has_fallback and settings.fallback_when_unsure
    return replace(
        settings, fallback=fallback, fallback_calibration=None, fallback_when_unsure=when_unsure
    )


class HostedCandidate(DecisionEndpointBase):
    """Has the `metric_*` methods of an endpoint, for the candidate's instances alone."""

    cfn_model: CfnModel
    alarms: EndpointAlarms | None = None

    def __init__(self, production: Variant, trial: Trial) -> None:
        endpoint = production.construct
        super().__init__(endpoint, "Candidate")
        self._identify(endpoint.physical_name, endpoint.mode, _VARIANT_NAME)
        workload, hosting = trial.workload, trial.hosting(production.hosting)
        problems = Problems()
        hardware = hosting.find_hardware(workload, problems)
        workload.check(problems, hardware)
        hosting.effective_scaling.check_no_copy(problems)
        if hardware:
            trial.check_base(problems, production.hardware, hardware)
        problems.raise_if_any(self.node.path)
        assert hardware is not None

        # The runtime reports under this name, which keeps it out of production's metrics.
        self._metrics_name = f"{self.physical_name}/{_VARIANT_NAME}"
        container = workload.bind(self, Host(hardware, self._metrics_name))
        check_environment(problems, container.environment)
        problems.raise_if_any(self.node.path)
        hosting = fitted_to(hosting, hardware, container)
        self.settings, self.hardware = trial.candidate, hardware
        self.variant = Variant(self, hosting, hardware, container)
        self.runtime_metrics = workload.models[0].kind.metrics
        facts = instance_facts(*self.variant.fleet)
        facts["Traffic"] = f"{trial.candidate.percent}%, as a {trial.candidate.kind}"
        self.review = workload.review()
        self.outputs = add_outputs(self, container.artifacts, hardware, facts, self.review)

    def skip_first_policy(
        self, endpoint: CfnEndpoint, config: CfnEndpointConfig, fleet: str
    ) -> None:
        """Leave out the deployment policy in the update that adds the variant: no policy can.

        `cdk deploy` keeps a parameter's first value, so a parameter tells that update from others.
        """
        stack = Stack.of(self)
        props = endpoint._render_properties(stack.resolve(endpoint._cfn_properties))
        if not (policy := props.get("DeploymentConfig")):
            return
        first = CfnParameter(
            self,
            f"First{self.settings.kind.title()}Fleet",
            default=fleet,
            description="Tells the deploy that adds the candidate from later ones. Leave it as is.",
        )
        is_later = Fn.condition_not(Fn.condition_equals(first.value_as_string, fleet))
        condition = CfnCondition(self, "IsDeployed", expression=is_later)
        endpoint.deployment_config = None
        endpoint.add_property_override(
            "DeploymentConfig", Fn.condition_if(condition.logical_id, policy, Aws.NO_VALUE)
        )
        # UpdateEndpoint needs a new config whenever the policy comes or goes.
        config.override_logical_id(f"{stack.resolve(config.logical_id)}{fleet}")

    def _dimensions(self, namespace: str, name: str) -> dict[str, str]:
        dimensions = super()._dimensions(namespace, name)
        return (
            {METRIC_DIMENSION: self._metrics_name} if namespace == METRIC_NAMESPACE else dimensions
        )


def default_capture(scope: Construct, key: kms.IKey | None) -> DataCapture:
    """The bucket outlives the trial, because its captures may not have been reviewed yet."""
    bucket = PrivateBucket(scope, "CaptureBucket", encryption_key=key)
    bucket.add_lifecycle_rule(expiration=Duration.days(_CAPTURE_DAYS))
    Annotations.of(scope).add_warning_v2(
        "decision-endpoints:trial-capture",
        "With a candidate, every request and answer is captured, and so is your users' text. It "
        f"is kept for {_CAPTURE_DAYS} days in a new S3 bucket, which the output Captures names and "
        "which outlives the stack. To choose the bucket, pass data_capture=DataCapture(...), or "
        "in the ready-made app the setting data_capture_bucket.",
    )
    return DataCapture(bucket=bucket)
