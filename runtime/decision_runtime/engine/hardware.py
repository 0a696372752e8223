"""The cores and memory that this container may really use."""

import os
from pathlib import Path

from decision_core.sizing import MIB

SYS = Path("/sys")


def usable_cores(sys: Path = SYS, cpus: set[int] | None = None) -> int:
    """Physical cores: a second thread on a core slows llama.cpp down."""
    if cpus is None:
        affinity = getattr(os, "sched_getaffinity", None)
        cpus = affinity(0) if affinity else set(range(os.cpu_count() or 1))
    siblings = "devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = len({_read(sys / siblings.format(cpu)) or cpu for cpu in cpus})
    cgroup = sys / "fs/cgroup"
    quota, _, period = _read(cgroup / "cpu.max").partition(" ")
    if not period:
        quota, period = (_read(cgroup / f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period"))
    if quota.isdigit() and period.isdigit():
        cores = min(cores, int(quota) // int(period))
    return max(1, cores)


def usable_memory_mib(sys: Path = SYS) -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        if (text := _read(sys / "fs/cgroup" / limit)).isdigit():
            sizes.append(int(text))
    return min(sizes) // MIB


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
