"""Runs GGUF models on OpenCL devices. The driver loads only in a model's worker."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, RegisterBackend, hookimpl

if TYPE_CHECKING:
    from booster_core import Backend, BackendSetup, Encoder, Gpu

BOOSTER_API = 2


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._costs import costs
    from ._options import Options

    register(
        "opencl", _load, options=Options, formats=["gguf"], rank=_rank, costs=costs, gpus=_gpus
    )


@hookimpl
def register_self_tests(register: Register[Callable[..., object]]) -> None:
    register("opencl", lambda run_model: run_model("opencl"))


def _gpus(setup: BackendSetup) -> list[Gpu]:
    from ._loading import gpus

    return gpus(setup)


def _rank(setup: BackendSetup) -> float:
    from ._loading import rank

    return rank(setup)


def _load(setup: BackendSetup) -> Backend | Encoder:
    from ._loading import load

    return load(setup)
