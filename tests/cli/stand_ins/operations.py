"""An account as `status` and `logs` read it. Every list has short pages, and some empty ones."""

import threading
from collections import Counter

from tests.cli.stand_ins.json_services import AwsError
from tests.support.stand_ins.api_model import check_response

WEIGHTS = "s3://models/decision-endpoints/models/abc/"


def _page(items, token, key, token_key):
    if token is None:
        return {key: [], token_key: "0"}
    at = int(token)
    more = {token_key: str(at + 2)} if items[at + 2 :] else {}
    return {key: items[at : at + 2], **more}


class RunningAccount:
    def __init__(self):
        self.reset()

    def reset(self):
        self.denied, self.throttled, self._lock = set(), Counter(), threading.Lock()
        self.endpoints, self.configs, self.models = {}, {}, {}
        self.alarms, self.metrics, self.groups, self.manifests = [], {}, {}, {}
        self.downloads, self.private_groups = None, set()

    def add(self, name, *, weights=WEIGHTS, environment=None, image="x", size=1, **variant):
        variant = {"VariantName": "AllTraffic", "ModelName": name} | (
            variant or {"InstanceType": "ml.c6i.large"}
        )
        self.models[name] = {"Image": image, "ModelDataUrl": weights}
        self.models[name]["Environment"] = environment or {}
        self.configs[name] = {"ProductionVariants": [variant]}
        self.endpoints[name] = {
            "EndpointName": name,
            "EndpointConfigName": name,
            "EndpointStatus": "InService",
            "ProductionVariants": [{"VariantName": "AllTraffic", "CurrentInstanceCount": size}],
        }

    def _throttle(self, what):
        with self._lock:
            if self.throttled[what] > 0:
                self.throttled[what] -= 1
                raise AwsError("ThrottlingException", "Rate exceeded")

    def _find(self, kind, items, name):
        self._throttle(name)
        if name not in items:
            raise AwsError("ValidationException", f'Could not find {kind} "{name}".')
        return items[name]

    def list_endpoints(self, MaxResults, NextToken=None):
        names = [{"EndpointName": name} for name in [*self.endpoints, "just-deleted"]]
        return _page(names, NextToken, "Endpoints", "NextToken")

    def describe_endpoint(self, EndpointName):
        return self._find("endpoint", self.endpoints, EndpointName)

    def describe_endpoint_config(self, EndpointConfigName):
        return self._find("endpoint configuration", self.configs, EndpointConfigName)

    def describe_model(self, ModelName):
        return {"PrimaryContainer": self._find("model", self.models, ModelName)}

    def describe_inference_component(self, InferenceComponentName):
        return self._find("inference component", {}, InferenceComponentName)

    def describe_alarms(self, MaxRecords, NextToken=None):
        reply = _page(self.alarms, NextToken, "MetricAlarms", "NextToken")
        check_response("cloudwatch", "DescribeAlarms", reply)
        return reply

    def get_metric_data(self, MetricDataQueries, StartTime, EndTime, NextToken=None):
        """`metrics` has a value for each name, statistic, period and the dimensions' values."""
        results = []
        for query in MetricDataQueries:
            stat = query["MetricStat"]
            assert (EndTime - StartTime, StartTime % 60) == (stat["Period"], 0)
            where = (each["Value"] for each in stat["Metric"]["Dimensions"])
            key = (stat["Metric"]["MetricName"], stat["Stat"], stat["Period"], *where)
            values = [self.metrics[key]] if key in self.metrics else []
            results.append({"Id": query["Id"], "StatusCode": "Complete", "Values": values})
        return _page(results, NextToken, "MetricDataResults", "NextToken")

    def batch_get_image(self, registryId, repositoryName, imageIds):
        manifest = self.manifests.get(imageIds[0]["imageDigest"])
        return {"images": [{"imageManifest": manifest}] if manifest else []}

    def get_download_url_for_layer(self, registryId, repositoryName, layerDigest):
        return {"downloadUrl": self.downloads}

    def write(self, group, stream, milliseconds, message):
        events = self.groups.setdefault(group, [])
        event = {"timestamp": milliseconds, "logStreamName": stream, "message": message}
        events.append(event | {"eventId": f"{group}{len(events)}"})

    def filter_log_events(self, logGroupName, startTime, endTime=2**62, nextToken=None, **options):
        self._throttle("FilterLogEvents")
        if logGroupName in self.private_groups:
            raise AwsError("AccessDeniedException", "not authorized")
        if logGroupName not in self.groups:
            raise AwsError("ResourceNotFoundException", "The specified log group does not exist.")
        excluded = options.get("filterPattern", '-"\0"').removeprefix("-").strip('"')
        events = [
            each
            for each in sorted(self.groups[logGroupName], key=lambda each: each["timestamp"])
            if startTime <= each["timestamp"] <= endTime and excluded not in each["message"]
        ]
        return _page(events, nextToken, "events", "nextToken")
