"""The machine that the benchmark runs on."""

import contextlib
import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil


def describe_hardware() -> dict[str, Any]:
    cpu = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            cpu = found[1]
    affinity = getattr(psutil.Process(), "cpu_affinity", None)
    return {
        "cpu": cpu,
        "usable_cpus": len(affinity()) if affinity else psutil.cpu_count(),
        "physical_cores": psutil.cpu_count(logical=False),
        "memory_bytes": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "booster": version("booster-llm"),
    }
