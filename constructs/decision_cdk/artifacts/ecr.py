"""Private ECR: its URIs, the permission to pull, and the repository for built images."""

import re
from dataclasses import dataclass
from typing import Self, cast

from aws_cdk import RemovalPolicy, Stack
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.keys import require_usable_key
from decision_cdk._deploy.sharing import once_per_stack

PULL_ACTIONS = (
    "ecr:BatchCheckLayerAvailability",
    "ecr:BatchGetImage",
    "ecr:GetDownloadUrlForLayer",
)
LOGIN_ACTION = "ecr:GetAuthorizationToken"

_TOKEN = r"\$\{Token\[[^\]]+\]\}"
_URI = re.compile(
    rf"(?P<account>[0-9]{{12}}|{_TOKEN})\.dkr\.ecr\.(?P<region>[a-z0-9-]+|{_TOKEN})"
    rf"\.(?P<domain>[a-z0-9.-]+|{_TOKEN})/(?P<repository>(?:[a-z0-9._/-]|{_TOKEN})+)"
    rf"(?::(?P<tag>(?:[A-Za-z0-9._-]|{_TOKEN})+))?"
    rf"(?:@(?P<digest>sha256:[0-9a-f]{{64}}|(?:sha256:)?{_TOKEN}))?"
)


@dataclass(frozen=True, kw_only=True)
class EcrImage:
    """An image in a private registry. Any part may be a token."""

    account: str
    region: str
    domain: str
    repository: str
    reference: str
    """A tag or a digest."""

    @classmethod
    def parse(cls, uri: str) -> Self | None:
        match = _URI.fullmatch(uri)
        if match is None or not (match["digest"] or match["tag"]):
            return None
        return cls(
            account=match["account"],
            region=match["region"],
            domain=match["domain"],
            repository=match["repository"],
            reference=match["digest"] or match["tag"],
        )

    @property
    def repository_uri(self) -> str:
        return f"{self.account}.dkr.ecr.{self.region}.{self.domain}/{self.repository}"

    def repository_arn(self, stack: Stack) -> str:
        return stack.format_arn(
            service="ecr",
            account=self.account,
            region=self.region,
            resource="repository",
            resource_name=self.repository,
        )


def grant_pull(grantee: iam.IGrantable, repository_arn: str) -> iam.Grant:
    pull = iam.Grant.add_to_principal(
        grantee=grantee, actions=list(PULL_ACTIONS), resource_arns=[repository_arn]
    )
    login = iam.Grant.add_to_principal(grantee=grantee, actions=[LOGIN_ACTION], resource_arns=["*"])
    return pull.combine(login)


class ImageRepository(ecr.Repository):
    """A repository with immutable tags and scan on push, in which nothing expires.

    :param encryption_key: Your KMS key. Default: that of `builds`, or keys that ECR manages.
    :param removal_policy: RETAIN keeps it. Default: it is deleted with the stack, images and all.
    :param builds: Sets the stack's build settings. Default: those that the stack has.
    """

    @classmethod
    def shared(cls, scope: Construct, *, builds: BuildSettings | None = None) -> Self:
        """The one repository of `scope`'s stack."""
        BuildManager.of(scope, builds)
        return once_per_stack(scope, "DecisionImages", cls)

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        encryption_key: kms.IKey | None = None,
        removal_policy: RemovalPolicy = RemovalPolicy.DESTROY,
        builds: BuildSettings | None = None,
    ) -> None:
        require_usable_key(scope, "ImageRepository", encryption_key)
        manager = BuildManager.of(scope, builds)
        super().__init__(
            scope,
            construct_id,
            image_tag_mutability=ecr.TagMutability.IMMUTABLE,
            image_scan_on_push=True,
            encryption_key=encryption_key,
            empty_on_delete=removal_policy == RemovalPolicy.DESTROY,
            removal_policy=removal_policy,
        )
        manager.apply_tags_and_boundary(self)
        manager.when_kept(self._keep)
        if encryption_key is None:
            manager.when_set(self._apply_key)

    def _keep(self) -> None:
        self.apply_removal_policy(RemovalPolicy.RETAIN)
        cast(ecr.CfnRepository, self.node.default_child).empty_on_delete = False

    def _apply_key(self, settings: BuildSettings) -> None:
        if settings.encryption_key is not None:
            cast(ecr.CfnRepository, self.node.default_child).add_property_override(
                "EncryptionConfiguration",
                {"EncryptionType": "KMS", "KmsKey": settings.encryption_key.key_arn},
            )
