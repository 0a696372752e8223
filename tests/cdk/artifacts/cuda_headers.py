"""The headers in NVIDIA's RPMs, taken from conda-forge, which repackages the same files.

The versions are those of CUDA 13.0.2, which AWS's container has. NVML's is one release older.
"""

import asyncio

import rattler

from decision_lab.local.cache import cache_entry

#: RPM -> conda-forge's packages with its headers, and those of the RPMs that it requires.
PACKAGES = {
    "cuda-minimal-build": {
        "cuda-cccl_linux-64": "a6e372858d440e3adcea6902a013f9e5df5794ac414532bf21340919565406fc",
        "cuda-crt-dev_linux-64": "dff9f97d3c8f47e1e4b6d486401d11a2d8aa9474a07adbd177b042a8cb640e1f",
        "cuda-cudart-dev_linux-64": (
            "9730992d8a9696cb740420a40340e8ae142e26ec42e0cb3a74c6bfb9f3d43d75"
        ),
    },
    "cuda-driver-devel": {
        "cuda-driver-dev_linux-64": (
            "00baf846f6e109df717f8b1602118ad1c46e3ba9b1864d676e420e3544d416ac"
        ),
    },
    "cuda-nvml-devel": {
        "cuda-nvml-dev": "82138fc5a18e0b3204749f8690936976a822d79bac35c525b6fad3554fd19bc3",
    },
    "libcublas-devel": {
        "libcublas-dev": "d56ac7ec0071a9de110172d194284ce10a3d5883ed0da50af8b21c23f918db50",
    },
}


def include_folders(rpm):
    """Each package has its own, so that it can be left out."""
    folders = [_installed(*pin) / "targets/x86_64-linux/include" for pin in PACKAGES[rpm].items()]
    return [each for folder in folders for each in (folder, folder / "cccl")]


def _installed(name, sha256):
    with cache_entry(f"{name}-{sha256[:16]}") as prefix:
        finished = prefix / ".finished"
        if not finished.exists():
            asyncio.run(_install_alone(name, sha256, prefix))
            finished.touch()
    return prefix


async def _install_alone(name, sha256, prefix):
    """Without what it depends on: cuBLAS's library alone has hundreds of megabytes."""
    found = await rattler.Gateway().query(
        ["conda-forge"], ["linux-64", "noarch"], [name], recursive=False
    )
    [record] = [each for records in found for each in records if each.sha256.hex() == sha256]
    await rattler.install([record], prefix, show_progress=False)
