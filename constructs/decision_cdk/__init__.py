"""AWS CDK constructs that put llama.cpp decision models on Amazon SageMaker AI."""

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
from decision_cdk.batch import DecisionBatch
from decision_cdk.endpoints.alarms import Alarms, EndpointAlarms
from decision_cdk.endpoints.asynchronous import Asynchronous
from decision_cdk.endpoints.autoscaling import EndpointAutoscaling
from decision_cdk.endpoints.chat import ChatEndpoint
from decision_cdk.endpoints.data_capture import DataCapture
from decision_cdk.endpoints.decision import DecisionEndpoint
from decision_cdk.endpoints.decision_base import DecisionEndpointBase
from decision_cdk.endpoints.deploy_check import Check
from decision_cdk.endpoints.deployment import Deployment
from decision_cdk.endpoints.endpoint import Endpoint
from decision_cdk.endpoints.engine import CacheType, EngineSettings
from decision_cdk.endpoints.hardware import DEFAULT_CPU_INSTANCE, DEFAULT_GPU_INSTANCE, Hardware
from decision_cdk.endpoints.mode import EndpointMode
from decision_cdk.endpoints.network import Network
from decision_cdk.endpoints.props import EndpointProps
from decision_cdk.endpoints.routing import PrefixAwareRouting
from decision_cdk.endpoints.scaling import Scaling, ScalingSchedule
from decision_cdk.review import EndpointDashboard
from decision_core.names import Layout

__all__ = [
    "DEFAULT_CPU_INSTANCE",
    "DEFAULT_GPU_INSTANCE",
    "Accelerator",
    "Alarms",
    "Architecture",
    "ArtifactBucket",
    "Asynchronous",
    "AwsContainer",
    "BaseImage",
    "BuildSettings",
    "CacheType",
    "ChatEndpoint",
    "Check",
    "DataCapture",
    "DecisionBatch",
    "DecisionEndpoint",
    "DecisionEndpointBase",
    "Deployment",
    "Endpoint",
    "EndpointAlarms",
    "EndpointAutoscaling",
    "EndpointDashboard",
    "EndpointMode",
    "EndpointProps",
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
    "RuntimeImage",
    "Scaling",
    "ScalingSchedule",
]
