"""What DecisionApi puts in a template, and the props that it refuses."""

import json

import pytest
from aws_cdk import Duration, Environment, Stack
from aws_cdk import aws_certificatemanager as acm
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_route53 as route53

from decision_cdk import ApiKey, DecisionApi, DecisionEndpoint, EndpointMode
from stacks import add_stacks
from tests.cdk.synth import Synthesized, new_app, new_stack, refused, text

ENV = Environment(account="111122223333", region="eu-west-1")
REST_API, METHOD = "AWS::ApiGateway::RestApi", "AWS::ApiGateway::Method"
SECRET, PLAN = "AWS::SecretsManager::Secret", "AWS::ApiGateway::UsagePlan"


def certificate(stack, region="eu-west-1"):
    arn = f"arn:aws:acm:{region}:111122223333:certificate/{'1' * 36}"
    return acm.Certificate.from_certificate_arn(stack, "Certificate", arn)


def zone(stack, name="example.com"):
    return route53.HostedZone.from_hosted_zone_attributes(
        stack, "Zone", hosted_zone_id="Z123", zone_name=name
    )


def vpc_endpoint(stack):
    return ec2.InterfaceVpcEndpoint.from_interface_vpc_endpoint_attributes(
        stack, "Door", vpc_endpoint_id="vpce-0123456789abcdef0", port=443
    )


def new_api(stack=None, **props):
    """A prop may be a function of the stack."""
    stack = stack or new_stack(env=ENV)
    props = {name: value(stack) if callable(value) else value for name, value in props.items()}
    if "endpoint" not in props:
        props["endpoint"] = DecisionEndpoint.from_endpoint_name(stack, "Router", "router")
    return DecisionApi(stack, "Api", **props)


def synth(**props):
    return Synthesized(Stack.of(new_api(**props)))


def outputs(template):
    return {key[3:-8]: text(each["Value"]) for key, each in template.template["Outputs"].items()}


@pytest.fixture(scope="module")
def default():
    return synth()


def test_every_method_needs_a_key_and_no_verdict_is_cached(default):
    guards = [(m["AuthorizationType"], m["ApiKeyRequired"]) for m in default.all(METHOD)]
    assert guards == [("CUSTOM", True)] * 2
    assert default.one("AWS::ApiGateway::Authorizer")["AuthorizerResultTtlInSeconds"] == 0
    assert "test-invoke-stage" not in json.dumps(default.template)


def test_nothing_in_the_template_holds_or_reads_a_key(default):
    assert default.one(SECRET)["GenerateSecretString"] == {
        "ExcludePunctuation": True,
        "PasswordLength": 40,
    }
    assert "resolve:" not in json.dumps(default.template)
    assert [r["Type"] for r in default.resources.values() if "Custom" in r["Type"]] == []
    prefix = f"decision-api/<{default.id(REST_API)}>/"
    assert outputs(default)["ApiKeySecrets"] == prefix
    assert text(default.one(SECRET)["Name"]) == f"{prefix}default"


def test_the_accounts_logging_role_is_left_alone_and_not_needed_by_default(default):
    logging = synth(gateway_access_logs=True)
    assert default.ids("AWS::ApiGateway::Account") == logging.ids("AWS::ApiGateway::Account") == []
    assert default.one("AWS::ApiGateway::Stage").keys() == {
        "DeploymentId",
        "RestApiId",
        "StageName",
    }
    line = logging.one("AWS::ApiGateway::Stage")["AccessLogSetting"]["Format"]
    assert json.loads(line)["key"] == "$context.authorizer.principalId"
    assert [word for word in ("path", "apikey", "agent", "message") if word in line.lower()] == []


def test_adding_a_key_or_changing_a_rate_leaves_the_other_keys_as_they_are(default):
    later = synth(keys=[ApiKey(name="partner", burst=3), ApiKey(requests_per_second=0.5)])
    for kind in (SECRET, "AWS::ApiGateway::ApiKey", "AWS::ApiGateway::UsagePlanKey"):
        assert later.resources[default.id(kind)]["Properties"] == default.one(kind)
    assert default.one(PLAN)["Throttle"] == {"RateLimit": 10, "BurstLimit": 20}
    assert [plan["Throttle"] for plan in later.all(PLAN)] == [
        {"RateLimit": 10, "BurstLimit": 3},
        {"RateLimit": 0.5, "BurstLimit": 1},
    ]


