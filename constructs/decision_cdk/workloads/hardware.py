"""What follows from an instance type. Sizes are those of the EC2 types of the same name."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from decision_cdk._validation import Problems, is_known, matches
from decision_cdk.artifacts import Accelerator, Architecture

DEFAULT_CPU_INSTANCE = "ml.c6i.8xlarge"
DEFAULT_GPU_INSTANCE = "ml.g6e.xlarge"

# AWS's CUDA container needs CUDA 13, so driver 580. The default is 535 or older.
_CUDA_13_AMI = "al2023-ami-sagemaker-inference-gpu-4-1"
_OLDEST_GPU_OF_CUDA_13 = 75
_TYPE_PATTERN = r"ml\.[a-z][a-z0-9-]*\.[a-z0-9]+"
_MAX_POOLS = 5
# By AWS's naming, a family with a "d" has a local disk, and so has every GPU family from g5 on.
_LOCAL_DISK_PATTERN = r"ml\.(\w*d|g[5-9]).*"


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """The facts about one instance type. Pass one for a type that the library does not know."""

    instance_type: str
    """SageMaker's name for it, such as ml.m7i.4xlarge."""
    cores: int
    """Physical cores. A second thread on a core slows llama.cpp down."""
    memory_mib: int
    """The instance's memory, without that of its GPUs."""
    architecture: Architecture = Architecture.X86_64
    """ARM64 for Graviton. Default: x86."""
    gpu_memory_mib: int = 0
    """The memory of all its GPUs together. Default: 0."""
    gpus: int = 0
    """The number of GPUs. Default: 0."""
    cuda_architecture: int | None = None
    """The GPU's compute capability: 89 for 8.9. Default: none, for a CPU type."""
    has_local_disk: bool = False
    """SageMaker refuses a volume's size and key for a type that has one. Default: it has none."""

    def __post_init__(self) -> None:
        problems = Problems()
        if not matches(_TYPE_PATTERN, self.instance_type):
            problems.add(
                f"instance_type ({self.instance_type!r}) is not valid; "
                "write it like 'ml.m7i.4xlarge'"
            )
        for prop, low in {"cores": 1, "memory_mib": 1024, "gpus": 0, "gpu_memory_mib": 0}.items():
            problems.check_count(prop, getattr(self, prop), low=low, required=True)
        problems.check_count(
            "cuda_architecture", self.cuda_architecture, low=_OLDEST_GPU_OF_CUDA_13
        )
        problems.check_type("architecture", self.architecture, Architecture, "Architecture.ARM64")
        problems.check_flag("has_local_disk", self.has_local_disk)
        gpu_facts = (self.gpus, self.gpu_memory_mib, self.cuda_architecture)
        if any(gpu_facts) and not all(gpu_facts):
            problems.add("a GPU type needs all of gpus, gpu_memory_mib and cuda_architecture")
        if self.gpus and self.architecture is Architecture.ARM64:
            problems.add("AWS publishes no CUDA container for ARM64; use an x86 GPU type")
        problems.raise_if_any("Hardware")

    @property
    def members(self) -> Sequence["Hardware"]:
        """The types that the endpoint may run on, the preferred one first."""
        return [self]

    @property
    def instance_types(self) -> list[str]:
        return [member.instance_type for member in self.members]

    @property
    def cuda_architectures(self) -> list[int]:
        return sorted({gpu for member in self.members if (gpu := member.cuda_architecture)})

    @property
    def accelerator(self) -> Accelerator:
        return Accelerator.CUDA if self.gpu_memory_mib else Accelerator.CPU

    @property
    def inference_ami(self) -> str | None:
        return _CUDA_13_AMI if self.accelerator is Accelerator.CUDA else None

    @property
    def takes_volume_size(self) -> bool:
        """False if it has a local disk, or if its name says so though `Hardware` does not."""
        named = any(matches(_LOCAL_DISK_PATTERN, name) for name in self.instance_types)
        return not (self.has_local_disk or named)


@dataclass(frozen=True, kw_only=True)
class _Pool(Hardware):
    """Several instance types, with the least of each resource, as one Model runs on them all."""

    types: Sequence[Hardware]

    @property
    def members(self) -> Sequence[Hardware]:
        return self.types


@dataclass(frozen=True, kw_only=True)
class ServerlessWorker(Hardware):
    """One container of a serverless endpoint. AWS does not say how many cores it has."""

    instance_type: str = "serverless"
    cores: int = 1

    def __post_init__(self) -> None:
        """`Serverless` has checked the memory."""


InstanceTypes = str | Hardware | Sequence[str | Hardware]


def _size(vcpus: int) -> str:
    return {2: "large", 4: "xlarge"}.get(vcpus, f"{vcpus // 4}xlarge")


