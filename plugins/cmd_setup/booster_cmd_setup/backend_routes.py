"""The ways in which `booster install backend` can get a backend, as a pure function of a machine.

All that may reach the GPU come before any that settles for the CPU.
"""

from dataclasses import dataclass
from typing import Literal

from .accelerators import find_support
from .llamacpp_plan import LlamaCppPlan, plan_llamacpp
from .machine import Machine, Toolchain


@dataclass(frozen=True)
class Route:
    """One thing to install."""

    kind: Literal["wheel", "opencl", "build"]
    plan: LlamaCppPlan | None = None  # for llama.cpp

    def __str__(self) -> str:
        if not self.plan:
            return "opencl"
        if self.kind == "wheel":
            return f"llama.cpp's {self.plan.accelerator} wheel"
        return f"a build of llama.cpp for {self.plan.accelerator}"


def gpu_routes(machine: Machine, tools: Toolchain) -> list[Route]:
    """The soonest ready first. Only a trial shows whether one does reach the GPU."""
    gpu = machine.main_gpu
    if not gpu:
        return []
    plans = [plan_llamacpp(machine, tools)]
    vulkan = find_support("vulkan", machine, tools)
    if plans[0].accelerator in ("cuda", "rocm") and vulkan.indexes and not vulkan.doubt:
        plans.append(plan_llamacpp(machine, tools, accelerator="vulkan"))
    if plans[0].accelerator == "vulkan" and find_support("cuda", machine, tools).packages:
        plans.append(plan_llamacpp(machine, tools, accelerator="cuda"))
    plans = [plan for plan in plans if plan.accelerator != "cpu"]

    routes = [Route("wheel", plan) for plan in plans if plan.indexes and not plan.packages]
    if gpu.vendor != "nvidia" or tools.nvidia_opencl:
        routes.append(Route("opencl"))
    routes += [Route("wheel", plan) for plan in plans if plan.packages]  # a large download
    return routes + [Route("build", plan) for plan in plans if not plan.lacks][:1]


def cpu_routes(machine: Machine, tools: Toolchain) -> list[Route]:
    plan = plan_llamacpp(machine, tools)
    if plan.accelerator not in ("cpu", "metal"):
        plan = plan_llamacpp(machine, tools, accelerator="cpu")
    routes = [Route("wheel", plan)] if plan.indexes else []
    routes.append(Route("opencl"))
    return routes if plan.lacks else [*routes, Route("build", plan)]