@pytest.mark.parametrize("seconds", [None, 65])
def test_the_function_gives_up_before_api_gateway_does(default, seconds):
    template = synth(timeout=Duration.seconds(seconds)) if seconds else default
    limit, function = seconds or 29, template.named("ApiRelay")
    assert {m["Integration"]["TimeoutInMillis"] for m in template.all(METHOD)} == {1000 * limit}
    assert int(function["Environment"]["Variables"]["ANSWER_SECONDS"]) < limit < function["Timeout"]


@pytest.mark.parametrize("kind", ["INTEGRATION_FAILURE", "API_CONFIGURATION_ERROR"])
def test_a_caller_is_told_to_retry_when_lambda_throttles_the_relay(default, kind):
    responses = default.all("AWS::ApiGateway::GatewayResponse")
    [response] = (each for each in responses if each["ResponseType"] == kind)
    headers = response["ResponseParameters"]
    assert response["StatusCode"] == "503"
    assert headers["gatewayresponse.header.Retry-After"] == "'1'"
    assert headers["gatewayresponse.header.x-should-retry"] == "'true'"
    body = json.loads(response["ResponseTemplates"]["application/json"])
    assert body["message"] == body["error"]["message"]  # Cohere's shape, and the others'


def test_iam_authorization_has_no_keys_and_grants_its_own_routes():
    api = new_api(iam_authorization=True)
    stack = Stack.of(api)
    assert api.grant_invoke(iam.User(stack, "Caller")).success
    template = Synthesized(stack)

    assert [method["AuthorizationType"] for method in template.all(METHOD)] == ["AWS_IAM"] * 2
    assert template.ids(SECRET) == template.ids(PLAN) == []
    [arn] = template.allowed("CallerDefaultPolicy")["execute-api:Invoke"]
    assert arn.endswith(f":<{template.id(REST_API)}>/api/*/*")


def test_a_grant_on_an_api_with_keys_says_what_to_do():
    api = new_api()
    with refused("takes keys…api.secrets[name].grant_read(grantee)"):
        api.grant_invoke(iam.User(api, "Caller"))


@pytest.mark.parametrize(("with_iam", "effects"), [(False, ["Deny", "Allow"]), (True, ["Deny"])])
def test_a_private_api_is_closed_to_other_networks_and_still_guarded(with_iam, effects):
    template = synth(vpc_endpoint=vpc_endpoint, iam_authorization=with_iam)
    api, door = template.one(REST_API), "vpce-0123456789abcdef0"

    assert api["EndpointConfiguration"] == {"Types": ["PRIVATE"], "VpcEndpointIds": [door]}
    statements = api["Policy"]["Statement"]
    assert [statement["Effect"] for statement in statements] == effects
    assert statements[0]["Condition"] == {"StringNotEquals": {"aws:SourceVpce": door}}
    assert "NONE" not in [method["AuthorizationType"] for method in template.all(METHOD)]
    assert f"-{door}.execute-api.eu-west-1." in outputs(template)["ApiUrl"]


def test_a_domain_gets_its_record_or_an_output_to_point_one_at():
    domain = {"domain_name": "decisions.example.com", "certificate": certificate}
    ours, theirs = synth(**domain, hosted_zone=zone), synth(**domain)

    assert outputs(ours)["ApiUrl"] == "https://decisions.example.com"
    assert ours.one("AWS::Route53::RecordSet")["Name"] == "decisions.example.com."
    assert "BasePath" not in ours.one("AWS::ApiGateway::BasePathMapping")
    assert outputs(theirs)["DomainTarget"].endswith(".RegionalDomainName>")


def imported(arn="arn:aws:sagemaker:eu-west-1:111122223333:endpoint/router", **props):
    return lambda stack: DecisionEndpoint.from_endpoint_arn(stack, "Theirs", arn, **props)


