"""Leaves other processors' kernels out of a local compile.

This is no part of the recipe, because any change to the recipe rebuilds every user's image.
CMake runs this file on the recipe's temporary copy of the source, through a toolchain file.
"""

import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_CPU_INFO = Path("/proc/cpuinfo")
_X86_KERNELS = re.compile(r"ggml_add_cpu_backend_variant\((\w+) +(SSE42[\w ]*)\)")
# CMake also reads a toolchain file for its own trial builds, which have no such list.
_TOOLCHAIN = f"""
set(kernel_list "${{CMAKE_SOURCE_DIR}}/ggml/src/CMakeLists.txt")
if(EXISTS "${{kernel_list}}")
  execute_process(COMMAND [==[{sys.executable}]==] -I [==[{__file__}]==] "${{kernel_list}}")
endif()
"""


@contextmanager
def for_this_processor(environment: Mapping[str, str]) -> Iterator[Mapping[str, str]]:
    """The environment to compile in. A toolchain file of the user's own is left in charge."""
    if not _CPU_INFO.exists():
        yield environment
        return
    with tempfile.TemporaryDirectory() as folder:
        toolchain = Path(folder, "kernels.cmake")
        toolchain.write_text(_TOOLCHAIN, encoding="utf-8")
        yield {"CMAKE_TOOLCHAIN_FILE": str(toolchain), **environment}


def without_spare_kernels(cmake_lists: str, cpu_info: str) -> str:
    """Keeps the x86 kernels that this processor would load, and two sets that suit most others."""
    has = set(cpu_info.upper().replace("_", "").replace("AVX512F", "AVX512").split())
    needs = {
        name: flags.replace("_", "").split() for name, flags in _X86_KERNELS.findall(cmake_lists)
    }
    usable = [name for name in needs if has.issuperset(needs[name])]
    # The pattern leaves out the plainest set, which any x86 processor runs.
    kept = ("haswell", max(usable, key=lambda name: len(needs[name]), default=None))
    return _X86_KERNELS.sub(lambda found: found[0] if found[1] in kept else "", cmake_lists)


if __name__ == "__main__":
    lists = Path(sys.argv[1])
    trimmed = without_spare_kernels(lists.read_text(encoding="utf-8"), _CPU_INFO.read_text())
    lists.write_text(trimmed, encoding="utf-8")
