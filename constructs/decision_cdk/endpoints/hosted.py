"""An endpoint that this app deploys: Model, EndpointConfig and Endpoint around one container."""

from collections.abc import Callable
from dataclasses import replace

import jsii
from aws_cdk import CfnOutput, Duration, Fn, Names, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sagemaker as sagemaker
from constructs import Construct

from decision_cdk._deploy.endpoint_provider import EndpointProvider
from decision_cdk._deploy.keys import log_key_use
from decision_cdk._deploy.sharing import fingerprint
from decision_cdk._deploy.site import BuildSite
from decision_cdk._validation import Problems
from decision_cdk.change_set.facts import fact_outputs, record
from decision_cdk.change_set.fleet import fleet_version
from decision_cdk.endpoints.asynchronous import AsyncStorage
from decision_cdk.endpoints.autoscaling import EndpointAutoscaling
from decision_cdk.endpoints.copy_resources import CopyResources
from decision_cdk.endpoints.hosted_resources import HostedResources
from decision_cdk.endpoints.log_group import EndpointLogGroup
from decision_cdk.endpoints.names import ImportWarning, claim_name, warn_if_name_may_change
from decision_cdk.endpoints.props import Hosting
from decision_cdk.endpoints.regions import check_regions
from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.mode import EndpointMode
from decision_cdk.monitoring.alarms import EndpointAlarms
from decision_cdk.monitoring.dashboard import EndpointDashboard
from decision_cdk.monitoring.rollback_alarms import RollbackAlarms
from decision_cdk.workloads.execution_role import ExecutionRole
from decision_cdk.workloads.network import Placement
from decision_cdk.workloads.workload import Container, Host, Workload, check_environment

_MAX_NAME_LENGTH = 63
# The latency alarm of a model that answers in milliseconds. It leaves room for long texts.
_QUICK_SECONDS = 5
_CPU_PERCENT_PER_CORE = 60


