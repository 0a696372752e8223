"""An API behind CloudFront, which TypeSafe's Python SDK calls with its default compression."""

import json
import subprocess
import sys

import httpx2
import pytest
import typesafe_sdk as typesafe
from aws_cdk import Duration, Environment
from aws_cdk import aws_certificatemanager as acm
from backports import zstd

from decision_cdk import DecisionEndpoint
from decision_cdk.callers._functions import api
from stacks.context import Context
from stacks.endpoint_stack import add_api
from tests.cdk.callers.handlers import event, started
from tests.cdk.callers.test_api import ENV, certificate, new_api, outputs, synth, zone
from tests.cdk.synth import Synthesized, new_stack, refused, text
from tests.support.openai_questions import SYSTEM_ONE
from tests.support.servers import Caller

DISTRIBUTION = "AWS::CloudFront::Distribution"
# The ids of AWS's managed policies.
CACHING_DISABLED = "4135ea2d-6df8-44a3-9df3-4b5a84be39ad"
ALL_BUT_HOST = "b689b0a8-53d0-40ab-baf2-68738e2966ac"


@pytest.fixture(scope="module")
def template():
    return synth(cloudfront=True, timeout=Duration.seconds(70))


def forwarded(template, headers):
    """Runs the template's own function on a request's headers."""
    code = template.one("AWS::CloudFront::Function")["FunctionCode"]
    viewer = {"request": {"headers": {name: {"value": value} for name, value in headers.items()}}}
    script = f"{code}\nconsole.log(JSON.stringify(handler(JSON.parse(process.argv[1]))))"
    request = json.loads(subprocess.check_output(["node", "-e", script, json.dumps(viewer)]))
    return {name: each["value"] for name, each in request["headers"].items()}


def test_the_sdk_gets_the_runtimes_answer_for_a_body_that_it_compressed(
    template, runtime_url, monkeypatch
):
    monkeypatch.setitem(sys.modules, "compression.zstd", zstd)  # as in Python 3.14
    state, codings = {"ticket": "My parcel is late.", "rule": "-" * 1024}, []

    def through_the_api(request):
        headers = forwarded(template, request.headers)
        codings.extend(each.get("content-encoding") for each in (request.headers, headers))
        reply = api.handle(event(request.content, **headers), None)
        return httpx2.Response(reply["statusCode"], headers=reply["headers"], text=reply["body"])

    variables = {"DECISION_ENDPOINT": "router", "DECISION_ENDPOINT_REGION": "us-east-1"}
    variables |= {"ANSWER_SECONDS": "120", "AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME": runtime_url}
    transport = httpx2.MockTransport(through_the_api)
    with started(variables), typesafe.TypeSafeClient(api_key="any", transport=transport) as client:
        team = client.system_one(state, SYSTEM_ONE).choices["team"]

    expected = Caller(runtime_url).ok({"state": state, "questions": SYSTEM_ONE})["answers"]["team"]
    assert codings == ["zstd", None]
    assert team.probabilities == pytest.approx(expected["probabilities"], abs=1e-4)


@pytest.mark.parametrize("coding", [{}, {"content-encoding": "gzip"}])
def test_other_requests_pass_as_they_are(template, coding):
    headers = {"authorization": "Bearer key"} | coding
    assert forwarded(template, headers) == headers


def test_nothing_is_cached_the_key_is_passed_on_and_the_api_gives_up_first(template):
    config = template.one(DISTRIBUTION)["DistributionConfig"]
    behavior, [origin] = config["DefaultCacheBehavior"], config["Origins"]

    assert behavior["CachePolicyId"] == CACHING_DISABLED
    assert behavior["OriginRequestPolicyId"] == ALL_BUT_HOST
    assert behavior["ViewerProtocolPolicy"] == "https-only"
    assert "POST" in behavior["AllowedMethods"]
    assert [each["EventType"] for each in behavior["FunctionAssociations"]] == ["viewer-request"]
    assert template.id("AWS::ApiGateway::Stage") in text(origin["OriginPath"])
    longest = 70 + template.named("ApiKeysCheck")["Timeout"]
    assert longest < origin["CustomOriginConfig"]["OriginReadTimeout"] <= 120  # the default quota
    assert outputs(template)["ApiUrl"] == f"https://<{template.id(DISTRIBUTION)}.DomainName>"


def test_a_domain_points_at_cloudfront():
    template = synth(
        cloudfront=True,
        domain_name="decisions.example.com",
        certificate=lambda stack: certificate(stack, "us-east-1"),
        hosted_zone=zone,
    )
    alias = template.one("AWS::Route53::RecordSet")["AliasTarget"]

    assert template.one(DISTRIBUTION)["DistributionConfig"]["Aliases"] == ["decisions.example.com"]
    assert text(alias["DNSName"]) == f"<{template.id(DISTRIBUTION)}.DomainName>"
    assert template.ids("AWS::ApiGateway::DomainName") == []
    assert outputs(template)["ApiUrl"] == "https://decisions.example.com"


def test_a_certificate_that_the_stack_makes_in_another_region_is_refused():
    stack, name = new_stack(env=ENV), "decisions.example.com"
    ours = acm.Certificate(stack, "Certificate", domain_name=name)
    with refused("is in eu-west-1, and with cloudfront it must be in us-east-1"):
        new_api(stack, cloudfront=True, domain_name=name, certificate=ours)


@pytest.mark.parametrize("region", ["cn-north-1", "us-gov-west-1"])
def test_a_region_without_it_is_refused(region):
    with refused(f"which {region} lacks"):
        new_api(new_stack(env=Environment(account=ENV.account, region=region)), cloudfront=True)


def test_it_is_a_context_key():
    stack = new_stack()
    router = DecisionEndpoint.from_endpoint_name(stack, "Router", "router")
    with refused("api_cloudfront ('true') has no effect without -c api=true"):
        add_api(stack, Context({"api_cloudfront": "true"}, "Shop"), router, None)
    add_api(stack, Context({"api": "true", "api_cloudfront": "true"}, "Shop"), router, None)
    assert len(Synthesized(stack).ids(DISTRIBUTION)) == 1