_UP_TO_16XLARGE = (2, 4, 8, 16, 32, 48, 64)
_FIFTH_GENERATION = (2, 4, 8, 16, 48, 96)
_MIB_PER_VCPU = {"c": 2048, "m": 4096, "r": 8192}
_CPU_TYPES = [
    Hardware(
        instance_type=f"ml.{family}.{_size(vcpus)}",
        cores=vcpus if architecture is Architecture.ARM64 else vcpus // 2,
        memory_mib=vcpus * _MIB_PER_VCPU[family[0]],
        architecture=architecture,
    )
    for families, architecture, sizes in (
        (("c6i", "m6i", "r6i"), Architecture.X86_64, (*_UP_TO_16XLARGE, 96, 128)),
        (("c7i", "m7i", "r7i"), Architecture.X86_64, (*_UP_TO_16XLARGE, 96, 192)),
        (("m5", "r5"), Architecture.X86_64, _FIFTH_GENERATION),
        (("c7g",), Architecture.ARM64, _UP_TO_16XLARGE),
        (("c8g", "m8g", "r8g"), Architecture.ARM64, (*_UP_TO_16XLARGE, 96, 192)),
    )
    for family in families
    for vcpus in sizes
]
_GPUS_BY_VCPUS = {4: 1, 8: 1, 16: 1, 32: 1, 48: 4, 64: 1, 96: 4, 192: 8}
_GPU_TYPES = [
    Hardware(
        instance_type=f"ml.{family}.{_size(vcpus)}",
        cores=vcpus // 2,
        memory_mib=vcpus * mib_per_vcpu,
        gpu_memory_mib=gpus * gpu_mib,
        gpus=gpus,
        cuda_architecture=capability,
        has_local_disk=True,
    )
    for family, mib_per_vcpu, gpu_mib, capability, most_vcpus in (
        ("g6", 4096, 22_888, 89, 192),  # L4
        ("g6e", 8192, 45_776, 89, 192),  # L40S
        ("g5", 4096, 22_888, 86, 192),  # A10G
        ("g4dn", 4096, 15_360, 75, 64),  # T4, of whose 16 GiB error correction takes one
    )
    for vcpus, gpus in _GPUS_BY_VCPUS.items()
    if vcpus <= most_vcpus
]
INSTANCE_TYPES = {hardware.instance_type: hardware for hardware in (*_CPU_TYPES, *_GPU_TYPES)}


def find_hardware(given: InstanceTypes | None, default: str, problems: Problems) -> Hardware | None:
    """A list is a pool. Returns None for a wrong type, and `problems` then says why."""
    instance_type = default if given is None else given
    wanted = instance_type if isinstance(instance_type, list | tuple) else [instance_type]
    found = [hardware for each in wanted if (hardware := _find_one(each, problems))]
    if len(found) < len(wanted):
        return None
    return found[0] if len(found) == 1 else _pool(found, problems)


def _find_one(instance_type: object, problems: Problems) -> Hardware | None:
    if isinstance(instance_type, Hardware):
        return instance_type
    if not is_known(instance_type):
        problems.add(
            "instance_type is a deploy-time value, but it chooses the image; "
            f"pass a string such as {DEFAULT_CPU_INSTANCE!r}"
        )
        return None
    if (found := INSTANCE_TYPES.get(str(instance_type))) is None:
        name = f"ml.{str(instance_type).lower().removeprefix('ml.')}"
        # One letter tells a CPU from a GPU, at many times the price.
        alike = [other for other in INSTANCE_TYPES if other.startswith(name[: len("ml.c")])]
        close = get_close_matches(name, alike, n=1, cutoff=0.8)
        hint = f" (the nearest is {close[0]!r})" if close else ""
        families = dict.fromkeys(name.rpartition(".")[0] for name in INSTANCE_TYPES)
        problems.add(
            f"instance_type ({instance_type!r}) is not known{hint}; use a size of "
            f"{', '.join(families)}, or describe it with Hardware(instance_type=..., cores=..., "
            "memory_mib=...)"
        )
    return found


def _pool(types: Sequence[Hardware], problems: Problems) -> Hardware | None:
    names = [hardware.instance_type for hardware in types]
    if not 1 <= len(names) == len(set(names)) <= _MAX_POOLS:
        problems.add(
            f"instance_type ({names}) is not valid; list 1 to {_MAX_POOLS} different types"
        )
        return None
    first = types[0]
    for other in types:
        if _image_kind(other) != _image_kind(first):
            problems.add(
                f"instance_type ({names}) needs two images, and a pool runs one: "
                f"{first.instance_type} is {_image_kind(first)}, and {other.instance_type} is "
                f"{_image_kind(other)}; list types of one kind"
            )
            return None
    return _Pool(
        types=types,
        instance_type=first.instance_type,
        architecture=first.architecture,
        cuda_architecture=first.cuda_architecture,
        cores=min(each.cores for each in types),
        memory_mib=min(each.memory_mib for each in types),
        gpu_memory_mib=min(each.gpu_memory_mib for each in types),
        gpus=min(each.gpus for each in types),
        has_local_disk=any(each.has_local_disk for each in types),
    )


def _image_kind(hardware: Hardware) -> str:
    return f"{hardware.architecture.name} {hardware.accelerator.name}"
