"""Selects subnets, and checks that they can be used and can reach S3."""

import json
from collections.abc import Sequence

from aws_cdk import Annotations, Stack
from aws_cdk import aws_ec2 as ec2
from constructs import Construct

from decision_cdk._validation import Problems, at_validation

#: The limits of SageMaker and of CodeBuild are the same.
MAX_SUBNETS, _MAX_SECURITY_GROUPS = 16, 5


def check_placement(problems: Problems, subnets: object, groups: object, service: str) -> bool:
    """Returns whether `subnets` can be selected."""
    if not isinstance(groups, list | tuple) or any(isinstance(group, str) for group in groups):
        problems.add(f"security_groups ({groups!r}) is not a list of ec2.ISecurityGroup")
    elif len(groups) > _MAX_SECURITY_GROUPS:
        problems.add(
            f"security_groups has {len(groups)} entries; {service} takes {_MAX_SECURITY_GROUPS}"
        )
    example = "ec2.SubnetSelection(subnets=[...])"
    return problems.check_type("subnets", subnets, ec2.SubnetSelection | None, example)


def select_subnets(vpc: ec2.IVpc, selection: ec2.SubnetSelection | None) -> ec2.SelectedSubnets:
    """Python's `select_subnets` takes a selection's fields, where a prop holds the selection."""
    chosen = selection or ec2.SubnetSelection()
    return vpc.select_subnets(
        availability_zones=chosen.availability_zones,
        one_per_az=chosen.one_per_az,
        subnet_filters=chosen.subnet_filters,
        subnet_group_name=chosen.subnet_group_name,
        subnets=chosen.subnets,
        subnet_type=chosen.subnet_type,
    )


def awaits_lookup(vpc: ec2.IVpc) -> bool:
    """Whether the VPC's zones are still the placeholders that the CDK uses on a first synth."""
    return any(zone.startswith("dummy") for zone in vpc.availability_zones)


def warn_without_route_to_s3(
    scope: Construct, vpc: ec2.IVpc, subnets: Sequence[ec2.ISubnet]
) -> None:
    """Checks only the subnets that the app creates, because imported ones hide their routes."""
    if own := [subnet for subnet in subnets if isinstance(subnet, ec2.Subnet)]:
        # A route may be added after what needs it.
        at_validation(scope, lambda: _check_routes(scope, vpc, own))


def _check_routes(scope: Construct, vpc: ec2.IVpc, subnets: Sequence[ec2.Subnet]) -> None:
    everything = scope.node.root.node.find_all()
    routes = [each for each in everything if isinstance(each, ec2.CfnRoute)]
    endpoints = [e for e in everything if isinstance(e, ec2.CfnVPCEndpoint) and _is_s3(e)]

    def reaches_s3(subnet: ec2.Subnet) -> bool:
        table = subnet.route_table.route_table_id
        # An internet gateway is of no use to a network interface that has no public address.
        leads_out = not isinstance(subnet, ec2.PublicSubnet) and any(
            route.route_table_id == table and not route.destination_ipv6_cidr_block
            for route in routes
        )
        return leads_out or any(
            each.vpc_id == vpc.vpc_id
            if each.vpc_endpoint_type == "Interface"
            else table in (each.route_table_ids or ())
            for each in endpoints
        )

    if cut_off := [subnet.node.path for subnet in subnets if not reaches_s3(subnet)]:
        Annotations.of(scope).add_warning_v2(
            "decision-endpoints:no-route-to-s3",
            f"S3 cannot be reached from {', '.join(cut_off)}, so nothing that runs there can fetch "
            "its files. Call vpc.add_gateway_endpoint('S3', "
            "service=ec2.GatewayVpcEndpointAwsService.S3), which is free.",
        )


def _is_s3(endpoint: ec2.CfnVPCEndpoint) -> bool:
    return '.s3"' in json.dumps(Stack.of(endpoint).resolve(endpoint.service_name))
