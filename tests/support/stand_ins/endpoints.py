"""Stand-ins for SageMaker's Endpoints and inference components, with its rules for updates."""

from tests.support.stand_ins import serverless
from tests.support.stand_ins.alarms import ALARM_ARN
from tests.support.stand_ins.api_model import Refused, check_request
from tests.support.stand_ins.copies import check_copy
from tests.support.stand_ins.models import ARN, instance_types, variants_of
from tests.support.stand_ins.permissions import require
from tests.support.stand_ins.resources import Created, Props, Resources
from tests.support.stand_ins.volumes import check_volume

# The share of the fleet, in percent, that each kind of step may move.
_STEPS = {"CanarySize": (0, 50), "LinearStepSize": (10, 50), "MaximumBatchSize": (5, 50)}


class Endpoints(Resources):
    kind = "AWS::SageMaker::Endpoint"
    name_property = "EndpointName"

    def __init__(self, cloud: object) -> None:
        super().__init__(cloud)
        self.instances: dict[str, int] = {}
        """Of each endpoint's first variant, and of its second under `<name>/second`."""
        self.weights: dict[str, dict[str, float]] = {}
        """Of each endpoint's variants, by their names."""

    def config_of(self, name: str) -> Props:
        return self.cloud.configs.find(self.find(name)["EndpointConfigName"])

    def variant_of(self, name: str) -> Props:
        return self.config_of(name)["ProductionVariants"][0]

    def container_of(self, name: str) -> Props:
        model = self.variant_of(name).get("ModelName")
        model = model or self.cloud.components.find(name)["Specification"]["ModelName"]
        return self.cloud.models.find(model)["PrimaryContainer"]

    def put(self, name: str, props: Props) -> Created:
        # The resource's properties are those of UpdateEndpoint, and CreateEndpoint's tags.
        request = _without_tags(props) | {"EndpointName": name}
        check_request("sagemaker", "UpdateEndpoint", request)
        if _without_tags(props) != _without_tags(self.items.get(name, {})):
            self._deploy(name, props)
        return f"{ARN}:endpoint/{name}", {"EndpointName": name}

    def remove(self, name: str) -> None:
        if any(item["EndpointName"] == name for item in self.cloud.components.items.values()):
            raise Refused(f"Cannot delete {name}, which has inference components")
        self.cloud.containers.stop(name)
        self.cloud.containers.stop(f"{name}/second")
        self.instances.pop(name, None)
        self.instances.pop(f"{name}/second", None)
        self.weights.pop(name, None)
        super().remove(name)

    def _deploy(self, name: str, props: Props) -> None:
        """A failure leaves the old fleet serving, as SageMaker's own rollback does."""
        config = self.cloud.configs.find(props["EndpointConfigName"])
        variant, *seconds = variants_of(config)
        model = self.cloud.models.find(variant["ModelName"]) if "ModelName" in variant else None
        is_serverless = "ServerlessConfig" in variant
        if is_serverless:
            old = self.variant_of(name) if name in self.items else None
            others = [self.variant_of(other) for other in self.items if other != name]
            serverless.check_endpoint(props, variant, old, others)
        else:
            self._check_volumes(config)
        keys = (name, f"{name}/second")
        sizes = {
            key: each.get("InitialInstanceCount", 0)
            for key, each in zip(keys, (variant, *seconds), strict=False)
        }
        weights = {v["VariantName"]: v.get("InitialVariantWeight", 1) for v in (variant, *seconds)}
        if _retains(props, "DesiredInstanceCount"):
            sizes = {key: self.instances.get(key, size) for key, size in sizes.items()}
        if _retains(props, "DesiredWeight"):
            weights = {key: self.weights.get(name, {}).get(key, w) for key, w in weights.items()}
        instances = sizes[name]
        if name in self.items:
            self._check_update(name, props, config)
            if deployment := props.get("DeploymentConfig"):
                self._check_deployment(deployment, (model or config)["ExecutionRoleArn"], instances)
        for second in seconds:
            its_model = self.cloud.models.find(second["ModelName"])
            self.cloud.containers.start(
                f"{name}/second", its_model, f"/aws/sagemaker/Endpoints/{name}"
            )
        if model and (instances or is_serverless):
            self.cloud.containers.start(name, model, f"/aws/sagemaker/Endpoints/{name}")
        if not seconds:
            self.cloud.containers.stop(f"{name}/second")
            self.instances.pop(f"{name}/second", None)
        self.instances |= sizes
        self.weights[name] = weights

    def _check_volumes(self, config: Props) -> None:
        for variant in (each for each in variants_of(config) if "ModelName" in each):
            size = self.cloud.models.data_bytes(variant["ModelName"])
            for instance_type in instance_types(variant):
                check_volume(variant, instance_type, size)

    def _check_update(self, name: str, props: Props, config: Props) -> None:
        if props["EndpointConfigName"] == self.items[name]["EndpointConfigName"]:
            raise Refused("To update an endpoint, you must create a new EndpointConfig")
        old, new = (
            {variant["VariantName"]: variant for variant in variants_of(each)}
            for each in (self.config_of(name), config)
        )
        # AWS's guide says this of a policy. Its own live test adds a variant and retains the rest.
        if "DeploymentConfig" in props and new.keys() - old.keys():
            raise Refused("Each variant must have the name of one in the old config")
        if "RollingUpdatePolicy" in props.get("DeploymentConfig", {}) and len(new) > 1:
            raise Refused("A rolling update is not supported for several variants")
        for key, variant in old.items():
            scales = f"endpoint/{name}/variant/{key}" in self.cloud.targets.items
            if scales and (key not in new or instance_types(variant) != instance_types(new[key])):
                raise Refused(
                    f"The variant {key} must be deregistered as a scalable target "
                    "before it can be removed or have its instance type updated"
                )

    def _check_deployment(self, deployment: Props, role: str, instances: int) -> None:
        if ("BlueGreenUpdatePolicy" in deployment) == ("RollingUpdatePolicy" in deployment):
            raise Refused("Give either a blue/green or a rolling update policy")
        for alarm in deployment.get("AutoRollbackConfiguration", {}).get("Alarms", []):
            self.cloud.alarms.find(alarm["AlarmName"])
            arn = f"{ALARM_ARN}:{alarm['AlarmName']}"
            require(self.cloud.client, role, "cloudwatch:DescribeAlarms", arn)
        policy = deployment.get("RollingUpdatePolicy") or deployment["BlueGreenUpdatePolicy"]
        steps = policy.get("TrafficRoutingConfiguration", policy)
        for key in _STEPS.keys() & steps.keys():
            size, (low, high) = steps[key], _STEPS[key]
            scale = 1 if size["Type"] == "CAPACITY_PERCENT" else 100 / max(instances, 1)
            if instances < 2 or not low <= size["Value"] * scale <= high:
                raise Refused(f"{key} must be {low} to {high}% of the {instances} instances")
        waiting = steps["WaitIntervalInSeconds"] + policy.get("TerminationWaitInSeconds", 0)
        if policy.get("MaximumExecutionTimeoutInSeconds", waiting + 1) <= waiting:
            raise Refused("MaximumExecutionTimeoutInSeconds must exceed the total waiting time")

    def update_endpoint_weights_and_capacities(self, request: Props) -> Props:
        name = request["EndpointName"]
        names = [variant["VariantName"] for variant in variants_of(self.config_of(name))]
        keys = dict(zip(names, (name, f"{name}/second"), strict=False))
        for wanted in request["DesiredWeightsAndCapacities"]:
            if wanted["VariantName"] not in keys:
                raise Refused(f"Could not find variant {wanted['VariantName']}")
            self.instances[keys[wanted["VariantName"]]] = wanted["DesiredInstanceCount"]
        return {"EndpointArn": f"{ARN}:endpoint/{name}"}

    def list_endpoints(self, request: Props) -> Props:
        """One on each page, as a page may hold fewer than were asked for."""
        at, names = int(request.get("NextToken", 0)), list(self.items)
        keys = ("EndpointName", "EndpointArn", "EndpointStatus", "CreationTime", "LastModifiedTime")
        page = (self.describe_endpoint({"EndpointName": name}) for name in names[at : at + 1])
        more = {"NextToken": str(at + 1)} if names[at + 1 :] else {}
        return {"Endpoints": [{key: each[key] for key in keys} for each in page], **more}

    def describe_endpoint(self, request: Props) -> Props:
        name = request["EndpointName"]
        variant, instances = self.variant_of(name), self.instances[name]
        size = {"CurrentInstanceCount": instances, "DesiredInstanceCount": instances}
        if "ServerlessConfig" in variant:
            size = {"CurrentServerlessConfig": variant["ServerlessConfig"]}
        variants = {"ProductionVariants": [{"VariantName": variant["VariantName"], **size}]}
        for key in ("ProductionVariants", "ShadowProductionVariants"):
            for second in self.config_of(name).get(key, []):
                if second is not variant:
                    sizes = dict.fromkeys(size, self.instances[f"{name}/second"])
                    variants.setdefault(key, []).append(
                        {"VariantName": second["VariantName"], **sizes}
                    )
        return {
            "EndpointName": name,
            "EndpointArn": f"{ARN}:endpoint/{name}",
            "EndpointConfigName": self.items[name]["EndpointConfigName"],
            "EndpointStatus": "InService",
            **variants,
            "CreationTime": 0,
            "LastModifiedTime": 0,
        }