DOMAIN = {"domain_name": "a.example.com", "certificate": certificate}


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"endpoint": "router"}, "endpoint ('router') is not valid…from_endpoint_name"),
        ({"endpoint": imported(mode=EndpointMode.ASYNCHRONOUS)}, "asynchronous and imported"),
        (
            {"endpoint": imported("arn:aws:sagemaker:eu-west-1:444455556666:endpoint/router")},
            "is in account 444455556666, and SageMaker takes no calls from 111122223333",
        ),
        ({"keys": []}, "keys holds 0; give 1 to 50"),
        ({"keys": ["web"]}, "write it like [ApiKey(...)]"),
        ({"keys": [ApiKey(), ApiKey(burst=1)]}, "keys holds 'default' more than once"),
        ({"keys": [ApiKey(name=f"k{n}") for n in range(51)]}, "keys holds 51"),
        ({"keys": [ApiKey()], "iam_authorization": True}, "keys has no effect with iam_auth"),
        ({"key_overlap": 7}, "key_overlap (7) is not a Duration"),
        ({"timeout": Duration.minutes(2)}, "timeout (120 s) is not valid…from 5 to 70"),
        ({"vpc_endpoint": "vpce-1"}, "vpc_endpoint ('vpce-1') is text"),
        ({"domain_name": "a.example.com"}, "domain_name needs a certificate"),
        ({"certificate": certificate}, "certificate has no effect without domain_name"),
        (DOMAIN | {"domain_name": "https://a.example.com"}, "write it like decisions.example.com"),
        (DOMAIN | {"certificate": lambda s: certificate(s, "us-east-1")}, "is in us-east-1"),
        (DOMAIN | {"hosted_zone": lambda s: zone(s, "ample.com")}, "is not in hosted_zone"),
        (DOMAIN | {"vpc_endpoint": vpc_endpoint}, "domain_name is for a public API"),
        ({"cloudfront": True, "vpc_endpoint": vpc_endpoint}, "cloudfront is for a public API"),
        ({"cloudfront": True, "iam_authorization": True}, "would break the signatures"),
        (DOMAIN | {"cloudfront": True}, "is in eu-west-1, and with cloudfront it must be in us-"),
        ({"encryption_key": "alias/ours"}, "encryption_key ('alias/ours') is text"),
    ],
)
def test_props_that_cannot_work_are_refused_by_name(props, message):
    with refused(message):
        new_api(**props)


@pytest.mark.parametrize(
    "props",
    [{"name": "a,b"}, {"name": ""}, {"name": "*"}, {"requests_per_second": 0}, {"burst": 1.5}],
)
def test_a_key_that_cannot_work_is_refused_by_name(props):
    with refused(f"ApiKey: {next(iter(props))} (…is not valid"):
        ApiKey(**props)


@pytest.mark.parametrize("name", ["DecisionCpu", "ChatCpu"])
def test_the_app_adds_an_api_under_the_stacks_boundary(name):
    context = {"api": "true", "api_keys": "web=50, partner", "permissions_boundary": "Limits"}
    [stack] = add_stacks(new_app(stacks=name, **context))
    template = Synthesized(stack)

    assert {"ApiUrl", "ApiKeySecrets"} <= template.template["Outputs"].keys()
    assert [plan["Throttle"]["RateLimit"] for plan in template.all(PLAN)] == [50, 10]
    assert all("PermissionsBoundary" in role for role in template.all("AWS::IAM::Role"))


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"api_keys": "web"}, "api_keys ('web') has no effect without -c api=true"),
        ({"api": "true", "api_keys": "web=fast"}, "api_keys ('web=fast') is not valid"),
    ],
)
def test_the_app_refuses_keys_that_cannot_work(context, message):
    with refused(message):
        add_stacks(new_app(**context))


def test_a_stacks_usage_plan_keys_are_made_one_at_a_time():
    """While one CreateUsagePlanKey runs in a region, API Gateway answers another with a 409."""
    first = new_api(keys=[ApiKey(name=f"caller{number}") for number in range(18)])
    stack = Stack.of(first)
    DecisionApi(stack, "Other", endpoint=stack.node.find_child("Router"))
    template = Synthesized(stack)

    links = set(template.ids("AWS::ApiGateway::UsagePlanKey"))
    for kind in ("UsagePlanKey", "UsagePlan", "ApiKey"):
        waits = map(template.waits_for, template.ids(f"AWS::ApiGateway::{kind}"))
        assert sorted(len(earlier & links) for earlier in waits) == list(range(19))
