"""Lets a stack's alarms publish to their topics, and warns of those that cannot."""

from typing import Self

import jsii
from aws_cdk import Annotations, AspectPriority, Aspects, IAspect, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from constructs import Construct, IConstruct

from decision_cdk._deploy.sharing import once_per_stack
from decision_cdk._validation import at_validation

_KEY_ACTIONS = ("kms:Decrypt", "kms:GenerateDataKey*")
_CLOUDWATCH = "cloudwatch.amazonaws.com"


@jsii.implements(IAspect)
class Notifications(Construct):
    """Runs once the app is complete, as a topic's policy or an alarm's action may come later."""

    @classmethod
    def shared(cls, scope: Construct) -> Self:
        return once_per_stack(scope, "DecisionNotifications", cls)

    def __init__(self, scope: Construct, construct_id: str) -> None:
        super().__init__(scope, construct_id)
        self._alarms: dict[str, Construct] = {}
        self._topics: dict[str, sns.ITopic] = {}
        Aspects.of(self).add(self, priority=AspectPriority.DEFAULT)
        at_validation(self, self._warn_of_silent_alarms)

    def add(self, owner: Construct, alarms: Construct, topic: sns.ITopic | None) -> None:
        self._alarms[owner.node.path] = alarms
        if topic is not None:
            self._topics[topic.node.path] = topic

    def visit(self, node: IConstruct) -> None:
        for topic in self._topics.values():
            # SNS's default policy lets the account's alarms publish. A topic with a policy of its
            # own, as from enforce_ssl, has lost that.
            if topic.node.try_find_child("Policy") is not None:
                topic.add_to_resource_policy(self._allow(["sns:Publish"], topic.topic_arn))
            if key := topic.master_key:
                grant = key.add_to_resource_policy(self._allow(list(_KEY_ACTIONS), "*"))
                if not grant.statement_added:
                    self._warn("topic-key", _unusable_key(topic.node.path, key.key_arn))

    def _warn_of_silent_alarms(self) -> None:
        silent = [path for path, alarms in self._alarms.items() if not _has_action(alarms)]
        # A candidate's alarms have the topic of its endpoint.
        if owners := [path for path in silent if path.rpartition("/")[0] not in silent]:
            self._warn(
                "silent-alarms",
                f"No alarm of {' or '.join(owners)} notifies anyone. Name an SNS topic with "
                "alarms=Alarms(topic=...), or in the ready-made app with the setting "
                "alarm_topic_arn.",
            )

    def _allow(self, actions: list[str], resource: str) -> iam.PolicyStatement:
        return iam.PolicyStatement(
            principals=[iam.ServicePrincipal(_CLOUDWATCH)],
            actions=actions,
            resources=[resource],
            conditions={"StringEquals": {"aws:SourceAccount": Stack.of(self).account}},
        )

    def _warn(self, name: str, message: str) -> None:
        Annotations.of(Stack.of(self)).add_warning_v2(f"decision-endpoints:{name}", message)


def _has_action(alarms: Construct) -> bool:
    return any(
        isinstance(each, cloudwatch.CfnAlarm) and Stack.of(each).resolve(each.alarm_actions)
        for each in alarms.node.find_all()
    )


def _unusable_key(topic: str, key_arn: str) -> str:
    if key_arn.endswith(":alias/aws/sns"):
        return (
            f"No alarm can notify {topic}, because CloudWatch may not use AWS's key alias/aws/sns. "
            "Encrypt the topic with a key of your own."
        )
    return (
        f"{topic} is encrypted with an imported key. No alarm can notify it unless the key's "
        f"policy allows {' and '.join(_KEY_ACTIONS)} to the service {_CLOUDWATCH}."
    )
