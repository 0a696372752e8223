"""What a deploy destroys or replaces, and what callers lose by that."""

from collections import Counter
from collections.abc import Iterator

from decision_cli.app.assembly import NESTED_STACK
from decision_cli.plan.changes import LOG_GROUP, OURS, Changes, Will, is_known
from decision_cli.plan.findings import Finding, Level, Topic, quoted, some
from decision_cli.plan.resolving import Resource, text_of

_SECRET = "AWS::SecretsManager::Secret"
#: What callers name or hold.
_CALLED = {
    "AWS::SageMaker::Endpoint": "endpoint",
    "AWS::SageMaker::InferenceComponent": "inference component",
    "AWS::ApiGateway::RestApi": "API",
    "AWS::ApiGatewayV2::Api": "API",
    "AWS::ApiGateway::Stage": "API stage",
    "AWS::ApiGateway::Method": "API method",
    "AWS::ApiGateway::ApiKey": "API key",
    "AWS::ApiGateway::DomainName": "domain name",
    "AWS::ApiGateway::BasePathMapping": "domain mapping",
    "AWS::CloudFront::Distribution": "distribution",
    "AWS::Route53::RecordSet": "DNS record",
    "AWS::Lambda::Url": "function URL",
}
_STORES = {
    "AWS::S3::Bucket": "bucket",
    "AWS::ECR::Repository": "repository",
    "AWS::KMS::Key": "encryption key",
    _SECRET: "secret",
    "AWS::Logs::LogGroup": "log group",
    LOG_GROUP: "log group",
}
#: How the types start that the template alone can make again. Any other may hold something.
_STATELESS = (
    *(kind for kind in OURS if kind != LOG_GROUP),
    *("AWS::ApiGateway::", "AWS::ApplicationAutoScaling::", "AWS::CloudWatch::", "AWS::Lambda::"),
    *("AWS::IAM::Role", "AWS::IAM::Policy", "AWS::IAM::ManagedPolicy", "AWS::S3::BucketPolicy"),
    *("AWS::SageMaker::EndpointConfig", "AWS::CodeBuild::Project", "AWS::SSM::Parameter"),
    *("AWS::StepFunctions::StateMachine", "AWS::EC2::SecurityGroup", "AWS::Logs::MetricFilter"),
    *("AWS::SNS::TopicPolicy", "AWS::SQS::QueuePolicy", "AWS::Events::Rule"),
    *("AWS::CloudFormation::WaitCondition", "Custom::S3AutoDeleteObjects"),
)
#: Their ids follow their content, and `endpoints.py` says what that means.
_ROUTINE = ("AWS::SageMaker::Model", "AWS::SageMaker::EndpointConfig")
_NAMES = ("EndpointName", "InferenceComponentName", "LogGroupName", "BucketName", "RepositoryName")


def losses(changes: Changes) -> Iterator[Finding]:
    gone = {each.key for each in changes.removed} | {
        key for key, will in changes.replaced.items() if will is Will.SURELY
    }
    for was in changes.removed:
        if _matters(was) and not _goes_with_another(was, gone):
            yield from _removed(was, changes)
    for was, now in changes.pairs:
        if _matters(now) and not _goes_with_another(was, gone):
            yield from _changed(was, now, changes)
    yield from _exports(changes)
    # One that makes way for another of its type has most likely only got a new id.
    fewer = Counter(each.type for each in changes.removed)
    fewer -= Counter(each.type for each in changes.added)
    if rest := [each.name for each in changes.removed if fewer[each.type] and not _matters(each)]:
        yield Finding(Topic.REST, "", f"Removed, with no data of their own: {some(rest, 4)}")


def _matters(resource: Resource) -> bool:
    kind = resource.type
    return kind in _CALLED or not (kind in _ROUTINE or kind.startswith(_STATELESS))


def _goes_with_another(resource: Resource, gone: set[str]) -> bool:
    """An API's parts go with it, and a nested stack's resources speak for themselves."""
    if resource.type == NESTED_STACK:
        return resource.properties.get("TemplateURL") is None
    api = text_of(resource.properties.get("RestApiId", "")).strip("⟦⟧")
    return api in gone or is_meter(resource)


def is_meter(resource: Resource) -> bool:
    """A DecisionApi counts requests with API Gateway's keys. Its real keys are secrets."""
    return "It is not the key" in text_of(resource.properties.get("Description"))


