"""Every command looks for the endpoint in the region that `cdk deploy` put it in."""

import boto3
import pytest

from decision_cli.main import main
from decision_client.openai_route import OpenAIRoute
from tests.client.scripted import reply, scripted_server

PROFILES = """
[default]
region = ca-central-1
[profile paris]
region = eu-west-3
aws_access_key_id = testing
aws_secret_access_key = testing
[profile anywhere]
aws_access_key_id = testing
aws_secret_access_key = testing
"""
DENIED = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
COMMANDS = {
    "invoke": ["invoke", "--endpoint", "router", "--state", "Late.", "--question", "Late?"],
    "batch": ["batch", "--job", "decisions-1"],
    "doctor": ["doctor"],
}


@pytest.fixture(autouse=True)
def profiles(monkeypatch, tmp_path):
    (tmp_path / "config").write_text(PROFILES)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("variables", "profile", "region"),
    [
        ({"AWS_REGION": "us-west-2"}, "paris", "us-west-2"),
        ({"AWS_REGION": "us-west-2", "AWS_DEFAULT_REGION": "us-east-2"}, "paris", "us-west-2"),
        ({"AMAZON_REGION": "us-west-2", "AWS_DEFAULT_REGION": "us-east-2"}, None, "us-west-2"),
        ({"AWS_REGION": "", "AWS_DEFAULT_REGION": "us-east-2"}, "paris", "us-east-2"),
        ({}, "paris", "eu-west-3"),
        ({}, "anywhere", "ca-central-1"),
    ],
)
def test_the_order_is_the_cdks(monkeypatch, variables, profile, region):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert f".{region}." in OpenAIRoute("chat", profile=profile).base_url


def test_a_given_session_or_region_comes_first(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    session = boto3.Session(profile_name="paris")
    assert ".eu-west-3." in OpenAIRoute("chat", session=session).base_url
    assert ".sa-east-1." in OpenAIRoute("chat", session=session, region="sa-east-1").base_url
    assert ".sa-east-1." in OpenAIRoute("chat", profile="paris", region="sa-east-1").base_url


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_sign_for_the_same_region(monkeypatch, command):
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    with scripted_server() as server:
        server.play(reply(DENIED, status=403))
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        main([*COMMANDS[command], "--profile", "paris"])
    assert "/us-west-2/" in server.headers[0]["Authorization"]
