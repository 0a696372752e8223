"""The instances of an endpoint, or the copies of its inference component."""

import time
from typing import Any

import boto3

from ..retries import pause

# Two such waits, and the retries around them, end before Lambda's 15 minutes do.
WAIT_SECONDS = 330
_BUSY = {"Creating", "Updating", "SystemUpdating", "RollingBack"}


class StillBusy(Exception):
    """The fleet needs longer to become stable than one call of the function may wait."""


class Fleet:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.is_component: bool = settings["ResourceId"].startswith("inference-component/")
        self._variant = settings["ResourceId"].rpartition("/")[2]
        self._name = settings["EndpointName"]
        self._client = boto3.client("sagemaker")

    def wait_until_stable(self) -> int | None:
        """Wait out a scaling step, during which SageMaker refuses any other change.

        Returns the size, or None if the fleet does not exist.
        """
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                statuses, size = self._describe()
            except self._client.exceptions.ClientError as error:
                if "Could not find" in str(error):
                    return None
                raise
            if not (busy := statuses & _BUSY):
                return size
            if time.monotonic() >= deadline:
                raise StillBusy(f"the endpoint is still {min(busy)}; wait, and try again")
            pause()

    def can_wake(self) -> bool:
        """Whether a copy can be started. A failed component starts none until it is updated."""
        return self.is_component and "Failed" not in self._describe()[0]

    def start_one_copy(self) -> None:
        self._client.update_inference_component_runtime_config(
            InferenceComponentName=self._name, DesiredRuntimeConfig={"CopyCount": 1}
        )

    def resize(self, instances: int) -> None:
        if self.wait_until_stable() not in (None, instances):
            self._client.update_endpoint_weights_and_capacities(
                EndpointName=self._name,
                DesiredWeightsAndCapacities=[
                    {"VariantName": self._variant, "DesiredInstanceCount": instances}
                ],
            )
            self.wait_until_stable()

    def _describe(self) -> tuple[set[str], int]:
        endpoint = self._client.describe_endpoint(EndpointName=self._name)
        if not self.is_component:
            shadows = endpoint.get("ShadowProductionVariants", [])
            variants = [*endpoint.get("ProductionVariants", []), *shadows]
            ours = [variant for variant in variants if variant["VariantName"] == self._variant]
            size = sum(variant.get("DesiredInstanceCount", 0) for variant in ours)
            return {endpoint["EndpointStatus"]}, size
        # While a copy starts, its endpoint is in service already.
        component = self._client.describe_inference_component(InferenceComponentName=self._name)
        size = component.get("RuntimeConfig", {}).get("DesiredCopyCount", 0)
        return {endpoint["EndpointStatus"], component["InferenceComponentStatus"]}, size