def noun_of(resource: Resource) -> str:
    name = text_of(resource.properties.get("Name"))
    if resource.type == _SECRET and name.startswith("decision-api/"):
        return "API key"
    return (_CALLED | _STORES).get(resource.type) or quoted(resource.type)


def _kind(resource: Resource) -> tuple[Topic, str]:
    noun = noun_of(resource)
    return Topic.CALLERS if noun in _CALLED.values() else Topic.DATA, noun


def _given_name(resource: Resource) -> str | None:
    names = (resource.properties.get(name) for name in _NAMES)
    return next((name for name in names if isinstance(name, str) and "⟦" not in name), None)


def _fate(resource: Resource, policy: str) -> str:
    """Retain, Snapshot or Delete."""
    return text_of(resource.attributes.get(policy, "Delete")).removesuffix("ExceptOnCreate")


def _removed(was: Resource, changes: Changes) -> Iterator[Finding]:
    (topic, noun), fate, name = _kind(was), _fate(was, "DeletionPolicy"), _given_name(was)
    others = [each for each in changes.added if noun_of(each) == noun]
    heirs = [each for each in others if name and _given_name(each) == name]
    if heirs and was.type != heirs[0].type:  # a log group that moves to or from a release
        return
    what = f"the {noun} {quoted(name)}" if name else f"the {noun}"
    level = Level.STOP
    if heirs:
        detail = (
            f"{what} gets a new logical id. CloudFormation would create it a second time, and "
            "fail because the name is taken; keep the construct's id"
        )
    elif fate == "Retain" and others:
        detail = f"{what} leaves the stack and is kept, but the new {noun} has nothing of it"
    elif fate == "Retain":
        detail, level = f"{what} leaves the stack, and is kept", Level.NOTE
    elif topic is Topic.CALLERS:
        detail = f"{what} is deleted, so calls that use it fail"
    elif fate == "Snapshot":
        detail = f"{what} is deleted, after a snapshot"
    else:
        detail = f"{what} is deleted, with whatever it holds"
    yield Finding(topic, was.name, detail, level)


def _changed(was: Resource, now: Resource, changes: Changes) -> Iterator[Finding]:
    (topic, noun), will = _kind(was), changes.replaced[now.key]
    causes = some(changes.causes(was, now))
    if will and not is_known(now.type):
        detail = f"{causes} would change, and what that does to a {noun} is not known here"
        yield Finding(topic, now.name, detail, Level.UNKNOWN)
    elif will is Will.MAYBE:
        detail = f"the {noun} may be replaced, by the change to {causes}; a change set will tell"
        yield Finding(topic, now.name, detail, Level.UNKNOWN)
    elif will:
        fate = _fate(now, "UpdateReplacePolicy")
        if topic is Topic.CALLERS:
            name = _given_name(now)
            result = f"Callers need the new {f'name, {quoted(name)}' if name else 'one'}"
        elif fate == "Retain" or now.type == LOG_GROUP:
            result = "The old one is kept, but the new one has nothing of it"
        else:
            result = "What it holds is " + ("left in a snapshot" if fate == "Snapshot" else "lost")
        detail = f"the {noun} is replaced, by the change to {causes}. {result}"
        yield Finding(topic, now.name, detail, Level.STOP)
    if now.attributes["Condition"] not in ("true", was.attributes["Condition"]):
        detail = f"the {noun} has a new condition, and is removed if the deploy finds it false"
        yield Finding(topic, now.name, detail, Level.UNKNOWN)
    if _fate(was, "DeletionPolicy") != _fate(now, "DeletionPolicy") == "Delete":
        yield Finding(topic, now.name, f"the {noun} would no longer outlive its stack")


def _exports(changes: Changes) -> Iterator[Finding]:
    for (stack, name), old in changes.before.exports.items():
        new = changes.after.exports.get((stack, name))
        if will := changes.will_change(old, new):
            verb = (
                "is removed" if new is None else "changes" if will is Will.SURELY else "may change"
            )
            detail = f"the export {quoted(name)} {verb}, which fails while any stack imports it"
            level = Level.STOP if will is Will.SURELY else Level.UNKNOWN
            yield Finding(Topic.CALLERS, stack, detail, level)
