"""The share of an instance that one copy of an inference component gets.

AWS documents no limits, so these follow users' reports from live accounts. SageMaker can reserve
only a small part of the memory, and it may hold a container to what was asked for.
"""

import re
from dataclasses import dataclass, replace
from typing import Self

from aws_cdk.aws_sagemaker import CfnInferenceComponent

from decision_cdk._validation import Problems
from decision_cdk.endpoints.scaling import SMALLEST_COPY_MIB, Scaling
from decision_cdk.workloads.hardware import Hardware

# Over half, so that no second copy fits. SageMaker's own models ask for as much.
_SHARE_OF_VCPUS = 0.75
_SHARE_OF_MEMORY = 0.9
# A sixteenth of 16 GiB has been accepted, and an eighth of 32 GiB. A quarter of either has not.
_LARGE_MIB = 32 * 1024


@dataclass(frozen=True, kw_only=True)
class CopyResources:
    gpus: int
    cpu_cores: float | None
    """SageMaker counts vCPUs. On a GPU type none are needed, as the copy takes every GPU."""
    min_memory_mib: int
    max_memory_mib: int

    @classmethod
    def of(cls, hardware: Hardware, scaling: Scaling, model_mib: int, problems: Problems) -> Self:
        """`model_mib` is the least that the model runs in, which the instance is known to have."""
        memory, vcpus = hardware.memory_mib, min(map(_vcpus, hardware.members))
        needed, usual = 0 if hardware.gpus else model_mib, int(_SHARE_OF_MEMORY * memory)
        most = scaling.copy_max_memory_mib or (usual if needed <= usual else memory)
        if most < needed:
            problems.add(
                f"scaling.copy_max_memory_mib ({most}) is less than the model needs; "
                f"use {needed} or more, or remove it"
            )
        least = max(SMALLEST_COPY_MIB, memory // (8 if memory >= _LARGE_MIB else 16))
        for prop, limit, what in (
            ("copy_cpu_cores", vcpus, "the instance's vCPUs"),
            ("copy_max_memory_mib", memory, "the instance's memory"),
            ("copy_min_memory_mib", most, "copy_max_memory_mib"),
        ):
            if (value := getattr(scaling, prop) or 0) > limit:
                problems.add(f"scaling.{prop} ({value}) is more than {what}; use {limit} or less")
        return cls(
            gpus=hardware.gpus,
            cpu_cores=scaling.copy_cpu_cores
            or (None if hardware.gpus else _SHARE_OF_VCPUS * vcpus),
            min_memory_mib=scaling.copy_min_memory_mib or min(least, most),
            max_memory_mib=most,
        )

    def share_of(self, hardware: Hardware) -> Hardware:
        """The part of the instance that a copy gets, which the engine is sized for."""
        cores = min(hardware.cores, max(1, int(self.cpu_cores or hardware.cores)))
        return replace(hardware, cores=cores, memory_mib=max(1024, self.max_memory_mib))

    def requirements(
        self,
    ) -> CfnInferenceComponent.InferenceComponentComputeResourceRequirementsProperty:
        return CfnInferenceComponent.InferenceComponentComputeResourceRequirementsProperty(
            number_of_accelerator_devices_required=self.gpus or None,
            number_of_cpu_cores_required=self.cpu_cores,
            min_memory_required_in_mb=self.min_memory_mib,
            max_memory_required_in_mb=self.max_memory_mib,
        )


def _vcpus(hardware: Hardware) -> int:
    """From the size's name, since a core is one vCPU on some processors and two on others."""
    size = hardware.instance_type.rpartition(".")[2]
    if multiple := re.fullmatch(r"(\d*)xlarge", size):
        return 4 * int(multiple[1] or 1)
    return 2 if size == "large" else hardware.cores
