"""The Python for the HTTPS API and for AWS's own services runs as it is written."""

import json
import re

from aws_cdk import aws_ec2 as ec2

from decision_cdk import DecisionEndpoint
from tests.cdk.callers.test_api import ENV, REST_API, certificate, zone
from tests.cdk.callers.test_client_layer import new_function
from tests.cdk.synth import Synthesized, new_stack
from tests.client.manual import examples


def run_in_a_stack(snippets):
    stack = new_stack(env=ENV)
    names = {"self": stack, "handler": new_function(stack), "ec2": ec2}
    names["router"] = DecisionEndpoint.from_endpoint_name(stack, "Router", "router")
    names |= {"vpc": ec2.Vpc(stack, "Vpc"), "certificate": certificate(stack), "zone": zone(stack)}
    for snippet in snippets:
        exec(snippet, names)
    return Synthesized(stack)


def test_the_apis():
    assert len(run_in_a_stack(examples("https-api.md")).ids(REST_API)) == 6


def test_the_function_the_state_machine_and_the_queues():
    sections = ("A Lambda function", "A Step Functions task", "An SQS queue")
    template = run_in_a_stack(examples("integrations.md", each)[0] for each in sections)
    assert len(template.ids("AWS::StepFunctions::StateMachine")) == 1
    assert len(template.ids("AWS::Lambda::EventSourceMapping")) == 1


def test_opensearchs_role_may_only_invoke_and_only_for_this_account():
    template = run_in_a_stack(examples("integrations.md", "OpenSearch"))
    text = json.dumps(template.template)
    assert '"Service": "opensearchservice.amazonaws.com"' in text
    assert f'"aws:SourceAccount": "{ENV.account}"' in text
    assert re.findall(r'"sagemaker:(\w+)"', text) == ["InvokeEndpoint"]


def test_the_functions_code(runtime_url, monkeypatch):
    monkeypatch.setenv("DECISION_ENDPOINT", "router")
    monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", runtime_url)
    exec(examples("integrations.md", "A Lambda function")[1], names := {})
    with names["client"]:
        result = names["handle"]({"text": "I was charged twice."}, None)
    assert result["team"] in ("billing", "shipping")
    assert result["actionable"] is False
