"""The EndpointConfig, Endpoint and InferenceComponent of one endpoint, as its mode needs them."""

from collections.abc import Sequence

from aws_cdk.aws_sagemaker import CfnEndpoint, CfnEndpointConfig, CfnInferenceComponent, CfnModel

from decision_cdk._deploy.sharing import fingerprint
from decision_cdk.endpoints.copy_resources import CopyResources
from decision_cdk.endpoints.storage import AsyncStorage
from decision_cdk.endpoints.trial import HostedCandidate
from decision_cdk.endpoints.variant import Variant
from decision_cdk.interface.metrics import EndpointMode
from decision_cdk.workloads.execution_role import ExecutionRole
from decision_cdk.workloads.network import Placement


def add_config(
    production: Variant,
    model: CfnModel,
    *,
    candidate: HostedCandidate | None,
    execution: ExecutionRole,
    placement: Placement | None,
    storage: AsyncStorage | None,
    id_inputs: list[object],
) -> CfnEndpointConfig:
    scope, hosting = production.construct, production.hosting
    variants = [production.config(model, candidate.settings.weights[0] if candidate else 1)]
    if hosting.mode is EndpointMode.SERVERLESS:
        return CfnEndpointConfig(scope, "ServerlessConfig", production_variants=variants)
    shadows: list[CfnEndpointConfig.ProductionVariantProperty] = []
    if candidate:
        second = candidate.variant.config(candidate.cfn_model, candidate.settings.weights[1])
        (shadows if candidate.settings.is_shadow else variants).append(second)
    key, capture = hosting.encryption_key, hosting.data_capture
    has_local_disk = any(each.hardware.has_local_disk for each in (production, candidate) if each)
    is_component = hosting.mode is EndpointMode.COMPONENT
    config = CfnEndpointConfig(
        scope,
        "ComponentConfig" if is_component else _config_id(production, id_inputs),
        production_variants=variants,
        shadow_production_variants=shadows or None,
        # An instance encrypts its local disk itself, and SageMaker refuses a key for one.
        kms_key_id=key.key_arn if key and not has_local_disk else None,
        async_inference_config=storage.config(production.container.slots) if storage else None,
        data_capture_config=capture.bind(execution.policy, key) if capture else None,
        # On by default. It would scrape /metrics each minute, which no container here serves.
        metrics_config=CfnEndpointConfig.MetricsConfigProperty(enable_detailed_observability=False),
    )
    if is_component:
        # This config names no Model, so it must state the role and the network itself.
        config.execution_role_arn = execution.role.role_arn
        config.enable_network_isolation = True
        if placement:
            config.vpc_config = CfnEndpointConfig.VpcConfigProperty(
                security_group_ids=placement.security_group_ids, subnets=placement.subnet_ids
            )
        # So that the role is ready, and no instance is paid for while the builds run.
        config.node.add_dependency(model)
    return config


def _config_id(production: Variant, inputs: list[object]) -> str:
    """UpdateEndpoint needs a new config, so the id covers whatever changes only the Endpoint."""
    deployment = production.hosting.effective_deployment
    return "Config" + fingerprint(
        production.construct,
        production.hosting.retains_size,
        inputs,
        deployment.kind,
        deployment.percent,
        deployment.instances or 1,
        deployment.bake_time.to_seconds(),
        # The Endpoint names each of our rollback alarms, so a new one belongs in this list.
        deployment.auto_rollback and ["errors", "latency", "client-errors"],
        [alarm.node.path for alarm in deployment.alarms],
    )


def add_endpoint(
    production: Variant, config: CfnEndpointConfig, alarm_names: Sequence[str]
) -> CfnEndpoint:
    hosting, deployment = production.hosting, production.hosting.effective_deployment
    return CfnEndpoint(
        production.construct,
        "Resource",
        endpoint_name=production.construct.physical_name,
        endpoint_config_name=config.attr_endpoint_config_name,
        deployment_config=deployment.config(alarm_names) if hosting.has_fleet else None,
        # Otherwise every update shrinks a fleet that has scaled out.
        retain_all_variant_properties=hosting.retains_size or None,
    )


def do_not_retain(endpoint: CfnEndpoint, variant_property: str) -> None:
    """Make an update take this property from the new config, and not from the running fleet."""
    if endpoint.retain_all_variant_properties:
        endpoint.exclude_retained_variant_properties = [
            CfnEndpoint.VariantPropertyProperty(variant_property_type=variant_property)
        ]


def add_component(
    production: Variant, endpoint: CfnEndpoint, model: CfnModel, copy: CopyResources
) -> CfnInferenceComponent:
    scope, hosting = production.construct, production.hosting
    return CfnInferenceComponent(
        scope,
        # A component cannot move to another endpoint, and CloudFormation would not replace it.
        f"Component{fingerprint(scope, scope.physical_name)}",
        inference_component_name=scope.physical_name,
        endpoint_name=endpoint.attr_endpoint_name,
        variant_name=scope.variant_name,
        specification=CfnInferenceComponent.InferenceComponentSpecificationProperty(
            model_name=model.attr_model_name,
            compute_resource_requirements=copy.requirements(),
            startup_parameters=CfnInferenceComponent.InferenceComponentStartupParametersProperty(
                container_startup_health_check_timeout_in_seconds=hosting.startup_seconds,
                model_data_download_timeout_in_seconds=hosting.download_seconds,
            ),
        ),
        # SageMaker refuses to create one with no copy.
        runtime_config=CfnInferenceComponent.InferenceComponentRuntimeConfigProperty(copy_count=1),
    )
