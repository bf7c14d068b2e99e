"""Runs GGUF models on OpenCL devices. The driver loads only in a model's worker."""

from __future__ import annotations

from typing import TYPE_CHECKING

from booster_core import RegisterBackend, hookimpl

if TYPE_CHECKING:
    from booster_core import Backend, BackendSetup, Encoder, Gpu


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._costs import costs
    from ._options import Options

    register(
        "opencl", _load, options=Options, formats=["gguf"], rank=_rank, costs=costs, gpus=_gpus
    )


def _gpus(setup: BackendSetup) -> list[Gpu]:
    from ._loading import gpus

    return gpus(setup)


def _rank(setup: BackendSetup) -> float:
    from ._loading import rank

    return rank(setup)


def _load(setup: BackendSetup) -> Backend | Encoder:
    from ._loading import load

    return load(setup)
