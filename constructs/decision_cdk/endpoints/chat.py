"""An OpenAI-style chat endpoint on AWS's llama.cpp container."""

from dataclasses import dataclass, field

from constructs import Construct

from decision_cdk._props import takes_props
from decision_cdk.artifacts import BaseImage
from decision_cdk.endpoints.hosted import HostedEndpoint
from decision_cdk.endpoints.props import Hosting
from decision_cdk.workloads.aws_workloads import ChatWorkload
from decision_cdk.workloads.engine import EngineSettings


@dataclass(frozen=True, kw_only=True)
class ChatEndpointProps(Hosting):
    context_tokens: int = 8192
    """The most tokens that a request's prompt and reply may have together. Default: 8192."""
    engine: EngineSettings | None = None
    """Options of llama-server. Default: fitted to the instance and the model."""
    image: BaseImage | str | None = None
    """An existing image, or its private ECR URI, to run as it is. Default: AWS's container."""
    serverless: None = field(default=None, init=False)


class ChatEndpoint(HostedEndpoint):
    """Serves chat from AWS's container, unchanged. `ChatEndpointProps` describes its keywords."""

    @takes_props(ChatEndpointProps)
    def __init__(self, scope: Construct, construct_id: str, props: ChatEndpointProps) -> None:
        engine = props.engine or EngineSettings()
        workload = ChatWorkload(props=props, engine=engine, context_tokens=props.context_tokens)
        super().__init__(scope, construct_id, workload, props)
