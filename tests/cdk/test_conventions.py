"""The library behaves as the CDK's own constructs do, in an editor and beside them."""

import ast
import inspect
import itertools
import re
import textwrap
from dataclasses import fields, is_dataclass

import pytest
from aws_cdk import Duration, Resource, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

import decision_cdk as cdk
from decision_cdk import ChatEndpoint, DecisionEndpoint, Endpoint, EndpointMode, Scaling
from decision_cdk.endpoints.props import Hosting
from stacks.context import SETTINGS
from tests.cdk.synth import ENDPOINT, Synthesized, new_stack, refused, text

ARN = "arn:aws:sagemaker:eu-west-1:444455556666:endpoint/theirs"
PUBLIC = [kind for kind in map(vars(cdk).get, cdk.__all__) if isinstance(kind, type)]
MADE_BY_FACTORIES = (
    cdk.Endpoint,
    cdk.DecisionEndpointBase,
    cdk.Model,
    cdk.Deployment,
    cdk.Release,
    cdk.Candidate,
)
CONSTRUCTORS = [
    kind
    for kind in PUBLIC
    if (is_dataclass(kind) or issubclass(kind, Construct)) and kind not in MADE_BY_FACTORIES
]
FACTORIES = [
    getattr(kind, name)
    for kind in PUBLIC
    for name, member in vars(kind).items()
    if isinstance(member, classmethod | staticmethod) and not name.startswith("_")
]


def props_of(call):
    return inspect.signature(call.__init__ if isinstance(call, type) else call).parameters


def documented(kind):
    """Each prop's description: a `:param` line, or the string under a dataclass's field."""
    text = inspect.cleandoc(f"{kind.__doc__}\n") + inspect.cleandoc(kind.__init__.__doc__ or "")
    found = dict(re.findall(r"(?s):param (\w+): (\S.*?)(?=:param|\Z)", text))
    holder = inspect.unwrap(kind.__init__).__annotations__.get("props", kind)
    for group in filter(is_dataclass, reversed(holder.__mro__)):
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(group))).body
        for field, following in itertools.pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[field.target.id] = following.value.value
    return found


@pytest.mark.parametrize("call", CONSTRUCTORS + FACTORIES, ids=lambda call: call.__qualname__)
def test_every_prop_is_in_the_signature(call):
    assert [each for each in props_of(call).values() if each.kind is each.VAR_KEYWORD] == []


@pytest.mark.parametrize("kind", CONSTRUCTORS)
def test_every_prop_has_a_description_that_says_what_omitting_it_does(kind):
    props, described = props_of(kind), documented(kind)
    assert props.keys() - described.keys() - {"self", "scope", "construct_id"} == set()
    optional = [name for name, each in props.items() if each.default is not each.empty]
    assert [name for name in optional if "Default: " not in described[name]] == []


def test_every_context_key_says_what_omitting_it_does():
    assert [key for key, text in SETTINGS.items() if "Default: " not in text] == []


@pytest.mark.parametrize("kind", [DecisionEndpoint, ChatEndpoint])
def test_both_endpoints_take_every_hosting_prop(kind):
    hosting = {field.name for field in fields(Hosting)}
    assert hosting - props_of(kind).keys() == ({"serverless"} if kind is ChatEndpoint else set())


@pytest.mark.parametrize("call", CONSTRUCTORS + FACTORIES, ids=lambda call: call.__qualname__)
def test_an_unknown_prop_is_reported_with_its_class_and_the_nearest_name(call):
    prop = [None, *props_of(call)][-1]
    hint = f" (the nearest is {prop})" if prop else ""
    with refused(f"{call.__qualname__} has no prop {prop}x{hint}") as error:
        call(**{f"{prop}x": 1})
    assert isinstance(error.value, TypeError)


def test_a_prop_of_a_group_is_pointed_to_its_group():
    with refused("no prop max_instances (write it like scaling=Scaling(max_instances=...))"):
        DecisionEndpoint(new_stack(), "Router", max_instances=4)


def integrated(stack, endpoint):
    api = apigateway.RestApi(stack, "Api", cloud_watch_role=False)
    api.root.add_method("POST", apigateway.SagemakerIntegration(endpoint))
    template = Synthesized(stack)
    uri = text(template.one("AWS::ApiGateway::Method")["Integration"]["Uri"])
    return uri, template.allowed("ApiPOSTSagemakerRoleDefaultPolicy"), template


@pytest.mark.parametrize("kind", [DecisionEndpoint, ChatEndpoint])
def test_api_gateway_takes_an_endpoint_and_may_call_only_that(kind):
    stack = new_stack()
    uri, allowed, template = integrated(stack, kind(stack, "Router", endpoint_name="router"))

    assert uri.endswith(f"path/endpoints/<{template.id(ENDPOINT)}.EndpointName>/invocations")
    assert allowed == {
        "sagemaker:InvokeEndpoint": [
            "arn:<AWS::Partition>:sagemaker:<AWS::Region>:<AWS::AccountId>:endpoint/router"
        ]
    }


def test_api_gateway_gets_the_rights_of_the_endpoints_mode():
    stack = new_stack()
    endpoint = ChatEndpoint(stack, "Chat", endpoint_name="chat", scaling=Scaling(min_instances=0))
    [arns] = integrated(stack, endpoint)[1].values()
    assert [arn.rpartition(":")[2] for arn in arns] == ["endpoint/chat", "inference-component/chat"]


@pytest.mark.parametrize("kind", [Endpoint, DecisionEndpoint])
def test_an_imported_endpoint_is_a_resource_of_its_own_account(kind):
    stack = new_stack()
    endpoint = kind.from_endpoint_arn(stack, "Theirs", ARN)
    uri, allowed, _ = integrated(stack, endpoint)

    assert uri.endswith("path/endpoints/theirs/invocations")
    assert allowed == {"sagemaker:InvokeEndpoint": [ARN]}
    assert endpoint.endpoint_ref.endpoint_arn == ARN
    assert (endpoint.env.account, endpoint.env.region) == ("444455556666", "eu-west-1")
    assert Resource.is_resource(endpoint)
    assert not Resource.is_owned_resource(endpoint)
    assert endpoint.stack is Stack.of(endpoint)


@pytest.mark.parametrize("mode", list(EndpointMode))
def test_every_metric_takes_cloudwatchs_options(mode):
    endpoint = DecisionEndpoint.from_endpoint_name(new_stack(), "Theirs", "router", mode=mode)
    shown = {"label": "Ours", "color": "#112233", "period": Duration.minutes(5)}
    counted = {"statistic": "p50", "unit": cloudwatch.Unit.COUNT, "region": "eu-west-1"}
    metrics = []
    for name in (name for name in dir(endpoint) if name.startswith("metric_")):
        method = getattr(endpoint, name)
        try:
            metrics.append(method(**shown, **counted if "statistic" in props_of(method) else {}))
        except cdk.InvalidProps:  # not published in this mode
            continue

    assert len(metrics) > 20
    for metric in metrics:
        assert (metric.label, metric.color, metric.period.to_minutes()) == ("Ours", "#112233", 5)
        if isinstance(metric, cloudwatch.Metric):
            assert {option: getattr(metric, option) for option in counted} == counted
