"""Describes this machine. Compilers take longer to find, and are left to `toolchain`."""

import os
import re
from dataclasses import replace

from booster_core._contracts.backend_setup import Gpu
from booster_core._system.resources import free_memory_bytes, memory_limit_bytes, usable_cores

from .gpus import find_gpus
from .host import Host
from .machine import Machine

_ARCHITECTURES = {"amd64": "x86_64", "aarch64": "arm64", "win32": "x86", "i686": "x86"}
# Only what decides a build, under one name on every system.
_FEATURES = {
    **{name: name for name in ("sse4_2", "avx", "avx2", "fma", "f16c", "bmi2", "avx512f")},
    **{"sse4.2": "sse4_2", "avx1.0": "avx", "asimd": "neon", "asimddp": "dotprod"},
    "amx_int8": "amx",
}
# Windows has no number for FMA, F16C or BMI2, which every CPU with AVX2 has.
_WINDOWS_FEATURES = {
    19: "neon",
    38: "sse4_2",
    39: "avx",
    40: "avx2 fma f16c bmi2",
    41: "avx512f",
    43: "dotprod",
}
_SYSCTL = ("hw.optional", "machdep.cpu", "sysctl.proc_translated", "iogpu.wired_limit_mb")


def probe(host: Host | None = None) -> Machine:
    """Never raises. It takes milliseconds, and as long as `nvidia-smi` does where there is one."""
    host = host or Host()
    memory_bytes, free_bytes = host.memory_bytes()
    architecture = _architecture(host.python_architecture)
    machine = Machine(
        os="other",
        architecture=architecture,
        cores=os.cpu_count() or 1,
        memory_bytes=memory_bytes,
        free_bytes=free_bytes,
    )
    try:
        machine = replace(machine, cores=usable_cores(host.root))
        if describe := {"linux": _linux, "darwin": _macos, "win32": _windows}.get(host.system):
            machine = describe(host, machine)
    except (OSError, ValueError):  # a sandbox that imitates /proc badly
        machine = replace(machine, os="linux" if host.system == "linux" else "other")
    if machine.architecture != architecture:
        machine = replace(machine, emulated_python=architecture)
    return machine


def _linux(host: Host, machine: Machine) -> Machine:
    cpu = _pairs(host.read("proc/cpuinfo").partition("\n\n")[0])
    limit = memory_limit_bytes(host.root)
    is_limited = limit is not None and limit < machine.memory_bytes
    return replace(
        machine,
        os="linux",
        wsl="microsoft" in host.read("proc/sys/kernel/osrelease").lower(),
        cpu_name=cpu.get("model name", ""),
        cpu_features=_features(cpu.get("flags") or cpu.get("Features", "")),
        memory_bytes=min(machine.memory_bytes, limit or machine.memory_bytes),
        free_bytes=min(machine.free_bytes, free_memory_bytes(host.root))
        if is_limited
        else machine.free_bytes,
        memory_limited=is_limited,
        gpus=find_gpus(host),
    )


def _macos(host: Host, machine: Machine) -> Machine:
    values = _pairs(host.run("/usr/sbin/sysctl", "-i", *_SYSCTL))
    name = values.get("machdep.cpu.brand_string", "")
    machine = replace(machine, os="macos", cpu_name=name)
    if machine.architecture != "arm64" and values.get("sysctl.proc_translated") != "1":
        flags = (values.get(f"machdep.cpu.{key}", "") for key in ("features", "leaf7_features"))
        return replace(machine, cpu_features=_features(" ".join(flags)))
    # Metal's recommendedMaxWorkingSetSize, unless the user has raised it.
    total = machine.memory_bytes
    usual = total * 3 // 4 if total > 32 << 30 else total * 2 // 3
    raised = values.get("iogpu.wired_limit_mb", "")
    gpu = Gpu(
        vendor="apple",
        name=name or "Apple GPU",
        memory_bytes=(int(raised) << 20 if raised.isdecimal() else 0) or usual,
        shares_memory=True,
        driver="Metal",
    )
    features = frozenset({"neon", "dotprod"})
    return replace(machine, architecture="arm64", cpu_features=features, gpus=(gpu,))


def _windows(host: Host, machine: Machine) -> Machine:
    # A process's own copy of this variable names the architecture that it is emulated as.
    system = host.registry(r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment")
    cpu = host.registry(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0")
    present = (names for n, names in _WINDOWS_FEATURES.items() if host.has_processor_feature(n))
    return replace(
        machine,
        os="windows",
        architecture=_architecture(str(system.get("PROCESSOR_ARCHITECTURE", machine.architecture))),
        cpu_name=str(cpu.get("ProcessorNameString", "")).strip(),
        cpu_features=frozenset(" ".join(present).split()),
        gpus=find_gpus(host),
    )


def _architecture(name: str) -> str:
    return _ARCHITECTURES.get(name.lower(), name.lower())


def _features(flags: str) -> frozenset[str]:
    return frozenset(_FEATURES[flag] for flag in flags.lower().split() if flag in _FEATURES)


def _pairs(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(.+?)[ \t]*:[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))
