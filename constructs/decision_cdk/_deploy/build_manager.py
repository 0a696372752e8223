"""Applies a stack's `BuildSettings` to the roles, logs and networks of its builds and functions."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Self, cast

import jsii
from aws_cdk import Stack, Tags
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct, IValidation

from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.keys import log_key_statements, require_usable_key, share_key_with_logs
from decision_cdk._deploy.sharing import fingerprint, once_per_stack
from decision_cdk._deploy.subnets import warn_without_route_to_s3
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._validation import InvalidProps, is_known

_INTERFACES = ["ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface"]
_DESCRIBE = ["ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets"]
_NO_RESOURCE = "The service makes network interfaces whose ids are not known in advance."


class Builds:
    """The builds of one stack, and the functions, bucket and repository that go with them."""

    def __init__(self, scope: Construct) -> None:
        """:param scope: The stack, or any construct in it."""
        self._scope = scope

    @classmethod
    def of(cls, scope: Construct) -> Self:
        """The builds of the stack that `scope` is in."""
        return cls(scope)

    def apply(self, settings: BuildSettings) -> None:
        """Set them for the whole stack, whether its endpoints are made before or after this."""
        BuildManager.of(self._scope, settings)

    def keep_artifacts(self, keep: bool = True) -> None:
        """Make the stack's buckets and repositories outlive it, as those of a release must.

        Once they are kept, a deploy that would no longer keep them fails, unless `keep` is False.
        """
        if keep:
            BuildManager.of(self._scope).keep_artifacts()
        else:
            BuildManager.of(self._scope).may_stop_keeping = True


@jsii.implements(IValidation)
class BuildManager(Construct):
    """Holds a stack's build settings, and applies them to its builds and functions.

    The settings may arrive after the constructs that follow them, so those use `when_set`.
    """

    @classmethod
    def of(cls, scope: Construct, builds: BuildSettings | None = None) -> Self:
        if not isinstance(builds, BuildSettings | None):
            raise InvalidProps(
                f"{scope.node.path}: builds ({builds!r}) is not valid; "
                "write it like BuildSettings(vpc=vpc)"
            )
        manager = once_per_stack(scope, "DecisionBuildSite", cls)
        if builds is not None:
            manager._use(builds, scope.node.path)
        return manager

    def __init__(self, scope: Construct, construct_id: str) -> None:
        super().__init__(scope, construct_id)
        self.settings = BuildSettings()
        self._given_by: str | None = None
        self._on_settings: list[Callable[[BuildSettings], object]] = []
        self.may_stop_keeping = False
        self._keeps = False
        self._on_keep: list[Callable[[], object]] = []
        self._bounded: list[Construct] = []
        self._stack_boundaries: list[iam.IManagedPolicy] = []
        self._endpoint_boundaries: list[iam.IManagedPolicy] = []
        self.node.add_validation(self)
        self.apply_tags_and_boundary(self)
        self.when_set(lambda settings: share_key_with_logs(self, settings.encryption_key))
        self.when_set(self._check_route)

    @property
    def is_set(self) -> bool:
        return self._given_by is not None

    def when_set(self, step: Callable[[BuildSettings], object]) -> None:
        """Run `step` now, or once the stack is given settings, or never if it gets none."""
        if self.is_set:
            step(self.settings)
        else:
            self._on_settings.append(step)

    def _check_route(self, settings: BuildSettings) -> None:
        if settings.vpc is not None:
            warn_without_route_to_s3(self, settings.vpc, settings.selected_subnets().subnets)

    def keep_artifacts(self) -> None:
        self._keeps = True
        while self._on_keep:
            self._on_keep.pop()()

    def when_kept(self, step: Callable[[], object]) -> None:
        self._on_keep.append(step)
        if self._keeps:
            self.keep_artifacts()

    def _use(self, builds: BuildSettings, given_by: str) -> None:
        if builds.permissions_boundary is not None:
            self._stack_boundaries.append(builds.permissions_boundary)
            self._apply_boundary(self._bounded)
        builds = replace(builds, permissions_boundary=None)
        if self.is_set and builds != self.settings:
            raise InvalidProps(
                f"{given_by}: builds differs from that of {self._given_by}, and a stack has one "
                "set; give it once, with Builds.of(stack).apply(...), or use two stacks"
            )
        require_usable_key(self, "BuildSettings", builds.encryption_key)
        self.settings, self._given_by = builds, self._given_by or given_by
        while self._on_settings:
            self._on_settings.pop(0)(builds)

    def apply_tags_and_boundary(self, construct: Construct) -> None:
        """Give the tags and the boundary to a construct of ours, and to all that is in it."""
        tags = Tags.of(construct)
        self.when_set(lambda settings: [tags.add(*tag) for tag in settings.tags.items()])
        self.add_boundary(construct)

    def add_boundary(self, construct: Construct, own: iam.IManagedPolicy | None = None) -> None:
        """Apply a permissions boundary. An endpoint's `own` also covers shared roles with none."""
        if own is None:
            self._bounded.append(construct)
            self._apply_boundary([construct])
        else:
            iam.PermissionsBoundary.of(construct).apply(own)
            self._endpoint_boundaries.append(own)
            self._apply_boundary(self._bounded)

    def _apply_boundary(self, constructs: list[Construct]) -> None:
        # The boundary that is applied last is the one that counts.
        for boundary in (self._stack_boundaries or self._endpoint_boundaries)[:1]:
            for construct in constructs:
                iam.PermissionsBoundary.of(construct).apply(boundary)

    def validate(self) -> list[str]:
        boundaries = self._stack_boundaries or self._endpoint_boundaries
        if len({fingerprint(self, each.managed_policy_arn) for each in boundaries}) < 2:
            return []
        return [
            "The roles that this stack's endpoints share were given different permissions "
            "boundaries; choose one with Builds.of(stack).apply(BuildSettings(...))"
        ]

    @cached_property
    def security_group_ids(self) -> list[str]:
        vpc, description = self.settings.vpc, "Model and image builds: outbound only"
        assert vpc is not None
        groups = self.settings.security_groups or [
            ec2.SecurityGroup(self, "SecurityGroup", vpc=vpc, description=description)
        ]
        return [group.security_group_id for group in groups]

    def configure_function(self, function: lambda_.Function) -> None:
        """Give a function, and its role, what they need because of the settings."""
        role, settings = cast(iam.IRole, function.role), self.settings
        statements = log_key_statements(self, settings.encryption_key)
        if settings.functions_in_vpc:
            addresses = ["ec2:AssignPrivateIpAddresses", "ec2:UnassignPrivateIpAddresses"]
            statements.append(
                iam.PolicyStatement(actions=[*_INTERFACES, *_DESCRIBE, *addresses], resources=["*"])
            )
            acknowledge_wildcards(role, ["*"], _NO_RESOURCE)
            subnets = settings.selected_subnets()
            resource = cast(lambda_.CfnFunction, function.node.default_child)
            resource.vpc_config = lambda_.CfnFunction.VpcConfigProperty(
                security_group_ids=self.security_group_ids, subnet_ids=subnets.subnet_ids
            )
            function.node.add_dependency(subnets.internet_connectivity_established)
        for statement in statements:
            role.add_to_principal_policy(statement)

    def grant_build(self, policy: iam.Policy) -> None:
        """Add what any build needs because of the settings."""
        policy.add_statements(*log_key_statements(self, self.settings.encryption_key))
        if self.settings.vpc is None:
            return
        arn = Stack.of(self).format_arn
        interfaces = arn(service="ec2", resource="network-interface/*")
        # Any account, as the subnets may be shared by the account that owns the network.
        ids = self.settings.selected_subnets().subnet_ids
        # A list that exists only at deploy time cannot be spelt out in a policy.
        names = ids if ids and is_known(ids) else ["*"]
        subnets = [arn(service="ec2", account="*", resource=f"subnet/{name}") for name in names]
        network = ["ec2:DescribeDhcpOptions", "ec2:DescribeSecurityGroups", "ec2:DescribeVpcs"]
        policy.add_statements(
            iam.PolicyStatement(actions=[*_INTERFACES, *_DESCRIBE, *network], resources=["*"]),
            iam.PolicyStatement(
                actions=["ec2:CreateNetworkInterfacePermission"],
                resources=[interfaces],
                conditions={
                    "StringEquals": {"ec2:AuthorizedService": "codebuild.amazonaws.com"},
                    "ArnLike": {"ec2:Subnet": subnets},
                },
            ),
        )
        acknowledge_wildcards(policy, ["*", interfaces], _NO_RESOURCE)
