"""Runs GGUF models on the CPU and on OpenCL devices. Kernels load only in a model's worker."""

from collections.abc import Callable

from booster_core import Register, RegisterBackend, hookimpl

BOOSTER_API = 2


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._costs import costs
    from ._loading import gpus, load, rank
    from ._options import Options

    register("opencl", load, options=Options, formats=["gguf"], rank=rank, costs=costs, gpus=gpus)


@hookimpl
def register_self_tests(register: Register[Callable[..., object]]) -> None:
    register("opencl", lambda run_model: run_model("opencl"))
