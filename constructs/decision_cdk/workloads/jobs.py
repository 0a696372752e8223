"""What batch jobs and training jobs have in common: a role, a data folder and a log group."""

from dataclasses import dataclass

import jsii
from aws_cdk import Names, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from constructs import Construct

from decision_cdk._deploy.keys import grant_all, job_key_statements
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._validation import Problems
from decision_cdk.artifacts.bucket import with_key_of
from decision_cdk.workloads.execution_role import ExecutionRole
from decision_cdk.workloads.hardware import Hardware, find_hardware
from decision_cdk.workloads.network import Network


@dataclass(frozen=True, kw_only=True)
class JobProps:
    role: iam.IRole | None = None
    """SageMaker's execution role, which gets one policy with what it needs. Default: a new role."""
    network: Network | None = None
    """The VPC of the jobs' instances, which needs a route to S3. Default: outside your VPCs."""
    data_bucket: s3.IBucket | None = None
    """For the jobs' input and results. Its KMS key is the jobs' key too.

    Default: a new bucket that outlives the stack. A `DecisionBatch` without a release uses the
    stack's `ArtifactBucket` instead, which is emptied with the stack.
    """


@jsii.implements(iam.IGrantable)
class JobResources(Construct):
    """Grants to it go to the jobs' execution role."""

    @property
    def grant_principal(self) -> iam.IPrincipal:
        return self.role.grant_principal

    def _unique_name(self) -> str:
        return Names.unique_resource_name(self, max_length=63, separator="-").lower()

    def _check_job_props(self, problems: Problems, props: JobProps) -> None:
        problems.check_not_text("data_bucket", props.data_bucket, "s3.Bucket.from_bucket_name")
        problems.check_bucket_region(self, "data_bucket", props.data_bucket)
        problems.check_not_text("role", props.role, "iam.Role.from_role_arn")
        problems.check_type("network", props.network, Network | None, "Network(vpc=vpc)")

    def _use_folder(self, bucket: s3.IBucket, prefix: str) -> None:
        self.data_bucket = bucket
        self.data_uri = bucket.s3_url_for_object(prefix)
        self._data_arn = bucket.arn_for_objects(f"{prefix}*")

    def _add_role(self, role: iam.IRole | None, log_group_name: str) -> ExecutionRole:
        # All of the account's jobs share this group, so the stack only imports it.
        self.log_group = logs.LogGroup.from_log_group_name(self, "Logs", log_group_name)
        execution = ExecutionRole(self, role, self.log_group.log_group_arn)
        self.role = execution.role
        return execution

    def _jobs_arn(self, kind: str) -> str:
        """Matches the names that the `decisions` command gives its jobs."""
        return Stack.of(self).format_arn(service="sagemaker", resource=f"{kind}/decisions-*")

    def _grant_run(
        self, grantee: iam.IGrantable, statements: list[iam.PolicyStatement], wildcards: list[str]
    ) -> iam.Grant:
        group = self.log_group.log_group_arn
        read_logs = iam.PolicyStatement(actions=["logs:FilterLogEvents"], resources=[group])
        reason = "Jobs and their log streams are named when they are started."
        acknowledge_wildcards(grantee, [*wildcards, group], reason)
        return grant_all(grantee, *statements, read_logs).combine(self._grant_data(grantee))

    def _grant_data(self, grantee: iam.IGrantable, *more_actions: str) -> iam.Grant:
        actions = ["s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject", *more_actions]
        grant = grant_all(
            grantee,
            iam.PolicyStatement(actions=actions, resources=[self._data_arn]),
            iam.PolicyStatement(actions=["s3:ListBucket"], resources=[self.data_bucket.bucket_arn]),
        )
        acknowledge_wildcards(grantee, [self._data_arn], "Each job has a folder here.")
        with_key_of(self.data_bucket, lambda key: grant_all(grantee, *job_key_statements(key)))
        return grant


def job_hardware(given: str | Hardware | None, default: str, problems: Problems) -> Hardware | None:
    if isinstance(given, list | tuple):
        problems.add(f"instance_type ({given!r}) is a pool, which a job lacks; name one")
        return None
    return find_hardware(given, default, problems)
