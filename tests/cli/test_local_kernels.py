"""A local engine is compiled without the kernels that this processor would never load."""

import re

import pytest

from decision_lab.local.kernels import for_this_processor, without_spare_kernels
from decision_lab.local.llama_source import llama_source

AVX2 = "fpu sse4_1 sse4_2 avx f16c fma bmi1 avx2 bmi2"
AVX512 = f"{AVX2} avx512f avx512dq avx512cd avx512bw avx512vl"
ICE_LAKE = f"{AVX512} avx512vbmi avx512_vbmi2 avx512_vnni"


def kernels(cmake_lists):
    return set(re.findall(r"ggml_add_cpu_backend_variant\((\S+?)[ )]", cmake_lists))


@pytest.mark.parametrize(
    ("flags", "best"),
    [
        ("fp asimd sve", "haswell"),
        ("fpu sse4_1 sse4_2 avx", "sandybridge"),
        (AVX2, "haswell"),
        (f"{AVX2} avx_vnni", "alderlake"),
        (AVX512, "skylakex"),
        (f"{AVX512} avx512_vnni", "cascadelake"),
        (ICE_LAKE, "icelake"),
        (f"{ICE_LAKE} avx512_bf16 avx_vnni", "zen4"),
        (f"{ICE_LAKE} avx512_bf16 avx_vnni amx_bf16 amx_tile amx_int8", "sapphirerapids"),
    ],
)
def test_the_best_kernels_for_the_processor_are_kept(flags, best):
    whole = (llama_source() / "ggml/src/CMakeLists.txt").read_text()
    x86 = kernels(whole.partition("ggml_add_cpu_backend_variant(armv8")[0])
    kept = kernels(without_spare_kernels(whole, f"processor\t: 0\nflags\t\t: {flags}\n"))
    assert kept & x86 == {"x64", "haswell", best}
    assert kept - x86 == kernels(whole) - x86


def test_a_toolchain_file_of_the_users_own_is_kept():
    own = {"CMAKE_TOOLCHAIN_FILE": "own.cmake", "PATH": "/bin"}
    with for_this_processor(own) as environment:
        assert environment == own