@jsii.implements(iam.IGrantable)
class HostedEndpoint(Endpoint):
    """The base of ChatEndpoint and DecisionEndpoint. Grants to it go to its execution role."""

    _review_rate: Callable[[], cloudwatch.IMetric] | None = None

    def __init__(
        self, scope: Construct, construct_id: str, workload: Workload, hosting: Hosting
    ) -> None:
        super().__init__(scope, construct_id)
        container = self._checked_container(workload, hosting)
        self.image = container.image
        self.model_artifact = container.artifact
        self.slots = container.slots
        self.scaling = hosting.scaling
        self._thresholds = hosting.thresholds
        if workload.is_quick and not hosting.asynchronous and self._thresholds.latency is None:
            self._thresholds = replace(self._thresholds, latency=Duration.seconds(_QUICK_SECONDS))

        BuildSite.of(self).bound(self, hosting.permissions_boundary)
        EndpointProvider.shared(self).check_policy_size(self, self.physical_name)
        execution = self._add_logs_and_role(hosting)
        resources = self._add_sagemaker_resources(hosting, container, execution)

        self.autoscaling: EndpointAutoscaling | None = None
        if self.mode is not EndpointMode.SERVERLESS:
            self.autoscaling = self._add_autoscaling(container, resources)
        self.alarms: EndpointAlarms | None = None
        if hosting.alarms:
            self.alarms = EndpointAlarms(
                self,
                "Alarms",
                endpoint=self,
                settings=self._thresholds,
                log_group_name=self.log_group.log_group_name,
                full_load=max(self.scaling.target_concurrency or 0, container.full_load),
                request_seconds=hosting.request_seconds,
                review_rate=self._review_rate,
            )
        facts = record(self, container.models, hosting.facts(self.hardware))
        self.outputs = self._outputs() | fact_outputs(self, facts)
        self.dashboard: EndpointDashboard | None = None
        if hosting.dashboard:
            self.dashboard = EndpointDashboard(self, "Dashboard", endpoint=self)

    @property
    def grant_principal(self) -> iam.IPrincipal:
        return self.role.grant_principal

    def grant_invoke(self, grantee: iam.IGrantable) -> iam.Grant:
        """If it is asynchronous, this also allows writing requests and reading results in S3."""
        grant = super().grant_invoke(grantee)
        storage = self.async_storage
        return grant.combine(storage.grant_call(grantee)) if storage else grant

    def _checked_container(self, workload: Workload, hosting: Hosting) -> Container:
        problems = Problems()
        hardware = hosting.find_hardware(workload, problems)
        hosting.check(problems, hardware, Stack.of(self).region)
        workload.check(problems, hardware)
        if hosting.routing and workload.is_quick:
            problems.add("routing has no effect on a trained model, which has no cache; remove it")
        problems.raise_if_any(self.node.path)
        assert hardware is not None

        self._copy: CopyResources | None = None
        if hosting.mode is EndpointMode.COMPONENT:
            model_mib = workload.needed_mib(hardware)
            self._copy = CopyResources.of(hardware, hosting.scaling, model_mib, problems)
            warn_if_name_may_change(self, hosting.endpoint_name)
        else:
            hosting.scaling.check_no_copy(problems)
        check_regions(self, hosting, problems)
        if hosting.endpoint_name:
            claim_name(self, hosting.endpoint_name, problems)
        problems.raise_if_any(self.node.path)

        self.hardware = hardware
        BuildSite.of(self, hosting.builds)
        self._identify(hosting.endpoint_name or self._default_name(hosting.mode), hosting.mode)
        time_limit = hosting.request_seconds if hosting.asynchronous else None
        share = self._copy.share_of(hardware) if self._copy else hardware
        container = workload.bind(self, Host(share, self.physical_name, time_limit))
        check_environment(problems, container.environment)
        percent = hosting.thresholds.review_percent
        if percent is not None and not container.flags_reviews:
            problems.add(
                f"alarms.review_percent ({percent}) would never fire, because no answer is "
                "flagged for review; give a DecisionEndpoint a calibration with a threshold, or a "
                "trained model (trained=True, if it is not a local file)"
            )
        problems.raise_if_any(self.node.path)
        return container

    def _default_name(self, mode: EndpointMode) -> str:
        # An update can change neither the mode nor the type under a component. A new name makes
        # CloudFormation replace the endpoint instead.
        suffix = {
            EndpointMode.REAL_TIME: "",
            EndpointMode.ASYNCHRONOUS: "-async",
            EndpointMode.SERVERLESS: "-serverless",
            EndpointMode.COMPONENT: f"-{fingerprint(self, self.hardware.instance_types, length=4)}",
        }[mode]
        name = Names.unique_resource_name(
            self,
            max_length=_MAX_NAME_LENGTH - len(suffix),
            separator="-",
            allowed_special_characters="-",
        )
        # Lower case, so that the name reads the same in its ARN.
        return name.lower() + suffix

    def _add_logs_and_role(self, hosting: Hosting) -> ExecutionRole:
        kind = "InferenceComponents" if self.mode is EndpointMode.COMPONENT else "Endpoints"
        self._logs = EndpointLogGroup(
            self,
            "Logs",
            name=f"/aws/sagemaker/{kind}/{self.physical_name}",
            retention=hosting.log_retention,
            removal_policy=hosting.log_removal_policy,
            encryption_key=hosting.encryption_key,
        )
        self.log_group = self._logs.log_group
        execution = ExecutionRole(
            self, "Role", role=hosting.role, log_group_arn=self.log_group.log_group_arn
        )
        self.role = execution.role
        execution.policy.add_statements(*log_key_use(self, hosting.encryption_key))
        # On deletion the right to log then goes before the group, so late lines cannot revive it.
        execution.policy.node.add_dependency(self._logs.resource)
        return execution

    def _add_sagemaker_resources(
        self, hosting: Hosting, container: Container, execution: ExecutionRole
    ) -> HostedResources:
        self.placement: Placement | None = None
        if hosting.network:
            self.placement = Placement(
                self, "Network", network=hosting.network, execution_policy=execution.policy
            )
        self.async_storage: AsyncStorage | None = None
        if hosting.asynchronous:
            self.async_storage = AsyncStorage(
                self,
                "Async",
                settings=hosting.asynchronous,
                endpoint_name=self.physical_name,
                encryption_key=hosting.encryption_key,
            )
            self.async_storage.grant_serve(execution.policy)
        resources = HostedResources(
            scope=self,
            name=self.physical_name,
            hosting=hosting,
            hardware=self.hardware,
            container=container,
            execution=execution,
            placement=self.placement,
            copy=self._copy,
        )
        isolated = self.mode is not EndpointMode.SERVERLESS  # SageMaker refuses it there
        self.cfn_model = container.add_model(self, execution, self.placement, isolated=isolated)
        self.cfn_endpoint_config = resources.config(self.cfn_model, self.async_storage)

        self.rollback_alarms: RollbackAlarms | None = None
        if hosting.deployment.auto_rollback and hosting.has_fleet:
            self.rollback_alarms = RollbackAlarms(
                self,
                "Rollback",
                endpoint=self,
                config_name=self.cfn_endpoint_config.attr_endpoint_config_name,
                own_alarms=hosting.deployment.alarms,
                settings=self._thresholds,
                request_seconds=hosting.request_seconds,
                execution_policy=execution.policy,
            )
        alarm_names = self.rollback_alarms.names if self.rollback_alarms else []
        self.cfn_endpoint = resources.endpoint(self.cfn_endpoint_config, alarm_names)
        self.cfn_endpoint.node.add_dependency(self._logs.resource)
        self._name_for_callers = self.cfn_endpoint.attr_endpoint_name

        self.cfn_inference_component: sagemaker.CfnInferenceComponent | None = None
        if self._copy:
            self.cfn_inference_component = resources.component(
                self.cfn_endpoint, self.cfn_model, self._copy
            )
        return resources

    def _add_autoscaling(
        self, container: Container, resources: HostedResources
    ) -> EndpointAutoscaling:
        # Requests of milliseconds hardly overlap until the instance is full, and their number says
        # nothing of their length. The processor's load follows both.
        by_cpu = (
            container.busy_cores
            and self.mode is EndpointMode.REAL_TIME
            and self.scaling.target_concurrency is None
        )
        autoscaling = EndpointAutoscaling(
            self,
            "Scaling",
            endpoint=self,
            scaled=self.cfn_inference_component or self.cfn_endpoint,
            config=self.cfn_endpoint_config,
            instance_types=self.hardware.instance_types,
            scaling=self.scaling,
            target_concurrency=self.scaling.target_concurrency or container.full_load,
            target_cpu_percent=_CPU_PERCENT_PER_CORE * container.busy_cores if by_cpu else None,
            update=resources.update(self.cfn_model, self.cfn_endpoint_config),
            sizes_to_keep=resources.sizes_to_keep(),
        )
        resources.follow(self.cfn_endpoint, autoscaling)
        if self.mode is EndpointMode.COMPONENT:
            # The same name, but what uses it then waits until there is a model to call.
            self._name_for_callers = Fn.select(1, Fn.split("/", autoscaling.resource.ref))
            self.node.add_validation(ImportWarning(self, self.endpoint_name))
        return autoscaling

    def _outputs(self) -> dict[str, CfnOutput]:
        values = {
            "EndpointName": self.physical_name,
            "LogGroup": self.log_group.log_group_name,
            "ModelData": self.model_artifact.s3_uri,
            "Image": self.image.image_uri,
            "Fleet": fleet_version(
                self,
                self.cfn_model,
                self.cfn_endpoint_config,
                self.cfn_inference_component,
                image=self.image,
            ),
        }
        if self.async_storage:
            values["AsyncInput"] = self.async_storage.input_uri
        if self.cfn_inference_component:
            values["InferenceComponent"] = self.physical_name
        return {key: CfnOutput(self, key, value=value) for key, value in values.items()}
