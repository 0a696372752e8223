"""What the app's stacks have in common: resources that context names, outputs and tags."""

import re
from collections.abc import Iterable, Mapping

from aws_cdk import Annotations, CfnOutput, Stack, Tags
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns

from stacks.context import Context


class ContextStack(Stack):
    def _name_outputs_and_tag(self, context: Context, outputs: Mapping[str, CfnOutput]) -> None:
        for key, output in outputs.items():
            output.override_logical_id(key)
        for tag in context.texts("tags") or []:
            name, equals, value = (part.strip() for part in tag.partition("="))
            if not (name and equals):
                raise context.error(
                    "tags", "is not valid; write it like -c tags=team=search,tier=1"
                )
            Tags.of(self).add(name, value)

    def _warn_unused(self, context: Context, keys: Iterable[str], reason: str) -> None:
        """Warn of settings for another kind of stack, which may share cdk.json with this one."""
        complaint = f"no effect on {self.node.id}, {reason}"
        given = list(filter(context.is_set, keys))
        context.refuse([key for key in given if context.spelling(key) != key], f"has {complaint}")
        if given:
            Annotations.of(self).add_warning_v2(
                "decision-endpoints:other-stack",
                f"Context: these settings have {complaint}: {', '.join(given)}.",
            )

    def _bucket(self, context: Context, key: str, construct_id: str) -> s3.IBucket | None:
        name = _matching(context, key, r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "a bucket's name")
        return s3.Bucket.from_bucket_name(self, construct_id, name) if name else None

    def _repository(self, context: Context) -> ecr.IRepository | None:
        name = _matching(context, "repository", r"[a-z0-9][a-z0-9._/-]+", "a repository's name")
        return ecr.Repository.from_repository_name(self, "Repository", name) if name else None

    def _topic(self, context: Context) -> sns.ITopic | None:
        arn = _matching(
            context,
            "alarm_topic_arn",
            r"arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]+",
            "an ARN like arn:aws:sns:REGION:ACCOUNT:NAME",
        )
        return sns.Topic.from_topic_arn(self, "AlarmTopic", arn) if arn else None

    def _key(self, context: Context) -> kms.IKey | None:
        arn = _matching(
            context,
            "encryption_key_arn",
            r"arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/(mrk-[0-9a-f]{32}|[0-9a-f-]{36})",
            "an ARN like arn:aws:kms:REGION:ACCOUNT:key/ID, not an alias",
        )
        return kms.Key.from_key_arn(self, "Key", arn) if arn else None

    def _boundary(self, context: Context) -> iam.IManagedPolicy | None:
        policy = context.text("permissions_boundary")
        if policy is None:
            return None
        if policy.startswith("arn:"):
            return iam.ManagedPolicy.from_managed_policy_arn(self, "Boundary", policy)
        return iam.ManagedPolicy.from_managed_policy_name(self, "Boundary", policy)


def _matching(context: Context, key: str, pattern: str, expected: str) -> str | None:
    value = context.text(key)
    if value is not None and not re.fullmatch(pattern, value):
        raise context.error(key, f"is not valid; give {expected}")
    return value
