"""What a log group under a customer's KMS key needs: a key policy, and rights for its users."""

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from decision_cdk._deploy.keys import key_use

_ACTIONS = (
    "kms:Decrypt",
    "kms:DescribeKey",
    "kms:Encrypt",
    "kms:GenerateDataKey",
    "kms:GenerateDataKeyWithoutPlaintext",
    "kms:ReEncryptFrom",
    "kms:ReEncryptTo",
)


def admit_logs(scope: Construct, key: kms.IKey | None) -> None:
    """Let CloudWatch Logs use the key. The policy of an imported key is left to its owner."""
    if key is None:
        return
    # Every group of the account: naming ours would make the key and the group wait for each other.
    groups = Stack.of(scope).format_arn(service="logs", resource="log-group:*")
    key.add_to_resource_policy(
        iam.PolicyStatement(
            principals=[iam.ServicePrincipal.from_static_service_principle_name(_service(scope))],
            actions=list(_ACTIONS),
            resources=["*"],
            conditions={"ArnLike": {"kms:EncryptionContext:aws:logs:arn": groups}},
        )
    )


def log_key_use(scope: Construct, key: kms.IKey | None) -> list[iam.PolicyStatement]:
    """For whoever creates, writes or reads such a group."""
    statements = key_use(key, *_ACTIONS)
    for statement in statements:
        statement.add_condition("StringEquals", {"kms:ViaService": _service(scope)})
    return statements


def _service(scope: Construct) -> str:
    # Not the URL suffix: KMS knows services by this name in China too.
    return f"logs.{Stack.of(scope).region}.amazonaws.com"
