"""An endpoint among the other constructs, stacks and rules of a user's app."""

import json
from pathlib import Path

import pytest
from aws_cdk import (
    App,
    CrossStackReferences,
    Environment,
    NestedStack,
    ReferenceStrength,
    Stack,
    Tags,
)
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_logs_destinations as destinations
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_s3_notifications as notifications
from aws_cdk import aws_ssm as ssm
from aws_cdk.assertions import Annotations, Match

from decision_cdk import (
    Asynchronous,
    ChatEndpoint,
    DecisionBatch,
    DecisionEndpoint,
    Model,
    Scaling,
)
from tests.cdk.synth import (
    ENDPOINT,
    FEATURE_FLAGS,
    POLICY,
    SCALING,
    Synthesized,
    listed,
    new_app,
    new_stack,
    refused,
)

LOG_GROUP = "Custom::EndpointLogGroup"
HERE = Environment(account="111122223333", region="eu-west-1")


def caller_of(endpoint):
    function = lambda_.Function(
        Stack.of(endpoint),
        "Caller",
        runtime=lambda_.Runtime.PYTHON_3_14,
        handler="index.handle",
        code=lambda_.Code.from_inline("def handle(event, context): ..."),
        environment={"ENDPOINT": endpoint.endpoint_name},
    )
    endpoint.grant_invoke(function)
    return function


def warnings_of(stack, text):
    return Annotations.from_stack(stack).find_warning("*", Match.string_like_regexp(text))


def test_a_caller_can_be_triggered_by_the_queues_bucket():
    stack = new_stack()
    queue = ChatEndpoint(stack, "Queue", asynchronous=Asynchronous())
    trigger = notifications.LambdaDestination(caller_of(queue))
    queue.async_storage.bucket.add_event_notification(s3.EventType.OBJECT_CREATED, trigger)

    template = Synthesized(stack)  # raises on a dependency cycle

    before = template.waits_for(template.id(ENDPOINT))
    assert template.id("Custom::S3BucketNotifications") not in before
    assert any(key.startswith("QueueAsyncBucketContents") for key in before)


def test_a_caller_can_subscribe_to_the_endpoints_logs():
    stack = new_stack()
    chat = ChatEndpoint(stack, "Chat")
    chat.log_group.add_subscription_filter(
        "Errors",
        destination=destinations.LambdaDestination(caller_of(chat)),
        filter_pattern=logs.FilterPattern.all_terms("error"),
    )

    template = Synthesized(stack)

    assert template.id(LOG_GROUP) in template.depends_on(
        template.id("AWS::Logs::SubscriptionFilter")
    )
    assert template.id(LOG_GROUP) in template.waits_for(template.id(ENDPOINT))


def test_the_report_for_precreated_roles_has_every_right_of_every_role(tmp_path):
    def build(app, precreated=None):
        stack = Stack(app, "Shop")
        if precreated:
            iam.Role.customize_roles(stack, use_precreated_roles=precreated)
        key = kms.Key(stack, "Key")
        DecisionEndpoint(stack, "Router", asynchronous=Asynchronous(), encryption_key=key)
        DecisionBatch(stack, "Batch")
        return stack

    def actions(statements):
        return {action for statement in statements for action in listed(statement["Action"])}

    stack, granted = build(new_app()), {}
    paths = {
        stack.get_logical_id(role.node.default_child): role.node.path
        for role in stack.node.find_all()
        if isinstance(role, iam.Role)
    }
    for policy in Synthesized(stack).all(POLICY):
        [role] = policy["Roles"]
        granted.setdefault(paths[role["Ref"]], set()).update(
            actions(policy["PolicyDocument"]["Statement"])
        )
    app = App(outdir=str(tmp_path), context=FEATURE_FLAGS)
    build(app, {path: f"role{number}" for number, path in enumerate(granted)})
    app.synth()

    report = json.loads(Path(tmp_path, "iam-policy-report.json").read_text())["roles"]
    reported = {r["roleConstructPath"]: actions(r["identityPolicyStatements"]) for r in report}
    assert reported == granted
    assert {"s3:GetObject", "cloudwatch:DescribeAlarms"} < reported["Shop/Router/Role/Default"]