class Components(Resources):
    kind = "AWS::SageMaker::InferenceComponent"
    name_property = "InferenceComponentName"

    def __init__(self, cloud: object) -> None:
        super().__init__(cloud)
        self.copies: dict[str, int] = {}
        self._waking: set[str] = set()

    def wake(self, name: str) -> None:
        """It is busy until someone has looked once, and its endpoint is in service meanwhile."""
        self.copies[name] = 1
        self._waking.add(name)

    def put(self, name: str, props: Props) -> Created:
        self._require_idle(name, "update")
        request = {key: value for key, value in props.items() if key != "DeploymentConfig"}
        check_request(
            "sagemaker", "CreateInferenceComponent", request | {"InferenceComponentName": name}
        )
        if deployment := props.get("DeploymentConfig"):
            update = {"InferenceComponentName": name, "DeploymentConfig": deployment}
            check_request("sagemaker", "UpdateInferenceComponent", update)
        endpoint = props["EndpointName"]
        variant = self.cloud.endpoints.variant_of(endpoint)
        if "ModelName" in variant or variant["VariantName"] != props["VariantName"]:
            raise Refused(f"{endpoint} has no variant {props['VariantName']} for components")
        if props["RuntimeConfig"]["CopyCount"] < 1:
            raise Refused("CopyCount must be at least 1")
        for instance_type in instance_types(variant):
            check_copy(props["Specification"]["ComputeResourceRequirements"], instance_type)
        model = self.cloud.models.find(props["Specification"]["ModelName"])
        # Whether an update applies CopyCount again is not documented, so none may rely on it.
        if self.copies.setdefault(name, props["RuntimeConfig"]["CopyCount"]):
            logs = f"/aws/sagemaker/InferenceComponents/{name}"
            self.cloud.containers.start(endpoint, model, logs)
        arn = f"{ARN}:inference-component/{name}"
        return arn, {"InferenceComponentArn": arn, "InferenceComponentName": name}

    def remove(self, name: str) -> None:
        self._require_idle(name, "delete")
        self.copies.pop(name, None)
        super().remove(name)

    def _require_idle(self, name: str, verb: str) -> None:
        if name in self._waking:
            raise Refused(f"Cannot {verb} {name} while it is in state UPDATE_RC_IN_PROGRESS")

    def update_inference_component_runtime_config(self, request: Props) -> Props:
        name = request["InferenceComponentName"]
        self._require_idle(name, "update")
        self.wake(name)
        self.copies[name] = request["DesiredRuntimeConfig"]["CopyCount"]
        return {"InferenceComponentArn": f"{ARN}:inference-component/{name}"}

    def describe_inference_component(self, request: Props) -> Props:
        name = request["InferenceComponentName"]
        endpoint = self.find(name)["EndpointName"]
        status = "Updating" if name in self._waking else "InService"
        self._waking.discard(name)
        return {
            "InferenceComponentName": name,
            "InferenceComponentArn": f"{ARN}:inference-component/{name}",
            "EndpointName": endpoint,
            "EndpointArn": f"{ARN}:endpoint/{endpoint}",
            "InferenceComponentStatus": status,
            "Specification": {"ModelName": self.find(name)["Specification"]["ModelName"]},
            "RuntimeConfig": {"DesiredCopyCount": self.copies[name]},
            "CreationTime": 0,
            "LastModifiedTime": 0,
        }


def _retains(props: Props, kind: str) -> bool:
    excluded = props.get("ExcludeRetainedVariantProperties", [])
    is_excluded = {"VariantPropertyType": kind} in excluded
    return bool(props.get("RetainAllVariantProperties")) and not is_excluded


def _without_tags(props: Props) -> Props:
    return {key: value for key, value in props.items() if key != "Tags"}
