"""One model on instances of its own: an endpoint's production variant, or its candidate."""

import math
from dataclasses import dataclass

from aws_cdk.aws_sagemaker import CfnEndpointConfig, CfnModel

from decision_cdk._validation import Problems
from decision_cdk.endpoints.props import Hosting, routing_config
from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.metrics import EndpointMode
from decision_cdk.monitoring.alarms import EndpointAlarms, LatencyLimits
from decision_cdk.workloads.container import Artifacts, Container
from decision_cdk.workloads.hardware import Hardware
from decision_core.sizing import MIB

MAX_VOLUME_GB = 512
_LARGEST_DEFAULT_GB = 30
# Data capture may stop when the volume is 75% full.
_USABLE_SHARE = 0.7
# Sizes come in steps, so that a slightly larger model seldom changes the config of a component.
_STEP_GB = 10


@dataclass(frozen=True)
class Variant:
    construct: Endpoint
    hosting: Hosting
    hardware: Hardware
    container: Container

    @property
    def fleet(self) -> tuple[list[str], int, int]:
        """Its instance types, and its smallest and largest size."""
        scaling = self.hosting.effective_scaling
        return self.hardware.instance_types, scaling.min_size, scaling.max_size

    @property
    def latency_limits(self) -> LatencyLimits:
        models = self.container.artifacts.models
        both, first = (self.hosting.latency_limit(each) for each in (models, models[:1]))
        return LatencyLimits(both, first if first < both else None)

    def add_alarms(self) -> EndpointAlarms:
        target = self.hosting.effective_scaling.target_concurrency
        models = self.container.artifacts.models
        return EndpointAlarms(
            self.construct,
            settings=self.hosting.effective_alarms,
            limits=self.latency_limits,
            full_load=max(target or 0, self.container.full_load),
            flags_reviews=self.container.flags_reviews,
            # Beside a ranker, the fallback's share is only the mix of rankings and questions.
            watches_fallback=len(models) > 1 and not any(each.is_ranker for each in models),
        )

    def config(self, model: CfnModel, weight: float) -> CfnEndpointConfig.ProductionVariantProperty:
        hosting, hardware, types = self.hosting, self.hardware, self.hardware.instance_types
        if serverless := hosting.serverless:
            return CfnEndpointConfig.ProductionVariantProperty(
                variant_name=self.construct.variant_name,
                model_name=model.attr_model_name,
                initial_variant_weight=weight,
                serverless_config=CfnEndpointConfig.ServerlessConfigProperty(
                    memory_size_in_mb=hardware.memory_mib,
                    max_concurrency=serverless.max_concurrency,
                    provisioned_concurrency=serverless.provisioned_concurrency or None,
                ),
            )
        has_model = hosting.mode is not EndpointMode.COMPONENT
        pools = [
            CfnEndpointConfig.InstancePoolProperty(instance_type=each, priority=priority)
            for priority, each in enumerate(types, 1)
        ]
        managed = CfnEndpointConfig.ManagedInstanceScalingProperty(
            status="ENABLED",
            min_instance_count=0,
            # The component's copies set the size. An update starts its new copies beside the old.
            max_instance_count=2 * hosting.effective_scaling.max_size,
        )
        timeout = hosting.capacity_timeout
        routing = routing_config(hosting.routing, self.container.slots)
        return CfnEndpointConfig.ProductionVariantProperty(
            variant_name=self.construct.variant_name,
            model_name=model.attr_model_name if has_model else None,
            initial_variant_weight=weight if has_model else None,
            managed_instance_scaling=None if has_model else managed,
            instance_type=types[0] if len(types) == 1 else None,
            instance_pools=pools if len(types) > 1 else None,
            variant_instance_provision_timeout_in_seconds=timeout.to_seconds() if timeout else None,
            # Never 0, so that a container that cannot start fails the deploy.
            initial_instance_count=max(1, hosting.effective_scaling.min_instances),
            inference_ami_version=hardware.inference_ami,
            container_startup_health_check_timeout_in_seconds=hosting.startup_seconds,
            model_data_download_timeout_in_seconds=hosting.download_seconds,
            volume_size_in_gb=hosting.volume_size_gb
            or volume_gb(self.container.artifacts, hardware),
            routing_config=None if hosting.asynchronous else routing,
        )


def volume_gb(artifacts: Artifacts, hardware: Hardware) -> int | None:
    """The storage volume's size. None if the default will do: half the memory, up to 30 GB."""
    needed = _known_gb(artifacts)
    if any(model.size_bytes is None for model in artifacts.models):
        # Assume that weights of unknown size fill the memory, up to the largest default volume.
        in_memory = _copies(artifacts) * hardware.memory_mib * MIB / 1e9
        needed = max(needed, min(in_memory, _USABLE_SHARE * _LARGEST_DEFAULT_GB))
    default = min(hardware.memory_mib // 2048, _LARGEST_DEFAULT_GB)
    if needed <= _USABLE_SHARE * default or not hardware.takes_volume_size:
        return None
    steps = math.ceil(round(needed / _USABLE_SHARE / _STEP_GB, 3))
    return min(steps * _STEP_GB, MAX_VOLUME_GB)


def volume_holds(size_gb: int, artifacts: Artifacts) -> bool:
    return _known_gb(artifacts) <= _USABLE_SHARE * size_gb


def check_volume(problems: Problems, given_gb: int | None, artifacts: Artifacts) -> None:
    if given_gb is not None and given_gb < (needed := _known_gb(artifacts)):
        problems.add(
            f"volume_size_gb ({given_gb}) is less than the {needed:.1f} GB that the weights take "
            "on disk; remove it, or raise it"
        )


def _known_gb(artifacts: Artifacts) -> float:
    return _copies(artifacts) * sum(model.size_bytes or 0 for model in artifacts.models) / 1e9


def _copies(artifacts: Artifacts) -> int:
    """An archive stays on the disk beside its unpacked files."""
    return 2 if artifacts.artifact.is_archive else 1
