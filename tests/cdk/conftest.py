import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from decision_cdk._deploy.handlers import main, retries


@pytest.fixture
def call_handler(monkeypatch):
    """Sends the endpoints' Lambda handler an event, and returns its reply to CloudFormation."""
    monkeypatch.setattr(retries, "PAUSE_SECONDS", 0)
    replies = []

    class Receiver(BaseHTTPRequestHandler):
        def do_PUT(self):
            replies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    def call(resource_type, request_type, props, old=None):
        event = {
            "RequestType": request_type,
            "ResourceType": resource_type,
            "ResponseURL": f"http://127.0.0.1:{server.server_port}/",
            "StackId": "stack",
            "RequestId": "request",
            "LogicalResourceId": "Resource",
            "PhysicalResourceId": "physical",
            "ResourceProperties": _as_cloudformation_sends(props),
        }
        if old:
            event["OldResourceProperties"] = _as_cloudformation_sends(old)
        main.handle(event, SimpleNamespace(invoked_function_arn="arn:aws:lambda:function"))
        [reply] = replies
        replies.clear()
        return reply

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield call
        server.shutdown()


def _as_cloudformation_sends(props):
    return json.loads(json.dumps(props), parse_int=str, parse_float=str)
