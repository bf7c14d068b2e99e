"""Describes the machine and what is installed on it, for the head of the report."""

import contextlib
import platform
import re
import subprocess
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from booster_cmd_setup.machine import Machine

from . import ROOT
from .processes import Runner


def gpu_memory_bytes(machine: Machine) -> int:
    """The free memory of the first dedicated GPU, or else most of the free main memory."""
    for gpu in machine.gpus:
        if gpu.memory_bytes and not gpu.shares_memory:
            return gpu.memory_bytes if gpu.free_bytes is None else gpu.free_bytes
    return (machine.free_bytes or machine.memory_bytes) * 2 // 3


def describe(machine: Machine) -> list[str]:
    facts = []
    for gpu in machine.gpus:
        memory = f"{gpu.memory_bytes / 2**30:.0f} GiB" if gpu.memory_bytes else "unknown memory"
        facts.append(f"GPU: {gpu.name}, {memory}, driver {gpu.driver or 'unknown'}")
    memory = f"{machine.memory_bytes / 2**30:.0f} GiB"
    system = f"{machine.os} on {machine.architecture}"
    versions = [f"Python {platform.python_version()}"]
    for package in ("booster-llm", "llama-cpp-python", "pyopencl"):
        with contextlib.suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--exclude=*"]
        commit = subprocess.run(command, capture_output=True, text=True, check=True, timeout=5)
        versions.append(f"commit {commit.stdout.strip()}")
    return [
        *(facts or ["GPU: none found"]),
        f"Machine: {machine.cpu_name}, {machine.cores} cores, {memory}, {system}",
        f"Versions: {', '.join(versions)}",
    ]


def describe_llama_server(runner: Runner, program: Path, deadline: float) -> str:
    output = runner.run("version-llama-server", [program, "--version"], deadline).output
    found = re.search(r"version: (.+)", output)
    return f"llama-server: {found[1] if found else 'unknown version'}"
