"""What CloudFormation knows of a deployed stack."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from decision_client import ConfigurationError, InvalidRequestError
from decision_client.connections.failures import aws_errors
from decision_core.provisioning.release import Place

if TYPE_CHECKING:
    from mypy_boto3_cloudformation import CloudFormationClient
    from mypy_boto3_cloudformation.type_defs import StackTypeDef

KEEP_ARTIFACTS = (
    "deploy it with keep_artifacts=true in its context, or with Builds.of(stack).keep_artifacts()"
)


@dataclass(frozen=True, kw_only=True)
class DeployedStack:
    name: str
    status: str
    outputs: dict[str, str]
    description: "StackTypeDef"
    client: "CloudFormationClient"

    @classmethod
    def find(cls, client: "CloudFormationClient", name: str) -> Self | None:
        try:
            with aws_errors("cloudformation:DescribeStacks"):
                stack = client.describe_stacks(StackName=name)["Stacks"][0]
        except InvalidRequestError as error:
            if "does not exist" in str(error):
                return None
            raise
        outputs = {each["OutputKey"]: each["OutputValue"] for each in stack.get("Outputs", [])}
        status = stack["StackStatus"]
        return cls(name=name, status=status, outputs=outputs, description=stack, client=client)

    @cached_property
    def template(self) -> dict[str, Any] | str:
        """boto3 parses JSON, and leaves YAML as text."""
        with aws_errors("cloudformation:GetTemplate"):
            body = self.client.get_template(StackName=self.name, TemplateStage="Original")
        return body["TemplateBody"]

    @property
    def declared(self) -> dict[str, Any]:
        """The resources of its template."""
        # The CDK sends YAML only for a stack without assets, so without builds.
        return dict(self.template.get("Resources", {})) if isinstance(self.template, dict) else {}

    @cached_property
    def _resources(self) -> list[Any]:
        pages = self.client.get_paginator("list_stack_resources").paginate(StackName=self.name)
        with aws_errors("cloudformation:ListStackResources"):
            return list(pages.search("StackResourceSummaries[]"))

    def ids(self, kind: str) -> dict[str, str]:
        """The logical id of each resource of this type, by its physical id."""
        return {
            each.get("PhysicalResourceId", ""): each["LogicalResourceId"]
            for each in self._resources
            if each["ResourceType"] == kind
        }

    def would_delete(self, place: Place) -> list[str]:
        """The bucket and repository of `place` that would go with this stack or its builds."""
        stores = {
            f"the bucket {place.bucket}": self.ids("AWS::S3::Bucket").get(place.bucket),
            f"the repository {place.repository_name}": self.ids("AWS::ECR::Repository").get(
                place.repository_name
            ),
        }
        return [
            store
            for store, logical_id in stores.items()
            if logical_id
            and not self.declared.get(logical_id, {}).get("DeletionPolicy", "").startswith("Retain")
        ]

    def require_settled(self) -> None:
        """Refuses a stack in mid-deploy, whose template may be newer than its outputs."""
        if not self.status.endswith("_COMPLETE") or self.status.startswith(("ROLLBACK", "DELETE")):
            raise ConfigurationError(f"{self.name} is {self.status}; deploy it to the end first")
