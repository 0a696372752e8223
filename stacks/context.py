"""Reads the app's settings from context: text from `-c`, or JSON values from cdk.json."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from decision_cdk import InvalidProps

_MODELS = ("model", "fallback", "candidate")
#: Each follows `model_`, `fallback_` or `candidate_` in a key that says more about that model.
MODEL_OPTIONS = {
    "sha256": "The file's checksum, or one for each shard. Required for hf://. Default: unchecked.",
    "native": "Says that a remote GGUF is a native decision model. Default: false.",
    "trained": "Says that `decisions train` made a remote GGUF. Default: false.",
    "projector": "The mmproj file of a model that reads images. Default: none.",
    "projector_sha256": "The projector's checksum. Required for hf://. Default: unchecked.",
    "version_id": "The version of the object in S3. Default: a replaced object goes unnoticed.",
    "token_secret": "The name or ARN of a secret with the hub's token. Default: no token.",
    "hub_url": "The URL of a mirror of the hub. Default: huggingface.co.",
}
#: Every context key that the app reads, with its description.
SETTINGS = {
    "stacks": "The stacks to deploy, with commas: DecisionCpu, DecisionGpu, ChatCpu, ChatGpu, "
    "ReleaseCpu or ReleaseGpu. Default: DecisionCpu.",
    "accept_licence": "Accepts a non-commercial licence by name. Default: refuse such a model.",
    "alarm_topic_arn": "An SNS topic for the alarms to notify. Default: nobody is notified.",
    "api": "Adds an HTTPS API with bearer keys. Default: false.",
    "api_cloudfront": "Puts CloudFront before the API, so that it accepts zstd. Default: false.",
    "api_keys": "Key names and requests per second, like web=50,partner. Default: one key, at 10.",
    "archive": "Stores the weights as model.tar.gz. Default: false.",
    "asynchronous": "Queues requests, and writes the results to S3. Default: false.",
    "bake_minutes": "How long an update watches the alarms after each step. Default: 5.",
    "base_image_refresh": "New text looks up AWS's latest container. Default: keep the image.",
    "base_image_uri": "A private ECR image to start from. Default: AWS's container.",
    "bootstrap": "Deploys a release through the CDK bootstrap's roles. Default: false.",
    "bucket": "The name of your own bucket for the weights. Default: a new one.",
    "calibration": "A file from `decisions calibrate`. Default: the model's own probabilities.",
    "candidate": "A model or a release file to try on live traffic. Default: none.",
    "candidate_calibration": "The candidate's calibration file. Default: none.",
    "candidate_evaluation": "A run of the candidate. Default: a trained model's own figures.",
    "candidate_instance_type": "The candidate's type. Default: what the stack would choose for it.",
    "candidate_share": "The percentage of requests that the candidate answers. Default: a shadow.",
    "checks": "A file of decisions that each new instance must get right. Default: none.",
    "client_error_percent": "Alarms if a larger percentage of requests gets a 4xx. A rise by this "
    "many points rolls an update back. Default: 25.",
    "dashboard": "Adds a CloudWatch dashboard. Default: false.",
    "data_capture_bucket": "The name of a bucket for requests and responses. Default: none.",
    "deployment": "blue_green, canary, linear, rolling or unguarded. Default: blue_green.",
    "encryption_key_arn": "Your own KMS key, in the stack's region. Default: AWS's keys.",
    "endpoint_name": "A new name replaces the endpoint. Default: made from the stack's name.",
    "evaluation": "A run of `decisions evaluate` on the model, as its folder or metrics.json. "
    "Default: a trained model's own figures.",
    "export": "Makes a release's template take parameters, for other tools. Default: false.",
    "fallback": "A second model in the same container, written like `model`. Default: none.",
    "fallback_calibration": "A calibration file that was fitted on the fallback. Default: none.",
    "fallback_percent": "Alarms if the fallback gives a larger percentage of answers. Default: 50.",
    "fallback_when_unsure": "Asks the fallback when an answer would need review. Default: false.",
    "instance_type": "A type, or several with commas to try in order. Default: the model's.",
    "keep_artifacts": "Keeps the weights and images when the stack is deleted. Default: false.",
    "keep_logs": "Keeps the endpoint's logs when the stack is deleted. Default: false.",
    "max_instances": "The largest fleet. Equal bounds turn autoscaling off. Default: 2.",
    "min_accuracy": "The least accuracy on each question, such as 0.9. Default: no floor.",
    "min_instances": "The smallest fleet, which can be 0. Default: 1, or 0 if asynchronous.",
    "model": "A catalogue name, hf://OWNER/REPOSITORY@COMMIT/FILE.gguf, s3://BUCKET/KEY, or the "
    "path of a .gguf file or of one from `decisions publish`. For a BERT cross-encoder, FILE is "
    "model.safetensors, or the path is its folder. Default: QWEN3_5_4B.",
    **{f"{model}_{key}": text for model in _MODELS for key, text in MODEL_OPTIONS.items()},
    "pause_scaling": "Turns autoscaling off and keeps the fleet's size. Default: false.",
    "permissions_boundary": "The name or ARN of every role's boundary policy. Default: none.",
    "questions": "The callers' question file, which must be answered as asked. Default: none.",
    "readers": "The accounts or organizations that may host a Release stack's build. Default: "
    "none.",
    "release": "A release file to host, so that nothing is built. Default: build the model.",
    "repository": "The name of your own ECR repository. Default: a new one.",
    "review_percent": "Alarms if a larger percentage of answers needs review. Default: no alarm.",
    "serverless": "Runs with no idle cost, but with no network isolation. Default: false.",
    "serverless_max_concurrency": "The most requests at once. Default: 5.",
    "serverless_memory_mib": "A container's memory. Default: what the models need.",
    "serverless_provisioned_concurrency": "The containers that are kept warm. Default: 0.",
    "tags": "Tags for every resource, like team=search,tier=1. Default: none.",
    "target_concurrency": "Requests in flight to aim for on each instance. Default: its slots.",
}
#: Each of these applies to every stack, or to one when written as `<stack>:<key>`.
KEYS = [key for key in SETTINGS if key != "stacks"]


class Context:
    """The settings of one stack."""

    def __init__(self, values: Mapping[str, object], stack_name: str) -> None:
        self._values = values
        self._stack_name = stack_name

    def value(self, key: str) -> object:
        """`none` asks for the default on purpose, also over a value in cdk.json."""
        value = self._values.get(self.spelling(key))
        return None if str(value).strip().lower() == "none" else value

    def text(self, key: str) -> str | None:
        value = self.value(key)
        if value is None or (isinstance(value, str) and value.strip()):
            return value and value.strip()
        raise self.error(key, "is not valid; give some text, or none")

    def texts(self, key: str) -> list[str] | None:
        """A JSON list, or text with commas."""
        value = self.value(key)
        if value is None:
            return None
        items = value.split(",") if isinstance(value, str) else value
        if isinstance(items, list) and items and all(_is_text(item) for item in items):
            return [item.strip() for item in items]
        raise self.error(key, "is not valid; give one or more values, separated by commas")

    def whole_number(self, key: str) -> int | None:
        value = self.value(key)
        if value is None:
            return None
        with suppress(ValueError):
            return int(str(value))
        raise self.error(key, f"is not a whole number; write it like -c {key}=2")

    def number(self, key: str) -> float | None:
        value = self.value(key)
        if value is None:
            return None
        with suppress(ValueError):
            if math.isfinite(number := float(str(value))):
                return number
        raise self.error(key, f"is not a number; write it like -c {key}=2.5")

    def flag(self, key: str) -> bool:
        value = self.value(key)
        if value is None or str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
        raise self.error(key, f"is not true or false; write it like -c {key}=true")

    def is_set(self, key: str) -> bool:
        return self.value(key) is not None

    def is_stated(self, key: str) -> bool:
        """Whether it is set, or is `none`."""
        return self.spelling(key) in self._values

    def without(self, keys: Sequence[str]) -> "Context":
        kept = {k: value for k, value in self._values.items() if k.rpartition(":")[2] not in keys}
        return Context(kept, self._stack_name)

    def refuse(self, keys: Iterable[str], complaint: str) -> None:
        for key in filter(self.is_set, keys):
            raise self.error(key, f"{complaint}; remove it")

    def error(self, key: str, complaint: str) -> InvalidProps:
        key = self.spelling(key)
        return InvalidProps(f"Context: {key} ({self._values.get(key)!r}) {complaint}")

    def spelling(self, key: str) -> str:
        """The key as it was given, with or without the stack's name."""
        own = f"{self._stack_name}:{key}"
        return own if own in self._values else key


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def chosen_stacks(values: Mapping[str, object], known: Sequence[str], default: str) -> list[str]:
    context = Context(values, "")
    names = list(dict.fromkeys(context.texts("stacks") or [default]))
    if unknown := [name for name in names if name not in known]:
        raise context.error(
            "stacks", f"names no stack in {unknown[0]!r}; choose from {', '.join(known)}"
        )
    given = [name for name in names if Context(values, name).is_set("endpoint_name")]
    endpoints = {str(Context(values, name).text("endpoint_name")).lower() for name in given}
    if len(endpoints) < len(given):
        raise Context(values, given[-1]).error(
            "endpoint_name",
            f"would name several endpoints; give each its own, like {given[-1]}:endpoint_name",
        )
    return names


def refuse_repeated_keys(cdk_json: Path) -> None:
    """The CDK takes the last of two lines, which is often the older one."""
    sections = dict(json.loads(cdk_json.read_bytes(), object_pairs_hook=list))
    for key, count in Counter(key for key, _ in sections.get("context", [])).items():
        if count > 1:
            raise InvalidProps(f"Context: {key} is in {cdk_json.name} {count} times; keep one line")
