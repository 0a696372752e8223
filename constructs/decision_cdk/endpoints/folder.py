"""A prefix in S3 that an endpoint or its callers use, and the rights that this takes."""

from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3

from decision_cdk._deploy.keys import grant_all, key_use
from decision_cdk._deploy.lazy import lazy_text
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk.artifacts.bucket import grant_key_of


class Folder:
    """Grants go to the grantee alone, so a bucket or key from another stack causes no cycle."""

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
            *key_use(self._key, *on_key),
        )
        grant_key_of(self._bucket, grantee, *on_key)
        acknowledge_wildcards(grantee, [self._objects], "Each request has its own object.")
        return grant
