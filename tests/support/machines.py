"""Described machines, for the decisions that depend on hardware."""

from booster_cmd_setup.machine import AmdGpu, Machine
from booster_core._contracts.backend_setup import Gpu

GIB = 1 << 30
AVX2 = frozenset({"avx", "avx2", "fma", "f16c", "bmi2"})


def machine(os, gib, *gpus, architecture="x86_64", cores=8, **more):
    features = AVX2 if architecture == "x86_64" else frozenset({"neon", "dotprod"})
    return Machine(
        os=os,
        architecture=architecture,
        cores=cores,
        memory_bytes=gib * GIB,
        free_bytes=gib * GIB * 4 // 5,
        cpu_features=features,
        gpus=gpus,
        **more,
    )


def gpu(vendor, name, gib, **more):
    return Gpu(vendor=vendor, name=name, memory_bytes=gib * GIB, **more)


def radeon(target, gib, **more):
    sizes = {"memory_bytes": gib * GIB, **more}
    return AmdGpu(vendor="amd", name="Radeon", driver="amdgpu", gfx_target=target, **sizes)


AMPERE = {"driver": "566.36", "compute_capability": (8, 6)}
LAPTOP_GPU = gpu("nvidia", "NVIDIA GeForce RTX 3050 Laptop GPU", 4, **AMPERE)
RTX_3090 = gpu("nvidia", "NVIDIA GeForce RTX 3090", 24, **AMPERE)
APPLE_GPU = gpu("apple", "Apple M2", 11, shares_memory=True, driver="Metal")

MACHINES = {
    "wsl2 laptop": machine("linux", 8, LAPTOP_GPU, wsl=True),
    "windows laptop": machine("windows", 16, LAPTOP_GPU),
    "apple silicon": machine("macos", 16, APPLE_GPU, architecture="arm64"),
    "intel mac": machine("macos", 16, cores=4),
    "arm linux": machine("linux", 8, architecture="arm64", cores=4),
    "amd gpu": machine("linux", 32, gpu("amd", "Radeon RX 7900 XTX", 24, driver="amdgpu")),
    "two 3090s": machine("linux", 64, RTX_3090, RTX_3090, cores=16),
    "2 GB container": machine("linux", 2, cores=2),
}
