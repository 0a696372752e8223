"""Settings for a stack's builds, and for the functions that wait for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_secretsmanager as secretsmanager

from decision_cdk._deploy.subnets import MAX_SUBNETS, awaits_lookup, check_placement, select_subnets
from decision_cdk._validation import Problems, is_known, matches

_MAX_TAGS = 50
_IMPORTED_WITH = {
    "vpc": "ec2.Vpc.from_lookup",
    "hub_token": "secretsmanager.Secret.from_secret_name_v2",
    "package_index_credentials": "secretsmanager.Secret.from_secret_name_v2",
    "encryption_key": "kms.Key.from_key_arn",
    "role": "iam.Role.from_role_arn",
    "permissions_boundary": "iam.ManagedPolicy.from_managed_policy_name",
}


@dataclass(frozen=True, kw_only=True)
class BuildSettings:
    """A stack has one set, as its endpoints share builds, a bucket and a repository.

    Give it with `Builds.of(stack).apply(settings)`, or as `builds=` to any one construct there.
    """

    vpc: ec2.IVpc | None = None
    """Where builds run. Default: CodeBuild's own network."""
    subnets: ec2.SubnetSelection | None = None
    """The builds' subnets, which cannot be public. Default: the private or isolated ones."""
    security_groups: Sequence[ec2.ISecurityGroup] = ()
    """The builds' groups. Default: a new one that allows all outbound traffic and none inbound."""
    functions_in_vpc: bool = False
    """Puts the stack's Lambda functions in `vpc` too. Default: they run outside it."""
    hub_url: str | None = None
    """A mirror of huggingface.co, for the catalogue's models too. Default: the hub itself."""
    hub_token: secretsmanager.ISecret | None = None
    """The token for `hub_url`, or for huggingface.co without one. Default: no token."""
    package_index_url: str | None = None
    """What pip takes as --index-url. Default: the base image's."""
    package_index_credentials: secretsmanager.ISecret | None = None
    """Holds `user:password`, or JSON with `username` and `password`. Default: no login."""
    encryption_key: kms.IKey | None = None
    """For the bucket, the repository and the logs of builds and functions. Default: AWS's keys."""
    role: iam.IRole | None = None
    """Assumed by every build. It gets one policy. Default: a new role for each build."""
    permissions_boundary: iam.IManagedPolicy | None = None
    """For every role that the builds and functions get. Default: none."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """For the resources that the endpoints share. Default: only those of `Tags.of(stack)`."""

    def __post_init__(self) -> None:
        problems = Problems()
        for prop, importer in _IMPORTED_WITH.items():
            # The value is left out, as it may be the secret itself.
            if isinstance(getattr(self, prop), str):
                problems.add(f"{prop} is text; pass a construct, such as one from {importer}")
        self._check_network(problems)
        problems.check_url("hub_url", self.hub_url, "hub_token" if self.hub_token else None)
        credentials = "package_index_credentials" if self.package_index_credentials else None
        problems.check_url("package_index_url", self.package_index_url, credentials)
        if self.package_index_credentials is not None and self.package_index_url is None:
            problems.add("package_index_credentials needs package_index_url; set it")
        _check_tags(problems, self.tags)
        problems.raise_if_any("BuildSettings")

    def _check_network(self, problems: Problems) -> None:
        problems.check_flag("functions_in_vpc", self.functions_in_vpc)
        if not check_placement(problems, self.subnets, self.security_groups, "CodeBuild"):
            return
        if self.vpc is None:
            for prop in ("subnets", "security_groups", "functions_in_vpc"):
                if getattr(self, prop):
                    problems.add(f"{prop} has no effect without vpc; set vpc, or remove it")
        elif not isinstance(self.vpc, str):
            chosen = self.selected_subnets()
            if chosen.has_public:
                problems.add(
                    "subnets are public, where a build gets no public address and so reaches "
                    "nothing; select private or isolated ones"
                )
            if not (awaits_lookup(self.vpc) or 1 <= len(chosen.subnet_ids) <= MAX_SUBNETS):
                problems.add(
                    f"subnets selects {len(chosen.subnet_ids)}; CodeBuild takes 1 to {MAX_SUBNETS}"
                )

    def selected_subnets(self) -> ec2.SelectedSubnets:
        assert self.vpc is not None
        return select_subnets(self.vpc, self.subnets)


def _check_tags(problems: Problems, tags: object) -> None:
    if not isinstance(tags, Mapping) or len(tags) > _MAX_TAGS:
        problems.add(f"tags ({tags!r}) is not valid; use a dict of {_MAX_TAGS} entries at most")
        return
    for key, value in tags.items():
        if not is_known(key) or not matches(r"(?!(?i:aws:))[\w .:/=+@-]{1,128}", key):
            problems.add(
                f"tags has the key {key!r}; use 1 to 128 letters, digits, spaces and _.:/=+-@, "
                "not starting with aws:"
            )
        elif is_known(value) and not matches(r"[\w .:/=+@-]{0,256}", value):
            problems.add(
                f"tags[{key!r}] ({value!r}) is not valid; "
                "use text of up to 256 letters, digits, spaces and _.:/=+-@"
            )
