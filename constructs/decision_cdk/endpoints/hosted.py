"""An endpoint that this app deploys: it checks the props, and wires the resources together."""

from dataclasses import replace

import jsii
from aws_cdk import CfnOutput, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk.aws_applicationautoscaling import IScalableTarget
from aws_cdk.aws_sagemaker import CfnInferenceComponent
from constructs import Construct

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.keys import log_key_statements, share_key_with_logs
from decision_cdk._deploy.packaging import __version__
from decision_cdk._deploy.sharing import fingerprint
from decision_cdk._validation import InvalidProps, Problems, at_validation
from decision_cdk.endpoints.copy_resources import CopyResources
from decision_cdk.endpoints.hosted_resources import (
    add_component,
    add_config,
    add_endpoint,
    do_not_retain,
)
from decision_cdk.endpoints.names import (
    claim_name,
    default_name,
    warn_if_imported,
    warn_if_name_may_change,
)
from decision_cdk.endpoints.parameters import TemplateParameters, check_parameters
from decision_cdk.endpoints.props import Hosting
from decision_cdk.endpoints.provisioner import Resources, WithFunctions, WithoutFunctions
from decision_cdk.endpoints.rules import check_hosting, check_regions
from decision_cdk.endpoints.scaling import Scaling
from decision_cdk.endpoints.scaling_plan import ScalingPlan
from decision_cdk.endpoints.storage import AsyncStorage
from decision_cdk.endpoints.trial import HostedCandidate, Trial, default_capture
from decision_cdk.endpoints.variant import Variant, check_volume
from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.metrics import EndpointMode
from decision_cdk.monitoring.alarms import MAX_ROLLBACK_ALARMS, RollbackAlarms
from decision_cdk.monitoring.dashboard import EndpointDashboard
from decision_cdk.outputs import (
    add_outputs,
    fleet_version,
    hourly_cost,
    hourly_usd,
    instance_facts,
    serverless_facts,
    serverless_usd,
)
from decision_cdk.workloads.container import Container, Host, check_environment
from decision_cdk.workloads.execution_role import ExecutionRole
from decision_cdk.workloads.hardware import Hardware
from decision_cdk.workloads.network import Placement
from decision_cdk.workloads.review import Review
from decision_cdk.workloads.workload import Workload
from decision_core.provisioning.summary import Instances, Role, Summary

_CANDIDATE_ROLES: tuple[Role, ...] = ("candidate", "candidate fallback")


