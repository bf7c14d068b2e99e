"""Runs GGUF models on OpenCL devices. The driver loads only in a model's worker."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    from booster_core import Backend, BackendSetup


@hookimpl
def register_backends(register: Register[Callable[[BackendSetup], Backend]]) -> None:
    from ._options import Options

    register("opencl", _load, options=Options)


def _load(setup: BackendSetup) -> Backend:
    from ._loading import load

    return load(setup)
