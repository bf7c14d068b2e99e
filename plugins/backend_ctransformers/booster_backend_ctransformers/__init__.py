"""Runs the legacy GGML files that llama.cpp has dropped."""

from __future__ import annotations

from typing import TYPE_CHECKING

from booster_core import RegisterBackend, hookimpl

if TYPE_CHECKING:
    from booster_core import BackendSetup


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._backend import CTransformers, Options

    register("ctransformers", CTransformers, options=Options, rank=_rank)


def _rank(setup: BackendSetup) -> float:
    return 50 if setup.file.format == "ggml" else -50
