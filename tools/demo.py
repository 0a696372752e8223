"""`make demo`: an endpoint on this machine, called with boto3 the way it is called on AWS."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import boto3
from botocore.config import Config

from decision_cli.offline import offline_environment
from decision_cli.serving.endpoint import local_endpoint
from decision_cli.terminal import showing_progress
from decision_client.errors import DecisionError
from decision_lab.local.models import DEFAULT_MODEL, resolve_model
from decision_lab.text import probability_bars

ROOT = Path(__file__).parent.parent
QUESTION = "Which team should handle this ticket?"
TEAMS = {
    "billing": "Billing: charges, invoices and refunds",
    "shipping": "Shipping: deliveries and lost parcels",
    "account": "Account: passwords and signing in",
    "technical": "Technical: app crashes and bugs",
}
TICKETS = [
    "I was charged twice for my subscription this month. Please refund one payment.",
    "My parcel was due on Monday and the tracking page has not changed for a week.",
    "I forgot my password and cannot sign in. The reset email never arrives.",
    "Since the last update the app crashes whenever I open the camera.",
]


def route_tickets(url: str) -> None:
    sagemaker = boto3.client("sagemaker-runtime", endpoint_url=url, config=Config(proxies={}))
    options = [{"id": team, "description": text} for team, text in TEAMS.items()]
    print(f"\n{QUESTION}")
    for number, ticket in enumerate(TICKETS, start=1):
        decision = {"id": str(number), "state": ticket, "question": QUESTION, "options": options}
        started = time.monotonic()
        response = sagemaker.invoke_endpoint(
            EndpointName="demo",
            ContentType="application/json",
            Body=json.dumps({"decision": decision}),
        )
        result = json.load(response["Body"])["result"]
        print(f'\n"{ticket}" ({time.monotonic() - started:.1f} s)')
        print(probability_bars(dict(zip(TEAMS, result["probabilities"], strict=True))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a model's name, or a GGUF's path")
    model = parser.parse_args().model
    offline = offline_environment(os.environ)
    os.environ.clear()
    os.environ.update(offline)

    with showing_progress():
        resolve_model(model)
    print(f"Starting an endpoint on this machine, with {model}", flush=True)
    with local_endpoint(model) as endpoint:
        route_tickets(endpoint.url)
    print("\nTo keep it running and send your own: .venv/bin/decisions local")


if __name__ == "__main__":
    try:
        main()
    except DecisionError as error:
        sys.exit(f"demo: {error}")