def test_tags_of_the_endpoint_and_of_its_stack_reach_the_log_group_and_the_scalable_target():
    stack = new_stack(tags={"owner": "platform", "team": "any"})
    chat = ChatEndpoint(stack, "Chat")
    Tags.of(chat).add("team", "support")
    Tags.of(stack).add("audit", "yes", include_resource_types=["AWS::Logs::LogGroup"])

    template, tags = Synthesized(stack), {"owner": "platform", "team": "support"}

    assert template.one(LOG_GROUP)["Tags"] == tags | {"audit": "yes"}
    assert template.one(SCALING)["Tags"] == template.one("Custom::ScalingRecovery")["Tags"] == tags


class Importing:
    """One stack with an endpoint that scales to zero, and another that uses its name."""

    def __init__(self, *, strength=None, name="endpoint_name", nested=False, **props):
        app = new_app(**{"@aws-cdk/core:defaultCrossStackReferences": "strong"})
        self.stack, callers = Stack(app, "Shop"), Stack(app, "Callers")
        if strength:
            CrossStackReferences.of(callers).consume(strength)
        router = DecisionEndpoint(
            self.stack, "Router", **{"scaling": Scaling(min_instances=0)} | props
        )
        scope = NestedStack(callers, "Inner") if nested else callers
        ssm.StringParameter(scope, "Name", string_value=getattr(router, name))
        self.name, self.warnings = router.physical_name, warnings_of(self.stack, "imports")
        outputs = Synthesized(self.stack).template["Outputs"].values()
        self.exports = {each["Export"]["Name"] for each in outputs if "Export" in each}
        self.callers = json.dumps(Synthesized(callers).template)

    def can_become(self, new):
        """CloudFormation neither changes nor removes an export while another stack imports it."""
        in_use = {name for name in self.exports if name in self.callers}
        return not in_use or (new.name == self.name and in_use <= new.exports)


def test_a_name_that_is_imported_and_may_change_is_warned_of_and_the_advice_works():
    today, loosened = Importing(), Importing(strength=ReferenceStrength.BOTH)
    renamed = Importing(
        strength=ReferenceStrength.BOTH, model=Model.LEV, instance_type="ml.g6.xlarge"
    )

    [warning] = today.warnings
    assert "Callers imports" in warning.entry.data
    assert "CrossStackReferences.of(stack).consume(ReferenceStrength.BOTH)" in warning.entry.data
    assert not today.can_become(renamed)
    assert today.can_become(loosened)
    assert loosened.can_become(renamed)
    assert "GetStackOutput" in renamed.callers
    assert loosened.warnings == []


@pytest.mark.parametrize(
    ("props", "warnings"),
    [({"nested": True}, 1), ({"name": "physical_name"}, 0), ({"scaling": Scaling()}, 0)],
)
def test_only_an_import_that_can_block_an_update_is_warned_of(props, warnings):
    assert len(Importing(**props).warnings) == warnings


def test_two_endpoints_of_a_stack_cannot_share_a_name():
    stack = new_stack()
    ChatEndpoint(stack, "First", endpoint_name="router")

    with refused("Shop/Inner/Second: endpoint_name ('Router') is also that of Shop/First"):
        ChatEndpoint(NestedStack(stack, "Inner"), "Second", endpoint_name="Router")


@pytest.mark.parametrize(
    ("first", "second", "warnings"),
    [(HERE, HERE, 1), (None, None, 1), (HERE, Environment(region="us-east-1"), 0)],
)
def test_a_name_in_two_stacks_is_warned_of_if_they_may_meet(first, second, warnings):
    app = new_app()
    ChatEndpoint(Stack(app, "Blue", env=first), "Chat", endpoint_name="router")
    stack = Stack(app, "Green", env=second)
    ChatEndpoint(stack, "Chat", endpoint_name="router")

    assert len(warnings_of(stack, "is also that of Blue/Chat")) == warnings
