"""The bucket that holds staged weights."""

from collections.abc import Callable
from typing import Self, cast

from aws_cdk import CfnDeletionPolicy, Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.keys import grant_all, key_statements, require_usable_key
from decision_cdk._deploy.lazy import lazy_text
from decision_cdk._deploy.providers import ArtifactProvider
from decision_cdk._deploy.sharing import once_per_stack, root_stack
from decision_cdk._nag import acknowledge, acknowledge_wildcards
from decision_core.provisioning.release import MODELS_FOLDER


class PrivateBucket(s3.Bucket):
    """Encrypted and TLS-only. Without a function to empty it, it must outlive its stack."""

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        encryption_key: kms.IKey | None = None,
        server_access_logs_bucket: s3.IBucket | None = None,
        removal_policy: RemovalPolicy = RemovalPolicy.RETAIN,
    ) -> None:
        manager = BuildManager.of(scope)
        self._key = encryption_key = encryption_key or manager.settings.encryption_key
        has_key = encryption_key is not None
        super().__init__(
            scope,
            construct_id,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.KMS if has_key else s3.BucketEncryption.S3_MANAGED,
            encryption_key=encryption_key,
            bucket_key_enabled=has_key or None,
            enforce_ssl=True,
            # The parts of an upload that a stopped build left behind are billed.
            lifecycle_rules=[
                s3.LifecycleRule(abort_incomplete_multipart_upload_after=Duration.days(1))
            ],
            server_access_logs_bucket=server_access_logs_bucket,
            removal_policy=removal_policy,
        )
        manager.apply_tags_and_boundary(self)
        manager.when_set(self._apply_key)
        manager.when_kept(self._keep)
        if removal_policy is RemovalPolicy.RETAIN:
            self._keep()
        if server_access_logs_bucket is None:
            acknowledge(
                cast(s3.CfnBucket, self.node.default_child),
                "AwsSolutions-S1",
                "Holds copies of weights, or requests and results in passing; access logs would "
                "need a second bucket that outlives the stack. Pass a bucket that has them.",
            )

    @property
    def encryption_key(self) -> kms.IKey | None:
        return self._key

    def _keep(self) -> None:
        """Retain the bucket and its policy, which demands TLS and lets other accounts read."""
        self.apply_removal_policy(RemovalPolicy.RETAIN)
        cast(s3.BucketPolicy, self.policy).apply_removal_policy(RemovalPolicy.RETAIN)

    def _apply_key(self, settings: BuildSettings) -> None:
        if self._key is None and settings.encryption_key is not None:
            self._key = settings.encryption_key
            with_key = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": self._key.key_arn}
            cast(s3.CfnBucket, self.node.default_child).add_property_override(
                "BucketEncryption.ServerSideEncryptionConfiguration",
                [{"BucketKeyEnabled": True, "ServerSideEncryptionByDefault": with_key}],
            )


class ArtifactBucket(PrivateBucket):
    """A private, encrypted, TLS-only bucket in which nothing expires.

    :param encryption_key: Your KMS key. Default: that of `builds`, or keys that S3 manages.
    :param server_access_logs_bucket: Where S3 logs requests. Default: nowhere.
    :param removal_policy: RETAIN keeps it. Default: it is emptied and deleted with the stack.
    :param builds: Sets the stack's build settings. Default: those that the stack has.
    """

    @classmethod
    def shared(cls, scope: Construct, *, builds: BuildSettings | None = None) -> Self:
        """The one bucket of `scope`'s stack."""
        BuildManager.of(scope, builds)
        return once_per_stack(scope, "DecisionArtifacts", cls)

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        encryption_key: kms.IKey | None = None,
        server_access_logs_bucket: s3.IBucket | None = None,
        removal_policy: RemovalPolicy = RemovalPolicy.DESTROY,
        builds: BuildSettings | None = None,
    ) -> None:
        require_usable_key(scope, "ArtifactBucket", encryption_key)
        BuildManager.of(scope, builds)
        super().__init__(
            scope,
            construct_id,
            encryption_key=encryption_key,
            server_access_logs_bucket=server_access_logs_bucket,
            removal_policy=removal_policy,
        )
        resource = cast(s3.CfnBucket, self.node.default_child)
        objects = self.arn_for_objects("*")
        provider = ArtifactProvider.shared(self)
        emptying = iam.PolicyStatement(
            actions=["s3:DeleteObject", "s3:DeleteObjectVersion", "s3:ListBucketVersions"],
            resources=[self.bucket_arn, objects],
        )
        # Read at synth, so that a later apply_removal_policy(RETAIN) keeps the objects as well.
        is_deleted = lazy_text(
            lambda: str(resource.cfn_options.deletion_policy == CfnDeletionPolicy.DELETE).lower()
        )
        manager, root_id = BuildManager.of(self), root_stack(self).stack_id
        # To tell a rollback, which may stop keeping the bucket, from a deploy.
        looking = iam.PolicyStatement(
            actions=["cloudformation:DescribeStacks"], resources=[root_id]
        )
        self._contents = provider.add_resource(
            self,
            "Contents",
            resource_type="Custom::BucketContents",
            properties={
                "BucketName": self.bucket_name,
                "EmptyOnDelete": is_deleted,
                "MayStopKeeping": lazy_text(lambda: str(manager.may_stop_keeping).lower()),
                "RootStackId": root_id,
            },
            after=[provider.add_policy(self, "HandlerPolicy", [emptying, looking])],
        )
        acknowledge_wildcards(self, [objects], "The bucket is emptied before it is deleted.")

    def empty_after(self, writer: Construct) -> None:
        """Empty the bucket only once `writer` has been deleted."""
        writer.node.add_dependency(self._contents)


def grant_models(bucket: s3.IBucket, grantee: iam.IGrantable) -> iam.Grant:
    """Allow reading every model in the bucket, because during an update two are in use."""
    models = bucket.arn_for_objects(f"{MODELS_FOLDER}/*")
    read = iam.PolicyStatement(
        actions=["s3:GetObject", "s3:ListBucket"], resources=[bucket.bucket_arn, models]
    )
    grant = grant_all(grantee, read)
    grant_key_of(bucket, grantee, "kms:Decrypt")
    # The finding's id names our prefix, so this hides nothing else of the grantee's.
    acknowledge_wildcards(grantee, [models], "An update reads the old and the new model.")
    return grant


def with_key_of(bucket: s3.IBucket, step: Callable[[kms.IKey], object]) -> None:
    """Run `step` if the bucket has a key, or when the stack's settings give it one."""
    if bucket.encryption_key is not None:
        step(bucket.encryption_key)
    elif isinstance(bucket, PrivateBucket):
        BuildManager.of(bucket).when_set(lambda _: bucket._key and step(bucket._key))


def grant_key_of(bucket: s3.IBucket, grantee: iam.IGrantable, *actions: str) -> None:
    with_key_of(bucket, lambda key: grant_all(grantee, *key_statements(key, *actions)))
