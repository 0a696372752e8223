"""List this library's endpoints in the region, or show how one is doing. It changes nothing."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from decision_cli.flags.endpoint import add_account
from decision_cli.operating import health
from decision_cli.operating.describe import describe_all, describe_one
from decision_cli.operating.endpoints import Endpoint, all_endpoints, one_endpoint
from decision_cli.operating.reader import Reader
from decision_cli.terminal import say
from decision_lab.captures.span import stamp

NOT_ALL_READ = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "endpoint",
        nargs="?",
        metavar="NAME",
        help="an endpoint, for its traffic, its alarms and its base image (default: list all)",
    )
    add_account(parser)
    parser.add_argument("--json", action="store_true", help="print everything as JSON")
    parser.epilog = f"Exit status: {NOT_ALL_READ} if a part of the answer could not be read."


def run(arguments: argparse.Namespace) -> int:
    reader = Reader(arguments.profile, arguments.region)
    region = reader.client("sagemaker").meta.region_name
    if arguments.endpoint is None:
        records, text = _all(reader, region)
    else:
        records, text = _one(reader, arguments.endpoint)
    answer = {"region": region, "endpoints": records, "unread": reader.unread}
    print(json.dumps(answer, indent=2) if arguments.json else text, flush=True)
    for part, error in reader.unread.items():
        say(f"Could not read {part}. {error}")
    return NOT_ALL_READ if reader.unread else 0


def _all(reader: Reader, region: str) -> tuple[list[dict[str, Any]], str]:
    if not (endpoints := all_endpoints(reader)):
        return [], f"Found no endpoint of this library in {region}."
    alarms = health.alarms_by_endpoint(reader)
    found = [(each, None if alarms is None else alarms[each.name]) for each in endpoints]
    return [_record(*each) for each in found], describe_all(found)


def _one(reader: Reader, name: str) -> tuple[list[dict[str, Any]], str]:
    endpoint = one_endpoint(reader, name)
    every = health.alarms_by_endpoint(reader)
    alarms = None if every is None else every[endpoint.name]
    record, traffic, built = _record(endpoint, alarms), {}, dict[str, float | None]()
    for variant, fields in zip(endpoint.variants, record["variants"], strict=True):
        fields["traffic"] = built[variant.name] = None
        with reader.optional("traffic"):
            traffic[variant.name] = windows = {
                title: health.traffic(reader, endpoint, variant, seconds)
                for title, seconds in health.WINDOWS.items()
            }
            fields["traffic"] = {key.replace(" ", "_"): asdict(t) for key, t in windows.items()}
        with reader.optional("the base image"):
            built[variant.name] = health.base_image_built(reader, variant.image or "")
        fields["base_image_built"] = (when := built[variant.name]) and stamp(when)
    return [record], describe_one(endpoint, alarms, traffic, built)


def _record(endpoint: Endpoint, alarms: list[health.Alarm] | None) -> dict[str, Any]:
    return asdict(endpoint) | {"alarms": None if alarms is None else [asdict(a) for a in alarms]}
