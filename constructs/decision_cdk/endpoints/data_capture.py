"""Copies of an endpoint's requests and answers in S3."""

from dataclasses import dataclass

from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk.aws_sagemaker import CfnEndpointConfig

from decision_cdk._validation import Problems
from decision_cdk.endpoints.folder import Folder


@dataclass(frozen=True, kw_only=True)
class DataCapture:
    """SageMaker writes JSON Lines under `<prefix>/<endpoint>/<variant>/<yyyy>/<mm>/<dd>/<hh>/`."""

    bucket: s3.IBucket
    """Yours, in the stack's region."""
    prefix: str = "decision-endpoints/capture"
    """The folder in it."""
    percent: int = 100
    """The share of requests that is captured."""
    requests: bool = True
    """Whether to keep what callers send."""
    responses: bool = True
    """Whether to keep the answers."""

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_not_text("bucket", self.bucket, "s3.Bucket.from_bucket_name")
        fix = "use letters, digits and . _ = -, in folders separated by /"
        problems.check_pattern("prefix", self.prefix, r"[\w.=-]+(/[\w.=-]+)*/?", fix)
        problems.check_count("percent", self.percent, high=100, required=True)
        for prop in ("requests", "responses"):
            problems.check_flag(prop, getattr(self, prop))
        if not (self.requests or self.responses):
            problems.add("requests and responses are both False; leave out data_capture instead")
        problems.raise_if_any("DataCapture")

    def bind(
        self, execution_policy: iam.Policy, encryption_key: kms.IKey | None
    ) -> CfnEndpointConfig.DataCaptureConfigProperty:
        folder = Folder(self.bucket, self.prefix.rstrip("/"), encryption_key)
        folder.grant_write(execution_policy)
        return CfnEndpointConfig.DataCaptureConfigProperty(
            enable_capture=True,
            destination_s3_uri=folder.uri,
            initial_sampling_percentage=self.percent,
            kms_key_id=folder.key_arn,
            capture_options=[
                CfnEndpointConfig.CaptureOptionProperty(capture_mode=mode)
                for mode, wanted in (("Input", self.requests), ("Output", self.responses))
                if wanted
            ],
            # Otherwise the bodies are kept in base64.
            capture_content_type_header=CfnEndpointConfig.CaptureContentTypeHeaderProperty(
                json_content_types=["application/json"]
            ),
        )
