"""An endpoint that answers "which of these options?" with probabilities."""

from collections.abc import Sequence
from os import PathLike
from typing import Unpack

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_s3 as s3
from constructs import Construct

from decision_cdk._validation import InvalidProps
from decision_cdk.artifacts import BaseImage, Model, ModelArtifact, RuntimeImage
from decision_cdk.endpoints.decision_base import DecisionEndpointBase
from decision_cdk.endpoints.deploy_check import Check
from decision_cdk.endpoints.engine import EngineSettings
from decision_cdk.endpoints.hosted import HostedEndpoint
from decision_cdk.endpoints.model_workload import weights_of
from decision_cdk.endpoints.props import EndpointProps
from decision_cdk.endpoints.runtime_settings import RuntimeSettings
from decision_cdk.endpoints.runtime_workload import RuntimeWorkload
from decision_cdk.endpoints.strands_workload import StrandsWorkload
from decision_core.names import Layout, Metric


class DecisionEndpoint(HostedEndpoint, DecisionEndpointBase):
    """Serves decisions, and chat, from an image that CodeBuild makes during the deploy.

    A Strands Decider model runs on AWS's own container, which takes none of the runtime's props.
    """

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        model: Model | ModelArtifact = Model.QWEN3_5_4B,
        accept_licence: str | None = None,
        checks: Sequence[Check] = (),
        calibration: str | PathLike[str] | None = None,
        instruction: str | None = None,
        layout: Layout = Layout.STATE_FIRST,
        orders: int = 1,
        repeatable: bool = False,
        cache_mib: int | None = None,
        max_tokens: int = RuntimeSettings.max_tokens,
        max_questions: int | None = None,
        max_request_tokens: int | None = None,
        max_shared_decisions: int | None = None,
        max_body_bytes: int | None = None,
        engine: EngineSettings | None = None,
        recent_engine: bool = False,
        bucket: s3.IBucket | None = None,
        archive: bool = False,
        repository: ecr.IRepository | None = None,
        image: RuntimeImage | BaseImage | str | None = None,
        base_image_uri: str | None = None,
        base_image_refresh: str | None = None,
        **props: Unpack[EndpointProps],
    ) -> None:
        """
        :param model: The weights, or an artifact that already stages them.
        :param accept_licence: The model's licence, where that forbids commercial use.
        :param checks: Decisions that each new instance must get right before it takes traffic.
        :param calibration: The path of a file from `decisions calibrate`.
        :param instruction: Replaces the system text of every decision. At most 1024 bytes.
        :param layout: QUESTION_FIRST is faster for one fixed question, and can cost accuracy.
        :param orders: Average each question over this many orders of its options.
        :param repeatable: One slot and no reuse, so that a request always gives the same figures.
        :param cache_mib: Memory for saved prefixes. Default: fitted to the instance and the model.
        :param max_tokens: The longest prompt of one decision. Longer ones are refused.
        :param max_questions: The most questions in one System One request. Default: the runtime's.
        :param max_request_tokens: Shared evenly by a request's decisions. Default: 2 * max_tokens.
        :param max_shared_decisions: The most decisions in one request. Default: the runtime's.
        :param max_body_bytes: The largest request body. Default: the runtime's.
        :param engine: Options of llama-server. Default: fitted to the instance and the model.
        :param recent_engine: Compile llama.cpp for an instruct model too, as for a native one.
        :param bucket: Where to stage the weights. Default: one bucket for the stack.
        :param archive: Stage the weights as model.tar.gz.
        :param repository: Where to push the image. Default: one repository for the stack.
        :param image: An existing runtime image, or its private ECR URI. Nothing is then built.
        :param base_image_uri: A private ECR image to build on in place of AWS's.
        :param base_image_refresh: Any text. Change it to look up the base image's tag again.
        :param props: Instance type, scaling, deployment, alarms and more: see EndpointProps.
        """
        weights = weights_of(model)
        workload = (StrandsWorkload if weights and weights.is_strands else RuntimeWorkload)(
            model=model,
            bucket=bucket,
            archive=archive,
            image=image,
            base_image_uri=base_image_uri,
            base_image_refresh=base_image_refresh,
            log_retention=props.get("log_retention"),
            settings=RuntimeSettings(
                accept_licence=accept_licence,
                checks=checks or (),
                calibration=calibration,
                instruction=instruction,
                layout=layout,
                orders=orders,
                repeatable=repeatable,
                cache_mib=cache_mib,
                max_tokens=max_tokens,
                max_questions=max_questions,
                max_request_tokens=max_request_tokens,
                max_shared_decisions=max_shared_decisions,
                max_body_bytes=max_body_bytes,
                engine=EngineSettings() if engine is None else engine,
                recent_engine=recent_engine,
                repository=repository,
            ),
        )
        super().__init__(scope, construct_id, workload=workload, **props)

    def _review_rate(self) -> cloudwatch.IMetric:
        # One minute holds too few answers for a share.
        return self.metric_review_rate(period=Duration.minutes(15))

    def _runtime_metric(
        self, metric: Metric, statistic: str, period: Duration | None
    ) -> cloudwatch.Metric:
        if self.model_artifact.model.is_strands:
            raise InvalidProps(
                f"{self.node.path}: Strands Decider's container does not report {metric}; "
                "use SageMaker's metrics, such as metric_invocations"
            )
        return super()._runtime_metric(metric, statistic, period)
