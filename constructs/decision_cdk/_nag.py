"""Explains cdk-nag findings where they arise, so that a user's app has none left to explain.

Acknowledgements are core CDK: nothing here needs cdk-nag to be installed. One covers a construct
and its children, so pass the narrowest construct, and never one that the user brought.
"""

import json
from collections.abc import Sequence
from typing import Any

import jsii
from aws_cdk import Acknowledgment, Stack, Validations
from constructs import Construct, IConstruct, IValidation


def acknowledge(construct: IConstruct, finding_id: str, reason: str) -> None:
    """`finding_id` is the full id, such as `AwsSolutions-IAM5[Resource::*]`."""
    Validations.of(construct).acknowledge(Acknowledgment(id=finding_id, reason=reason))


def acknowledge_wildcards(construct: object, resources: Sequence[str], reason: str) -> None:
    """Explain the `*` in these ARNs, given exactly as the policy has them. Tokens are fine."""
    if isinstance(construct, Construct):  # a grantee may be a bare principal
        construct.node.add_validation(_WildcardAcknowledgement(construct, resources, reason))


@jsii.implements(IValidation)
class _WildcardAcknowledgement:
    # The finding's id spells out logical ids and export names. Validation is the only hook that
    # runs after those are final and before the cdk-nag plugin does.
    def __init__(self, construct: IConstruct, resources: Sequence[str], reason: str) -> None:
        self._construct = construct
        self._resources = list(resources)
        self._reason = reason

    def validate(self) -> list[str]:
        for resource in Stack.of(self._construct).resolve(self._resources):
            finding_id = f"AwsSolutions-IAM5[Resource::{_as_cdk_nag_prints(resource)}]"
            acknowledge(self._construct, finding_id, self._reason)
        return []


def _as_cdk_nag_prints(value: Any) -> str:
    match value:
        case str():
            return value.replace("${", "<").replace("}", ">")
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(_as_cdk_nag_prints, parts))
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"<{resource}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::Sub": inner} | {"Fn::ImportValue": inner}:
            return _as_cdk_nag_prints(inner)
        case _:
            return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
