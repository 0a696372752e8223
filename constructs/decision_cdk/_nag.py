"""Explains cdk-nag findings where they arise, so that a user's app has none left to explain.

Acknowledgements are core CDK: nothing here needs cdk-nag to be installed. One covers a construct
and its children, so pass the narrowest construct, and never one that the user brought.
"""

import json
from collections.abc import Sequence
from typing import Any

from aws_cdk import Acknowledgment, Stack, Validations
from constructs import Construct, IConstruct

from decision_cdk._validation import at_validation


def acknowledge(construct: IConstruct, finding_id: str, reason: str) -> None:
    """`finding_id` is the full id, such as `AwsSolutions-IAM5[Resource::*]`."""
    Validations.of(construct).acknowledge(Acknowledgment(id=finding_id, reason=reason))


def acknowledge_wildcards(construct: object, resources: Sequence[str], reason: str) -> None:
    """Explain the `*` in these ARNs, given exactly as the policy has them. Tokens are fine."""
    if not isinstance(construct, Construct):  # a grantee may be a bare principal
        return

    def explain() -> None:
        for resource in Stack.of(construct).resolve(list(resources)):
            finding_id = f"AwsSolutions-IAM5[Resource::{_as_cdk_nag_prints(resource)}]"
            acknowledge(construct, finding_id, reason)

    # A finding's id holds logical ids and export names, which are final only at validation.
    at_validation(construct, explain)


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
