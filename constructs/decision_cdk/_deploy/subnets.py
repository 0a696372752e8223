"""The subnets that a prop selects."""

from aws_cdk import aws_ec2 as ec2

from decision_cdk._validation import Problems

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
    kinds = (ec2.SubnetSelection, type(None))
    problems.check_type("subnets", subnets, kinds, "ec2.SubnetSelection(subnets=[...])")
    return isinstance(subnets, kinds)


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
    """On the first synth the CDK makes up the zones, of a new VPC and of one that is looked up."""
    return any(zone.startswith("dummy") for zone in vpc.availability_zones)
