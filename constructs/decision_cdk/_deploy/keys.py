"""The IAM statements for using a KMS key or reading a secret."""

from functools import reduce

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from decision_cdk._validation import Problems

# Every key's id has this length. The condition beside it leaves one key.
_ANY_KEY = "key/" + "?" * 36
_LOG_ACTIONS = (
    "kms:Decrypt",
    "kms:DescribeKey",
    "kms:Encrypt",
    "kms:GenerateDataKey",
    "kms:GenerateDataKeyWithoutPlaintext",
    "kms:ReEncryptFrom",
    "kms:ReEncryptTo",
)


def require_usable_key(scope: Construct, owner: str, key: kms.IKey | None) -> None:
    problems = Problems()
    if isinstance(key, str):
        problems.add(f"encryption_key ({key!r}) is text; wrap it in kms.Key.from_key_arn")
    problems.check_region(scope, "encryption_key", key)
    problems.raise_if_any(owner)


def key_statements(key: kms.IKey | None, *actions: str) -> list[iam.PolicyStatement]:
    """Statements that allow `actions` on a key, or on an alias, whose ARN IAM never matches."""
    if key is None:
        return []
    if isinstance(key, kms.Alias):
        # A new alias takes minutes to count in a condition.
        key = key.alias_target_key
    statement = iam.PolicyStatement(actions=list(actions))
    keys_of_account, _, name = key.key_arn.rpartition(":")
    # If the name is a token, an alias shows by its id being the ARN's whole last part.
    if name.startswith("alias/") or (keys_of_account and name == key.key_id):
        statement.add_resources(f"{keys_of_account}:{_ANY_KEY}")
        statement.add_condition("ForAnyValue:StringEquals", {"kms:ResourceAliases": name})
    else:
        statement.add_resources(key.key_arn)
    return [statement]


def job_key_statements(key: kms.IKey) -> list[iam.PolicyStatement]:
    [for_the_disk] = key_statements(key, "kms:CreateGrant")
    for_the_disk.add_condition("Bool", {"kms:GrantIsForAWSResource": "true"})
    on_files = key_statements(
        key, "kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:GenerateDataKey"
    )
    return [*on_files, for_the_disk]


def grant_all(grantee: iam.IGrantable, *statements: iam.PolicyStatement) -> iam.Grant:
    """Grant through the identity policy only, so a resource in another stack causes no cycle."""
    grants = (
        iam.Grant.add_to_principal(
            grantee=grantee,
            actions=statement.actions,
            resource_arns=statement.resources,
            conditions=statement.conditions or None,
        )
        for statement in statements
    )
    return reduce(iam.Grant.combine, grants)


def share_key_with_logs(scope: Construct, key: kms.IKey | None) -> None:
    """Let CloudWatch Logs use the key. The policy of an imported key is left to its owner."""
    if key is None:
        return
    # Every group of the account: naming ours would make the key and the group wait for each other.
    groups = Stack.of(scope).format_arn(service="logs", resource="log-group:*")
    key.add_to_resource_policy(
        iam.PolicyStatement(
            principals=[
                iam.ServicePrincipal.from_static_service_principle_name(_logs_service(scope))
            ],
            actions=list(_LOG_ACTIONS),
            resources=["*"],
            conditions={"ArnLike": {"kms:EncryptionContext:aws:logs:arn": groups}},
        )
    )


def log_key_statements(scope: Construct, key: kms.IKey | None) -> list[iam.PolicyStatement]:
    """Statements for whoever creates, writes or reads a log group that the key encrypts."""
    statements = key_statements(key, *_LOG_ACTIONS)
    for statement in statements:
        statement.add_condition("StringEquals", {"kms:ViaService": _logs_service(scope)})
    return statements


def _logs_service(scope: Construct) -> str:
    # Not the URL suffix: KMS knows services by this name in China too.
    return f"logs.{Stack.of(scope).region}.amazonaws.com"


def secret_id(secret: secretsmanager.ISecret) -> str:
    return secret.secret_full_arn or secret.secret_name


def secret_statements(secret: secretsmanager.ISecret | None) -> list[iam.PolicyStatement]:
    if secret is None:
        return []
    # A secret imported by name lacks the six random characters that end its ARN.
    arn = secret.secret_full_arn or f"{secret.secret_arn}-??????"
    return [
        iam.PolicyStatement(actions=["secretsmanager:GetSecretValue"], resources=[arn]),
        *key_statements(secret.encryption_key, "kms:Decrypt"),
    ]
