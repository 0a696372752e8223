"""Private ECR: its URIs, and the rights to pull from it."""

import re
from dataclasses import dataclass
from typing import Self

from aws_cdk import Stack
from aws_cdk import aws_iam as iam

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
