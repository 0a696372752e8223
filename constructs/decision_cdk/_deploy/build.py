"""A CodeBuild project that runs one of our scripts, and the resource that waits for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from aws_cdk import CustomResource, Duration, Names, Stack
from aws_cdk import aws_codebuild as codebuild
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct, IDependable

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.packaging import gather
from decision_cdk._deploy.providers import ArtifactProvider
from decision_cdk._deploy.sharing import fingerprint, once_per_stack
from decision_cdk._nag import acknowledge, acknowledge_wildcards
from decision_cdk._validation import InvalidProps

# Their sum is under the handler's deadline. New accounts cut builds at 45 minutes in any case.
_BUILD_TIMEOUT = Duration.minutes(45)
_QUEUE_TIMEOUT = Duration.minutes(10)


@dataclass(frozen=True, kw_only=True)
class BuildProps:
    role: iam.IRole | None = None
    """The build's role, which gets a policy with what it needs. Default: a new role."""
    log_retention: logs.RetentionDays | None = None
    """For the stack's build logs, where the longest that is asked for wins. Default: one month."""
    builds: BuildSettings | None = None
    """Sets the stack's build settings, as `Builds.of(stack).apply` does. Default: the stack's."""


class Build(Construct):
    """Runs the package `script`, with `packages` beside it and its input in `$JOB`."""

    @staticmethod
    def shared(
        scope: Construct, construct_id: str, create: Callable[[Stack, str], "Build"]
    ) -> "Build":
        """The stack's build with this id, which is remade if the stack's settings have changed."""
        build = once_per_stack(scope, construct_id, create)
        if build._settings != replace(build._manager.settings, tags={}):
            Stack.of(scope).node.try_remove_child(construct_id)
            return once_per_stack(scope, construct_id, create)
        return build

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        description: str,
        script: str,
        packages: Sequence[str] = (),
        script_needs: Sequence[iam.PolicyStatement],
        variables: Mapping[str, str] | None = None,
        build_image: codebuild.IBuildImage = codebuild.LinuxBuildImage.AMAZON_LINUX_2023_5,
        compute_type: codebuild.ComputeType,
        needs_docker: bool = False,
        props: BuildProps,
    ) -> None:
        super().__init__(scope, construct_id)
        self._provider = ArtifactProvider.shared(self, props.log_retention)
        self._manager = BuildManager.of(self)
        self._manager.apply_tags_and_boundary(self)
        self._settings = replace(self._manager.settings, tags={})
        self._handler_policy: iam.Policy | None = None
        role = props.role or self._manager.settings.role
        self.log_group = self._provider.log_group
        self.source = s3_assets.Asset(self, "Source", path=gather(self, script, *packages))
        module = script.rpartition(".")[2]
        self.source_location = f"{self.source.s3_bucket_name}/{self.source.s3_object_key}"
        self.role = role or iam.Role(
            self, "Role", assumed_by=iam.ServicePrincipal("codebuild.amazonaws.com")
        )
        self.policy = self._new_policy(self, "Policy") if role is None else self._policy_on(role)
        self.policy.add_statements(*self._read_source(), *script_needs)
        self.project = codebuild.Project(
            self,
            "Project",
            description=description,
            role=self.role if role is None else self._immutable(role),
            build_spec=_build_spec(module),
            environment=codebuild.BuildEnvironment(
                build_image=build_image,
                compute_type=compute_type,
                environment_variables={
                    name: codebuild.BuildEnvironmentVariable(value=value)
                    for name, value in (variables or {}).items()
                }
                or None,
                privileged=needs_docker,
            ),
            logging=codebuild.LoggingOptions(
                cloud_watch=codebuild.CloudWatchLoggingOptions(
                    log_group=self.log_group, prefix=f"builds/{module.lstrip('_')}"
                )
            ),
            timeout=_BUILD_TIMEOUT,
            queued_timeout=_QUEUE_TIMEOUT,
            grant_report_group_permissions=False,
        )
        # Source.s3 would also let the build list every asset of the account.
        resource = cast(codebuild.CfnProject, self.project.node.default_child)
        resource.add_property_override("Source.Type", "S3")
        resource.add_property_override("Source.Location", self.source_location)
        # A role's ARN does not wait for its policies. The user's role is left out, as its own
        # policy may refer to the endpoint that waits for this build.
        self._permissions: list[IDependable] = [self.policy] if role else [self.policy, self.role]
        self._apply_settings(resource)
        self._acknowledge_findings()

    def run(
        self,
        construct_id: str,
        *,
        resource_type: str,
        properties: Mapping[str, str],
        handler_needs: Sequence[iam.PolicyStatement] = (),
        scope: Construct | None = None,
    ) -> CustomResource:
        """The resource that starts the build and completes with it."""
        control = iam.PolicyStatement(
            actions=[
                "codebuild:BatchGetBuilds",
                "codebuild:ListBuildsForProject",
                "codebuild:StartBuild",
                "codebuild:StopBuild",
            ],
            resources=[self.project.project_arn],
        )
        if self._handler_policy is None:
            needs = [control, *handler_needs]
            self._handler_policy = self._provider.add_policy(self, "HandlerPolicy", needs)
        # The report of `Role.customize_roles` copies a policy as it is when it is attached.
        self.role.attach_inline_policy(self.policy)
        return self._provider.add_resource(
            scope or self,
            construct_id,
            resource_type=resource_type,
            properties={"ProjectName": self.project.project_name, **properties},
            after=[self._handler_policy, *self._permissions],
        )

    def resize(self, compute_type: codebuild.ComputeType) -> None:
        project = cast(codebuild.CfnProject, self.project.node.default_child)
        project.add_property_override("Environment.ComputeType", compute_type)

    def _new_policy(
        self, scope: Construct, construct_id: str, name: str | None = None
    ) -> iam.Policy:
        write_logs = iam.PolicyStatement(
            actions=["logs:CreateLogStream", "logs:PutLogEvents"],
            resources=[self.log_group.log_group_arn],
        )
        document = iam.PolicyDocument(statements=[write_logs], minimize=True)
        policy = iam.Policy(scope, construct_id, policy_name=name, document=document)
        self._manager.when_set(lambda _: self._manager.grant_build(policy))
        return policy

    def _policy_on(self, role: iam.IRole) -> iam.Policy:
        """A separate policy, which builds can wait for. They share it, to fit IAM's size limit."""
        # Stacks that share a role would overwrite each other's policy under CDK's default name.
        owner = Names.unique_resource_name(self._manager, max_length=90)
        given = fingerprint(self, role.node.path)
        return once_per_stack(
            self,
            f"DecisionBuildPolicy{given}",
            lambda stack, name: self._new_policy(stack, name, f"{owner}{given}-{stack.region}"),
        )

    def _read_source(self) -> list[iam.PolicyStatement]:
        assets = self.source.bucket
        return [
            iam.PolicyStatement(
                actions=["s3:GetObject", "s3:GetObjectVersion"],
                resources=[assets.arn_for_objects(self.source.s3_object_key)],
            ),
            iam.PolicyStatement(
                actions=["s3:GetBucketAcl", "s3:GetBucketLocation"], resources=[assets.bucket_arn]
            ),
        ]

    def _apply_settings(self, project: codebuild.CfnProject) -> None:
        # Not through Project's props, whose grants are too wide and never reach the user's role.
        settings = self._manager.settings
        if settings.encryption_key is not None:
            project.encryption_key = settings.encryption_key.key_arn
        if settings.vpc is not None:
            subnets = settings.selected_subnets()
            project.vpc_config = codebuild.CfnProject.VpcConfigProperty(
                vpc_id=settings.vpc.vpc_id,
                subnets=subnets.subnet_ids,
                security_group_ids=self._manager.security_group_ids,
            )
            # CreateProject uses the role to check the network.
            project.node.add_dependency(self.policy, subnets.internet_connectivity_established)

    def _immutable(self, role: iam.IRole) -> iam.IRole:
        # Keeps CDK's default grants, which the build does not need, off the user's role.
        return iam.Role.from_role_arn(self, "GivenRole", role.role_arn, mutable=False)

    def _acknowledge_findings(self) -> None:
        acknowledge(self.project, "AwsSolutions-CB4", "The project has no artifacts to encrypt.")
        default_logs = Stack.of(self).format_arn(
            service="logs", resource=f"log-group:/aws/codebuild/{self.project.project_name}:*"
        )
        acknowledge_wildcards(
            self, [default_logs], "CDK lets every project write streams of its default log group."
        )


