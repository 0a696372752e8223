"""AWS CDK constructs that put llama.cpp decision models on Amazon SageMaker AI."""

from decision_cdk._deploy.build_manager import Builds
from decision_cdk._deploy.packaging import __version__ as __version__
from decision_cdk._props import explain_unknown_props
from decision_cdk._validation import InvalidProps
from decision_cdk.artifacts import (
    Accelerator,
    Architecture,
    ArtifactBucket,
    AwsContainer,
    BaseImage,
    BuildSettings,
    EngineImage,
    ImageRepository,
    Model,
    ModelArtifact,
    RuntimeImage,
)
from decision_cdk.artifacts.release import Release
from decision_cdk.batch import DecisionBatch
from decision_cdk.callers.api import DecisionApi
from decision_cdk.callers.keys import ApiKey
from decision_cdk.callers.task import DecisionTask
from decision_cdk.endpoints.autoscaling import EndpointAutoscaling
from decision_cdk.endpoints.candidate import Candidate
from decision_cdk.endpoints.chat import ChatEndpoint
from decision_cdk.endpoints.decision import DecisionEndpoint
from decision_cdk.endpoints.deployment import Deployment
from decision_cdk.endpoints.props import PrefixAwareRouting, Serverless
from decision_cdk.endpoints.scaling import Scaling, ScalingSchedule
from decision_cdk.endpoints.storage import Asynchronous, DataCapture
from decision_cdk.interface.decision_base import DecisionEndpointBase
from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.metrics import EndpointMode
from decision_cdk.monitoring.alarms import Alarms, EndpointAlarms
from decision_cdk.monitoring.dashboard import EndpointDashboard
from decision_cdk.release_build import ReleaseBuild
from decision_cdk.training.training import DecisionTraining
from decision_cdk.workloads.checks import Check
from decision_cdk.workloads.engine import CacheType, EngineSettings
from decision_cdk.workloads.hardware import DEFAULT_CPU_INSTANCE, DEFAULT_GPU_INSTANCE, Hardware
from decision_cdk.workloads.network import Network
from decision_core.names import Layout

__all__ = [
    "DEFAULT_CPU_INSTANCE",
    "DEFAULT_GPU_INSTANCE",
    "Accelerator",
    "Alarms",
    "ApiKey",
    "Architecture",
    "ArtifactBucket",
    "Asynchronous",
    "AwsContainer",
    "BaseImage",
    "BuildSettings",
    "Builds",
    "CacheType",
    "Candidate",
    "ChatEndpoint",
    "Check",
    "DataCapture",
    "DecisionApi",
    "DecisionBatch",
    "DecisionEndpoint",
    "DecisionEndpointBase",
    "DecisionTask",
    "DecisionTraining",
    "Deployment",
    "Endpoint",
    "EndpointAlarms",
    "EndpointAutoscaling",
    "EndpointDashboard",
    "EndpointMode",
    "EngineImage",
    "EngineSettings",
    "Hardware",
    "ImageRepository",
    "InvalidProps",
    "Layout",
    "Model",
    "ModelArtifact",
    "Network",
    "PrefixAwareRouting",
    "Release",
    "ReleaseBuild",
    "RuntimeImage",
    "Scaling",
    "ScalingSchedule",
    "Serverless",
]

for _exported in map(globals().get, __all__):
    if isinstance(_exported, type):
        explain_unknown_props(_exported)
