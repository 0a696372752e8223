"""What an endpoint keeps in S3: an asynchronous endpoint's requests and results, and captures."""

from dataclasses import dataclass, field

from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk.aws_sagemaker import CfnEndpointConfig
from constructs import Construct

from decision_cdk._deploy.keys import grant_all, key_statements
from decision_cdk._deploy.lazy import lazy_text
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._validation import Problems
from decision_cdk.artifacts import ArtifactBucket
from decision_cdk.artifacts.bucket import PrivateBucket, grant_key_of
from decision_cdk.interface.endpoint import Endpoint

_DEFAULT_RETENTION_DAYS = 7


@dataclass(frozen=True, kw_only=True)
class Asynchronous:
    """Requests wait in a queue, also while the endpoint wakes from zero instances."""

    bucket: s3.IBucket | None = None
    """For requests and results. Default: a new one, which is kept only beside a release."""
    retention_days: int | None = None
    """How long the default bucket keeps them. Default: 7."""
    timeout: Duration = field(default_factory=lambda: Duration.minutes(15))
    """For one request, up to an hour if callers allow as much. Default: 15 minutes."""
    success_topic: sns.ITopic | None = None
    """An SNS topic that is notified of each result. Default: none."""
    error_topic: sns.ITopic | None = None
    """An SNS topic that is notified of each failure. Default: none."""

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_not_text("bucket", self.bucket, "s3.Bucket.from_bucket_name")
        problems.check_count("retention_days", self.retention_days)
        if self.bucket is not None and self.retention_days is not None:
            problems.add(
                "retention_days has no effect on your own bucket; give it a lifecycle rule"
            )
        problems.check_fixed_seconds("timeout", self.timeout, 10, 3600)
        for prop in ("success_topic", "error_topic"):
            problems.check_not_text(prop, getattr(self, prop), "sns.Topic.from_topic_arn")
        problems.raise_if_any("Asynchronous")


class AsyncStorage(Construct):
    """Where the requests, results and failures of one asynchronous endpoint are kept."""

    def __init__(
        self,
        endpoint: Endpoint,
        settings: Asynchronous,
        kind: type[PrivateBucket],
        key: kms.IKey | None,
    ) -> None:
        """`kind` is the class of the default bucket."""
        super().__init__(endpoint, "Async")
        self._settings = settings
        self.bucket = settings.bucket or self._own_bucket(kind, key)
        self._input, self._output, self._failure = (
            Folder(self.bucket, f"decision-endpoints/async/{endpoint.physical_name}/{part}", key)
            for part in ("input", "output", "failure")
        )
        self.input_uri = f"{self._input.uri}/"
        """The S3 prefix that callers may write requests to."""

    def grant_call(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow writing requests, and reading their results and failures."""
        grant = self._input.grant_write(grantee).combine(self._output.grant_read(grantee))
        return grant.combine(self._failure.grant_read(grantee))

    def grant_serve(self, policy: iam.Policy) -> None:
        self._input.grant_read(policy)
        self._output.grant_write(policy)
        self._failure.grant_write(policy)
        if self._settings.bucket is None and isinstance(self.bucket, ArtifactBucket):
            # Not a dependency on the bucket's construct, which also holds users' notifications.
            self.bucket.empty_after(policy)
        for topic in filter(None, (self._settings.success_topic, self._settings.error_topic)):
            policy.add_statements(
                iam.PolicyStatement(actions=["sns:Publish"], resources=[topic.topic_arn]),
                *key_statements(topic.master_key, "kms:Decrypt", "kms:GenerateDataKey"),
            )

    def config(self, slots: int) -> CfnEndpointConfig.AsyncInferenceConfigProperty:
        success, error = self._settings.success_topic, self._settings.error_topic
        notifications = None
        if success or error:
            notifications = CfnEndpointConfig.AsyncInferenceNotificationConfigProperty(
                success_topic=success.topic_arn if success else None,
                error_topic=error.topic_arn if error else None,
            )
        return CfnEndpointConfig.AsyncInferenceConfigProperty(
            # Requests beyond the slots stay in SageMaker's queue, where scaling sees them.
            client_config=CfnEndpointConfig.AsyncInferenceClientConfigProperty(
                max_concurrent_invocations_per_instance=slots
            ),
            output_config=CfnEndpointConfig.AsyncInferenceOutputConfigProperty(
                s3_output_path=self._output.uri,
                s3_failure_path=self._failure.uri,
                kms_key_id=self._output.key_arn,
                notification_config=notifications,
            ),
        )

    def _own_bucket(self, kind: type[PrivateBucket], key: kms.IKey | None) -> s3.IBucket:
        bucket = kind(self, "Bucket", encryption_key=key)
        days = self._settings.retention_days or _DEFAULT_RETENTION_DAYS
        bucket.add_lifecycle_rule(expiration=Duration.days(days))
        return bucket


@dataclass(frozen=True, kw_only=True)
class DataCapture:
    """SageMaker writes JSON Lines under `<prefix>/<endpoint>/<variant>/<yyyy>/<mm>/<dd>/<hh>/`."""

    bucket: s3.IBucket
    """Your bucket, in the stack's region."""
    prefix: str = "decision-endpoints/capture"
    """The folder in the bucket. Default: decision-endpoints/capture."""
    percent: int = 100
    """The share of requests that is captured. Default: all."""
    requests: bool = True
    """Whether to save what callers send. Default: yes."""
    responses: bool = True
    """Whether to save the answers. Default: yes."""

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


class Folder:
    """A prefix in S3 that an endpoint or its callers use, and the permissions for that."""

    def __init__(self, bucket: s3.IBucket, prefix: str, encryption_key: kms.IKey | None) -> None:
        self._bucket = bucket
        self._objects = bucket.arn_for_objects(f"{prefix}/*")
        self._key = encryption_key
        self.key_arn = lazy_text(
            lambda: key.key_arn if (key := encryption_key or bucket.encryption_key) else None
        )
        """What SageMaker encrypts the objects that it writes here with."""
        self.uri = bucket.s3_url_for_object(prefix)

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        # Without ListBucket, S3 calls a result that is not there yet forbidden.
        return self._grant(grantee, ["s3:GetObject", "s3:ListBucket"], ["kms:Decrypt"])

    def grant_write(self, grantee: iam.IGrantable) -> iam.Grant:
        # An upload in parts decrypts too.
        return self._grant(
            grantee,
            ["s3:AbortMultipartUpload", "s3:ListBucket", "s3:PutObject"],
            ["kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:GenerateDataKey"],
        )

    def _grant(self, grantee: iam.IGrantable, actions: list[str], on_key: list[str]) -> iam.Grant:
        resources = [self._bucket.bucket_arn, self._objects]
        grant = grant_all(
            grantee,
            iam.PolicyStatement(actions=actions, resources=resources),
            *key_statements(self._key, *on_key),
        )
        grant_key_of(self._bucket, grantee, *on_key)
        acknowledge_wildcards(grantee, [self._objects], "Each request has its own object.")
        return grant
