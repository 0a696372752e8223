"""How a build is told of a secret, and allowed to read it."""

from aws_cdk import aws_iam as iam
from aws_cdk import aws_secretsmanager as secretsmanager

from decision_cdk._deploy.keys import key_use


def secret_id(secret: secretsmanager.ISecret) -> str:
    return secret.secret_full_arn or secret.secret_name


def secret_use(secret: secretsmanager.ISecret | None) -> list[iam.PolicyStatement]:
    if secret is None:
        return []
    # A secret imported by name lacks the six random characters that end its ARN.
    arn = secret.secret_full_arn or f"{secret.secret_arn}-??????"
    return [
        iam.PolicyStatement(actions=["secretsmanager:GetSecretValue"], resources=[arn]),
        *key_use(secret.encryption_key, "kms:Decrypt"),
    ]
