"""The props that both kinds of endpoint take, and what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk.aws_sagemaker import CfnEndpointConfig

from decision_cdk._validation import Problems, is_pending_lookup
from decision_cdk.artifacts import Model
from decision_cdk.endpoints.deployment import Deployment
from decision_cdk.endpoints.scaling import Scaling
from decision_cdk.endpoints.storage import Asynchronous, DataCapture
from decision_cdk.interface.metrics import EndpointMode
from decision_cdk.monitoring.alarms import Alarms
from decision_cdk.workloads.hardware import Hardware, InstanceTypes, ServerlessWorker, find_hardware
from decision_cdk.workloads.network import Network
from decision_cdk.workloads.workload import ModelProps, Workload
from decision_core.limits import USUAL_SERVERLESS_MB

_MEMORY_SIZES = range(1024, 6144 + 1, 1024)
# A container's share of a processor grows with its memory. On Lambda, this much is a whole vCPU.
_ENCODER_MIB = 2048
MAX_CONCURRENCY = 200
_REAL_TIME_SECONDS = 60
# A trained model answers in milliseconds. This leaves room for long texts.
_TRAINED_LATENCY_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class PrefixAwareRouting:
    """Sends requests that start alike to the same instance, which may have their state cached."""

    prefix_length: int = 1024
    """The bytes to compare, from the start of the body, up to 65,536. Default: 1024.

    The state must come first and be at least this long. The OpenAI route counts characters.
    """
    concurrency_threshold: int | None = None
    """Requests in flight at which another instance takes over. Default: twice the slots."""

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_count(
            "prefix_length", self.prefix_length, low=1024, high=65536, required=True
        )
        problems.check_count("concurrency_threshold", self.concurrency_threshold, high=1024)
        problems.raise_if_any("PrefixAwareRouting")


def routing_config(
    routing: PrefixAwareRouting | None, slots: int
) -> CfnEndpointConfig.RoutingConfigProperty:
    if routing is None:
        return CfnEndpointConfig.RoutingConfigProperty(
            routing_strategy="LEAST_OUTSTANDING_REQUESTS"
        )
    return CfnEndpointConfig.RoutingConfigProperty(
        routing_strategy="PREFIX_AWARE",
        prefix_aware_routing_config=CfnEndpointConfig.PrefixAwareRoutingConfigProperty(
            prefix_length=routing.prefix_length,
            # Waiting for one request is quicker than reading a long state again elsewhere.
            concurrency_threshold=routing.concurrency_threshold or 2 * slots,
        ),
    )


@dataclass(frozen=True, kw_only=True)
class Serverless:
    """Containers start when requests arrive. **They have no network isolation**, and no GPU."""

    memory_mib: int | None = None
    """1024 to 6144, in steps of 1024. Above 3072, a new account needs a higher quota.

    Default: 2048 for a trained model or a small ranker, 3072 for others that fit, or else 6144.
    """
    max_concurrency: int = 5
    """The most requests at once, up to 200. Many accounts have a quota of 10. Default: 5."""
    provisioned_concurrency: int = 0
    """Containers that are kept warm, and are paid for while idle. Default: none."""

    def __post_init__(self) -> None:
        problems = Problems()
        memory = self.memory_mib
        is_size = isinstance(memory, int) and memory in _MEMORY_SIZES
        if memory is not None and problems.check_known("memory_mib", memory) and not is_size:
            sizes = ", ".join(map(str, _MEMORY_SIZES))
            problems.add(f"memory_mib ({memory!r}) is not valid; use one of {sizes}")
        most, warm = self.max_concurrency, self.provisioned_concurrency
        problems.check_count("max_concurrency", most, high=MAX_CONCURRENCY, required=True)
        problems.check_count("provisioned_concurrency", warm, low=0, required=True)
        problems.raise_if_any("Serverless")
        if warm > most:
            problems.add(
                f"provisioned_concurrency ({warm}) is above max_concurrency ({most}); raise that"
            )
        problems.raise_if_any("Serverless")

    def worker_for(self, workload: Workload) -> ServerlessWorker:
        if self.memory_mib:
            return ServerlessWorker(memory_mib=self.memory_mib)
        small = [_ENCODER_MIB] if workload.has_only_encoders else []
        for size in (*small, USUAL_SERVERLESS_MB):
            if workload.has_room(worker := ServerlessWorker(memory_mib=size)):
                return worker
        return ServerlessWorker(memory_mib=_MEMORY_SIZES[-1])


@dataclass(frozen=True, kw_only=True)
class Hosting(ModelProps):
    """Fields hold what the user gave, and the `effective_*` properties add the defaults."""

    instance_type: InstanceTypes | None = None
    """A type, its `Hardware`, or up to five to try in order. Default: the model's own type."""
    endpoint_name: str | None = None
    """A new name replaces the endpoint. Default: made from the stack and the construct's path."""
    scaling: Scaling | None = None
    """The size of the fleet. Default: 1 to 2 instances, or 0 to 2 if asynchronous."""
    deployment: Deployment | None = None
    """How an update moves traffic. Default: blue/green, rolled back on errors or slow answers."""
    asynchronous: Asynchronous | None = None
    """Queues requests, and writes the results to S3. Default: callers wait for their answers."""
    serverless: Serverless | None = None
    """Runs with no idle cost, but also with no network isolation. Default: runs on instances."""
    routing: PrefixAwareRouting | None = None
    """Sends requests that start alike to one instance. Default: to the least busy instance."""
    alarms: Alarms | bool = True
    """Thresholds and a topic, or False for only the rollback alarms. Default: on, with no topic."""
    dashboard: bool = False
    """Adds a CloudWatch dashboard. Default: none."""
    data_capture: DataCapture | None = None
    """Saves requests and answers in S3. Default: they are saved only beside a candidate."""
    network: Network | None = None
    """The instances' VPC. The container has no network in any case. Default: outside your VPCs."""
    encryption_key: kms.IKey | None = None
    """For the volume, the logs, captures and asynchronous results. Default: AWS's keys."""
    role: iam.IRole | None = None
    """SageMaker's execution role, which gets one policy with what it needs. Default: a new role."""
    permissions_boundary: iam.IManagedPolicy | None = None
    """For every role that the endpoint and its builds create. Default: that of `builds`."""
    log_removal_policy: RemovalPolicy | None = None
    """`RETAIN` keeps the endpoint's logs when the stack is deleted. Default: `DESTROY`."""
    startup_timeout: Duration | None = None
    """How long the container may take to load the model, up to an hour. Default: 15 minutes."""
    download_timeout: Duration | None = None
    """How long SageMaker may take to fetch the weights, up to an hour. Default: 30 minutes."""
    capacity_timeout: Duration | None = None
    """How long to look for one of several instance types, 5 to 60 minutes. Default: SageMaker's."""
    volume_size_gb: int | None = None
    """The storage volume, on types without a local disk. Default: enough for the weights."""
    template_parameters: bool = False
    """With `release`, makes parameters of the name, the size and the alarm topic. Default: off."""

    @cached_property
    def effective_scaling(self) -> Scaling:
        return self.scaling or (Scaling(min_instances=0) if self.asynchronous else Scaling())

    @cached_property
    def effective_deployment(self) -> Deployment:
        return self.deployment or Deployment.blue_green()

    @cached_property
    def effective_alarms(self) -> Alarms:
        return self.alarms if isinstance(self.alarms, Alarms) else Alarms()

    @property
    def given_name(self) -> str | None:
        """None for a lookup that has not run, whose placeholder the CDK's validator refuses."""
        return None if is_pending_lookup(self.endpoint_name) else self.endpoint_name

    @property
    def startup_seconds(self) -> float:
        return self.startup_timeout.to_seconds() if self.startup_timeout else 15 * 60

    @property
    def download_seconds(self) -> float:
        return self.download_timeout.to_seconds() if self.download_timeout else 30 * 60

    @property
    def request_seconds(self) -> float:
        """How long SageMaker waits for the container to answer."""
        return self.asynchronous.timeout.to_seconds() if self.asynchronous else _REAL_TIME_SECONDS

    @property
    def mode(self) -> EndpointMode:
        if self.serverless is not None:
            return EndpointMode.SERVERLESS
        if self.asynchronous:
            return EndpointMode.ASYNCHRONOUS
        reaches_zero = self.effective_scaling.min_size == 0
        return EndpointMode.COMPONENT if reaches_zero else EndpointMode.REAL_TIME

    @property
    def has_fleet(self) -> bool:
        """Whether an update of the Endpoint replaces instances, under a deployment policy."""
        return self.mode in (EndpointMode.REAL_TIME, EndpointMode.ASYNCHRONOUS)

    @property
    def retains_size(self) -> bool:
        """Whether an update starts the new fleet at the size that the old one has scaled to."""
        return self.has_fleet and self.effective_scaling.is_automatic

    @property
    def retainable_sizes(self) -> tuple[int, int | None] | None:
        """The range of sizes that an update may retain, or None if any size will do.

        An update needs at least one instance, so that the new container starts, and enough for
        the deployment policy's step.
        """
        deployment = self.effective_deployment
        is_limited = self.asynchronous or deployment.has_steps
        return deployment.fleet_sizes if is_limited and self.retains_size else None

    def latency_limit(self, models: Sequence[Model]) -> float:
        """The seconds that a request to these models may take before an alarm fires."""
        if latency := self.effective_alarms.latency:
            return latency.to_milliseconds() / 1000
        # A long ranking takes many seconds, so a ranker keeps the usual threshold.
        if all(model.is_trained for model in models) and not self.asynchronous:
            return _TRAINED_LATENCY_SECONDS
        return 0.75 * self.request_seconds

    def find_hardware(self, workload: Workload, problems: Problems) -> Hardware | None:
        if self.serverless is None:
            return find_hardware(self.instance_type, workload.default_instance_type, problems)
        example = "Serverless() or Serverless(memory_mib=2048)"
        is_valid = problems.check_type("serverless", self.serverless, Serverless, example)
        return self.serverless.worker_for(workload) if is_valid else None
