"""SageMaker Serverless Inference: no instances, and no cost while idle."""

from dataclasses import dataclass

from decision_cdk._validation import Problems
from decision_cdk.workloads.hardware import ServerlessWorker
from decision_cdk.workloads.workload import Workload
from decision_core.provisioning.quotas import USUAL_SERVERLESS_MB

_MEMORY_SIZES = range(1024, 6144 + 1, 1024)
# A container's share of a processor grows with its memory. On Lambda, this much is a whole vCPU.
_TRAINED_MODEL_MIB = 2048
MAX_CONCURRENCY = 200


@dataclass(frozen=True, kw_only=True)
class Serverless:
    """Containers start when requests arrive. **They have no network isolation**, and no GPU."""

    memory_mib: int | None = None
    """1024 to 6144, in steps of 1024. Above 3072, a new account needs a higher quota.

    Default: 2048 for a trained model, 3072 for others that are known to fit, and otherwise 6144.
    """
    max_concurrency: int = 5
    """The most requests at once, up to 200. Many accounts have a quota of 10. Default: 5."""
    provisioned_concurrency: int = 0
    """Containers that are kept warm, and are paid for while idle. Default: none."""

    def __post_init__(self) -> None:
        problems = Problems()
        memory = self.memory_mib
        is_size = isinstance(memory, int) and memory in _MEMORY_SIZES
        if memory is not None and problems.check_known("memory_mib", memory) and not is_size:
            sizes = ", ".join(map(str, _MEMORY_SIZES))
            problems.add(f"memory_mib ({memory!r}) is not valid; use one of {sizes}")
        most, warm = self.max_concurrency, self.provisioned_concurrency
        problems.check_count("max_concurrency", most, high=MAX_CONCURRENCY, required=True)
        problems.check_count("provisioned_concurrency", warm, low=0, required=True)
        problems.raise_if_any("Serverless")
        if warm > most:
            problems.add(
                f"provisioned_concurrency ({warm}) is above max_concurrency ({most}); raise that"
            )
        problems.raise_if_any("Serverless")

    def worker_for(self, workload: Workload) -> ServerlessWorker:
        if self.memory_mib:
            return ServerlessWorker(memory_mib=self.memory_mib)
        small = [_TRAINED_MODEL_MIB] if workload.is_trained_only else []
        for size in (*small, USUAL_SERVERLESS_MB):
            if workload.has_room(worker := ServerlessWorker(memory_mib=size)):
                return worker
        return ServerlessWorker(memory_mib=_MEMORY_SIZES[-1])
