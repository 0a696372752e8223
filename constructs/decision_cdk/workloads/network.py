"""Places an endpoint's instances in a VPC."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import RemovalPolicy
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from constructs import Construct

from decision_cdk._deploy.subnets import (
    MAX_SUBNETS,
    awaits_lookup,
    check_placement,
    select_subnets,
    warn_without_route_to_s3,
)
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._validation import Problems, is_known

# Nothing may be selected on the first synth, and the CDK's validator refuses an empty list.
_UNTIL_LOOKED_UP = "subnet-00000000"


@dataclass(frozen=True, kw_only=True)
class Network:
    """SageMaker fetches the weights through these subnets, so they need a route to S3."""

    vpc: ec2.IVpc
    """Where the instances get their network interfaces."""
    subnets: ec2.SubnetSelection | None = None
    """Subnets in two zones or more. Default: the VPC's private subnets."""
    security_groups: Sequence[ec2.ISecurityGroup] = ()
    """The instances' groups. Default: a new one that allows only outbound HTTPS, and is kept."""

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_not_text("vpc", self.vpc, "ec2.Vpc.from_lookup")
        check_placement(problems, self.subnets, self.security_groups, "SageMaker")
        problems.raise_if_any("Network")
        self._check_subnets(problems)
        problems.raise_if_any("Network")

    def select(self) -> list[ec2.ISubnet]:
        # The CDK's selection fails on a subnet that was imported by id alone, and so has no zone.
        listed = self.subnets.subnets if self.subnets else None
        if listed and self.subnets == ec2.SubnetSelection(subnets=listed):
            return list(listed)
        return select_subnets(self.vpc, self.subnets).subnets

    def _check_subnets(self, problems: Problems) -> None:
        if awaits_lookup(self.vpc):
            return
        selected = self.select()
        # A whole list from Fn.split or a parameter looks like one subnet.
        if not is_known([subnet.subnet_id for subnet in selected]):
            return
        count = len(selected)
        try:
            zones = len({subnet.availability_zone for subnet in selected})
        except RuntimeError:  # imported by id alone
            zones = count
        if zones < 2:
            problems.add(f"subnets covers {zones} availability zone, and SageMaker needs 2 or more")
        if count > MAX_SUBNETS:
            problems.add(f"subnets selects {count}, and SageMaker takes {MAX_SUBNETS} or fewer")


class Placement(Construct):
    """The ids that SageMaker needs, and its right to make network interfaces."""

    def __init__(self, scope: Construct, network: Network, execution_policy: iam.Policy) -> None:
        super().__init__(scope, "Network")
        selected = network.select()
        warn_without_route_to_s3(self, network.vpc, selected)
        self.security_groups = list(network.security_groups) or [self._own_group(network.vpc)]
        self.security_group_ids = [group.security_group_id for group in self.security_groups]
        self.subnet_ids = [subnet.subnet_id for subnet in selected] or [_UNTIL_LOOKED_UP]
        self.routes = [subnet.internet_connectivity_established for subnet in selected]
        """What must exist first if S3 is reached through a NAT gateway."""
        execution_policy.add_statements(
            iam.PolicyStatement(
                actions=[
                    "ec2:CreateNetworkInterface",
                    "ec2:CreateNetworkInterfacePermission",
                    "ec2:DeleteNetworkInterface",
                    "ec2:DeleteNetworkInterfacePermission",
                    "ec2:DescribeDhcpOptions",
                    "ec2:DescribeNetworkInterfaces",
                    "ec2:DescribeSecurityGroups",
                    "ec2:DescribeSubnets",
                    "ec2:DescribeVpcEndpoints",
                    "ec2:DescribeVpcs",
                ],
                resources=["*"],
            )
        )
        acknowledge_wildcards(
            execution_policy, ["*"], "SageMaker checks its network rights on every resource."
        )

    def _own_group(self, vpc: ec2.IVpc) -> ec2.ISecurityGroup:
        group = ec2.SecurityGroup(
            self, "Group", vpc=vpc, allow_all_outbound=False, description="SageMaker model to S3"
        )
        group.add_egress_rule(ec2.Peer.any_ipv4(), ec2.Port.HTTPS, "S3, for the weights")
        # Network interfaces outlive the endpoint, and would make the group's deletion fail.
        group.apply_removal_policy(RemovalPolicy.RETAIN)
        return group