@jsii.implements(iam.IGrantable)
class HostedEndpoint(Endpoint):
    """The base of ChatEndpoint and DecisionEndpoint. Grants to it go to its execution role."""

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        workload: Workload,
        hosting: Hosting,
        trial: Trial | None = None,
    ) -> None:
        super().__init__(scope, construct_id)
        self.hardware = self._check_props(workload, hosting, trial)
        self._check_in_app(hosting)
        self._copy = self._size_copy(workload, hosting)
        BuildManager.of(self, hosting.builds).add_boundary(self, hosting.permissions_boundary)
        self._parameters = (
            TemplateParameters(self, hosting) if hosting.template_parameters else None
        )
        name = hosting.given_name or default_name(self, hosting.mode, self.hardware.instance_types)
        self._identify(self._parameters.name if self._parameters else name, hosting.mode)
        container = self._bind_container(workload, hosting)
        self.image, self.model_artifact = container.artifacts.image, container.artifacts.artifact
        self.release, self.slots = hosting.release, container.slots
        self.scaling = hosting.effective_scaling

        if trial and not hosting.data_capture:
            hosting = replace(hosting, data_capture=default_capture(self, hosting.encryption_key))
        self._production = Variant(self, hosting, self.hardware, container)
        self.candidate = HostedCandidate(self._production, trial) if trial else None
        """The candidate's variant, with its own metrics and alarms."""
        self._variants = [self._production, *([self.candidate.variant] if self.candidate else [])]
        self._provisioner = (WithoutFunctions if hosting.release else WithFunctions)(self, hosting)

        log_group = self._add_log_group(hosting)
        execution = self._add_role(hosting, log_group)
        self._add_models_and_config(hosting, execution)
        self._add_endpoint(self._add_rollback_alarms(hosting, execution), log_group)
        self._add_scaling()
        self._add_alarms(hosting)
        self._add_outputs(hosting, workload.review())
        self.dashboard: EndpointDashboard | None = None
        if hosting.dashboard:
            self.dashboard = EndpointDashboard(self, "Dashboard", endpoint=self)

    @property
    def grant_principal(self) -> iam.IPrincipal:
        return self.role.grant_principal

    @property
    def scalable_target(self) -> IScalableTarget | None:
        """For policies of your own. None unless it hosts a release and scales, unpaused."""
        if self._parameters:
            raise InvalidProps(
                f"{self.node.path}: scalable_target exists only while the parameter PauseScaling "
                "is false; remove template_parameters, or add the policy in the including app"
            )
        return scaling.target if (scaling := self._provisioner.plain_scaling) else None

    def _check_props(self, workload: Workload, hosting: Hosting, trial: Trial | None) -> Hardware:
        problems = Problems()
        hardware = hosting.find_hardware(workload, problems)
        check_hosting(problems, hosting, hardware, Stack.of(self).region)
        workload.check(problems, hardware)
        if hosting.routing and workload.has_only_encoders:
            title = workload.models[0].kind.title
            problems.add(f"routing has no effect on {title}, which has no cache; remove it")
        if trial and isinstance(hosting.effective_scaling, Scaling):  # or it is reported above
            trial.check(problems, hosting)
        problems.raise_if_any(self.node.path)
        assert hardware is not None
        return hardware

    def _check_in_app(self, hosting: Hosting) -> None:
        """Check valid props against the stack's region and the app's other endpoints."""
        problems = Problems()
        check_regions(self, hosting, problems)
        if hosting.template_parameters:
            check_parameters(problems, self, hosting)
        if hosting.given_name:
            claim_name(self, hosting.given_name, problems)
        problems.raise_if_any(self.node.path)
        if hosting.mode is EndpointMode.COMPONENT:
            warn_if_name_may_change(self, hosting.given_name)

    def _size_copy(self, workload: Workload, hosting: Hosting) -> CopyResources | None:
        """What one copy of the inference component reserves, if the endpoint has one."""
        problems, scaling, copy = Problems(), hosting.effective_scaling, None
        if hosting.mode is EndpointMode.COMPONENT:
            model_mib = workload.needed_mib(self.hardware)
            copy = CopyResources.of(self.hardware, scaling, model_mib, problems)
        else:
            scaling.check_no_copy(problems)
        problems.raise_if_any(self.node.path)
        return copy

    def _bind_container(self, workload: Workload, hosting: Hosting) -> Container:
        time_limit = hosting.request_seconds if hosting.asynchronous else None
        share = self._copy.share_of(self.hardware) if self._copy else self.hardware
        container = workload.bind(self, Host(share, self.physical_name, time_limit))
        problems = Problems()
        check_environment(problems, container.environment)
        check_volume(problems, hosting.volume_size_gb, container.artifacts)
        percent = hosting.effective_alarms.review_percent
        if percent is not None and not container.flags_reviews:
            problems.add(
                f"alarms.review_percent ({percent}) would never fire, because no answer is "
                "flagged for review; give a DecisionEndpoint a calibration with a threshold, or a "
                "trained model (trained=True, if it is not a local file)"
            )
        problems.raise_if_any(self.node.path)
        return container

    def _add_log_group(self, hosting: Hosting) -> Construct:
        """Returns the resource to depend on. Users' filters are children of `log_group`."""
        kind = "InferenceComponents" if self.mode is EndpointMode.COMPONENT else "Endpoints"
        scope, name = Construct(self, "Logs"), f"/aws/sagemaker/{kind}/{self.physical_name}"
        share_key_with_logs(scope, hosting.encryption_key)
        # Imported by name, so that policies and alarms are the same whichever resource makes it.
        self.log_group = logs.LogGroup.from_log_group_name(scope, "Group", name)
        resource = self._provisioner.add_log_group(scope, name, self.log_group.log_group_arn)
        self.log_group.node.add_dependency(resource)
        return resource

    def _add_role(self, hosting: Hosting, log_group: Construct) -> ExecutionRole:
        execution = ExecutionRole(self, hosting.role, self.log_group.log_group_arn)
        self.role = execution.role
        execution.policy.add_statements(*log_key_statements(self, hosting.encryption_key))
        # The permission to log is then deleted first, so a late line cannot recreate the group.
        execution.policy.node.add_dependency(log_group)
        return execution

    def _add_models_and_config(self, hosting: Hosting, execution: ExecutionRole) -> None:
        network = hosting.network
        self.placement = placement = Placement(self, network, execution.policy) if network else None
        self.async_storage: AsyncStorage | None = None
        if hosting.asynchronous:
            kind, key = self._provisioner.bucket_kind, hosting.encryption_key
            self.async_storage = AsyncStorage(self, hosting.asynchronous, kind, key)
            self.async_storage.grant_serve(execution.policy)
        isolated = self.mode is not EndpointMode.SERVERLESS  # SageMaker refuses it there
        container = self._production.container
        self.cfn_model = container.add_model(self, execution, placement, isolated=isolated)
        if other := self.candidate:
            other.cfn_model = other.variant.container.add_model(other, execution, placement)
        self.cfn_endpoint_config = add_config(
            self._production,
            self.cfn_model,
            candidate=self.candidate,
            execution=execution,
            placement=placement,
            storage=self.async_storage,
            id_inputs=self._provisioner.config_id_inputs(),
        )

    def _add_rollback_alarms(self, hosting: Hosting, execution: ExecutionRole) -> list[str]:
        """Returns the names of all the alarms that roll an update back."""
        self.rollback_alarms: RollbackAlarms | None = None
        if not (hosting.has_fleet and hosting.effective_deployment.auto_rollback):
            return []
        is_shadow = self.candidate and self.candidate.settings.is_shadow
        variants = [self._production] if is_shadow else self._variants
        own = hosting.effective_deployment.alarms
        spare = MAX_ROLLBACK_ALARMS - 2 * len(variants) - len(own)
        alarms = [
            RollbackAlarms(
                variant.construct,
                config_name=self.cfn_endpoint_config.attr_endpoint_config_name,
                own_alarms=own if variant.construct is self else (),
                has_room=index < spare,
                settings=hosting.effective_alarms,
                limits=variant.latency_limits,
                execution_policy=execution.policy,
            )
            for index, variant in enumerate(variants)
        ]
        self.rollback_alarms = alarms[0]
        return [name for each in alarms for name in each.names]

    def _add_endpoint(self, alarm_names: list[str], log_group: Construct) -> None:
        self.cfn_endpoint = add_endpoint(self._production, self.cfn_endpoint_config, alarm_names)
        self.cfn_endpoint.node.add_dependency(log_group)
        if self.candidate:  # or a new share of the traffic would not apply
            do_not_retain(self.cfn_endpoint, "DesiredWeight")
        self._name_for_callers = self.cfn_endpoint.attr_endpoint_name
        self.cfn_inference_component: CfnInferenceComponent | None = None
        if self._copy:
            self.cfn_inference_component = add_component(
                self._production, self.cfn_endpoint, self.cfn_model, self._copy
            )

    def _add_scaling(self) -> None:
        config, component = self.cfn_endpoint_config, self.cfn_inference_component
        if self.mode is not EndpointMode.SERVERLESS:
            resources = Resources(self.cfn_model, config, self.cfn_endpoint, component, self._copy)
            self._provisioner.add_scaling(list(map(ScalingPlan, self._variants)), resources)
        self.autoscaling = self._provisioner.autoscaling
        if component:
            self._name_for_callers = self._provisioner.component_name(component)
            at_validation(self, lambda: warn_if_imported(self, self.endpoint_name))
        if self._parameters:
            self._parameters.add_capacity(config, self._provisioner.plain_scaling)

    def _add_alarms(self, hosting: Hosting) -> None:
        self.alarms = self._production.add_alarms() if hosting.alarms else None
        if self.alarms and self.candidate:
            self.candidate.alarms = self.candidate.variant.add_alarms()
        if self.alarms and self._parameters:
            self._parameters.add_topic(self.alarms)

    def _add_outputs(self, hosting: Hosting, review: Review) -> None:
        config, candidate = self.cfn_endpoint_config, self.candidate
        resources = (self.cfn_model, config, self.cfn_inference_component)
        second_model = candidate.cfn_model if candidate else None
        fleet = fleet_version(self, *resources, second_model, image=self.image)
        values = {
            "EndpointName": self.physical_name,
            "LogGroup": self.log_group.log_group_name,
            "Fleet": fleet,
        }
        if self.async_storage:
            values["AsyncInput"] = self.async_storage.input_uri
        if self.cfn_inference_component:
            values["InferenceComponent"] = self.physical_name
        if candidate and (capture := hosting.data_capture):
            values["Captures"] = capture.bucket.s3_url_for_object(capture.prefix)
        if self._parameters:
            values["EndpointArn"] = self.cfn_endpoint.ref
        self.outputs = {key: CfnOutput(self, key, value=value) for key, value in values.items()}
        artifacts = self._production.container.artifacts
        facts, summary = self._cost_facts(hosting), self._summary(hosting, review)
        described = (summary, self.cfn_endpoint)
        self.outputs |= add_outputs(self, artifacts, self.hardware, facts, review, described)
        self._questions = {each.name: each.question for each in review.questions or ()}
        if candidate:
            candidate.skip_first_policy(self.cfn_endpoint, config, fingerprint(self, fleet))
            self.outputs |= {f"Candidate{key}": each for key, each in candidate.outputs.items()}

    def _summary(self, hosting: Hosting, review: Review) -> Summary:
        models, trial = review.models, self.candidate.settings if self.candidate else None
        if self.candidate:
            pairs = zip(_CANDIDATE_ROLES, self.candidate.review.models, strict=False)
            models += [replace(model, role=role) for role, model in pairs]
        if serverless := hosting.serverless:
            warm, most = serverless.provisioned_concurrency, serverless.max_concurrency
            fleets: list[tuple[list[str], int, int]] = [([], warm, most)]
            usd: list[float] | None = serverless_usd(self.hardware.memory_mib, warm, most)
        else:
            fleets = [variant.fleet for variant in self._variants]
            usd = hourly_usd(fleets)
        return Summary(
            path=self.node.path,
            library_version=__version__,
            mode=self.mode.value,
            instances=[
                Instances(role="candidate" if at else "model", types=types, fewest=low, most=high)
                for at, (types, low, high) in enumerate(fleets)
            ],
            hourly_usd=usd,
            models=models,
            questions=review.questions,
            min_accuracy=review.min_accuracy,
            candidate=trial.kind if trial else None,
            candidate_percent=trial.percent if trial else None,
        )

    def _cost_facts(self, hosting: Hosting) -> dict[str, str]:
        if serverless := hosting.serverless:
            warm, most = serverless.provisioned_concurrency, serverless.max_concurrency
            return serverless_facts(self.hardware.memory_mib, warm, most)
        facts = instance_facts(*self._production.fleet)
        if self.candidate:
            total = hourly_cost([variant.fleet for variant in self._variants])
            facts["HourlyCost"] = f"with the candidate, {total}"
        return facts