def _build_spec(script: str) -> codebuild.BuildSpec:
    return codebuild.BuildSpec.from_object(
        {
            "version": "0.2",
            "phases": {
                # Part of the build image, boto3 included: nothing is downloaded.
                "install": {"runtime-versions": {"python": "3.12"}},
                "build": {"commands": [f"python3 -u -m {script}"]},
            },
        }
    )


class Built(Construct):
    """Something that a build makes. If the stack's settings come later, the build is remade."""

    _is_used_by_app = False

    @property
    def project(self) -> codebuild.Project:
        self._is_used_by_app = True
        return self._build.project

    @property
    def role(self) -> iam.IRole:
        self._is_used_by_app = True
        return self._build.role

    @property
    def log_group(self) -> logs.LogGroup:
        return self._build.log_group

    def _new_build(self) -> Build:
        """Add the child "Build", with the stack's current settings."""
        raise NotImplementedError

    def _add_build(self) -> None:
        self._build = self._new_build()
        if not (manager := BuildManager.of(self)).is_set:
            manager.when_set(self._replace_build)

    def _replace_build(self, settings: BuildSettings) -> None:
        if replace(settings, tags={}) == BuildSettings():
            return
        if self._is_used_by_app:
            raise InvalidProps(
                f"{self.node.path}: the app has used this build's role or project, which the "
                "stack's BuildSettings would now replace; apply the settings before that line"
            )
        self.node.try_remove_child("Build")
        self._build = self._new_build()
