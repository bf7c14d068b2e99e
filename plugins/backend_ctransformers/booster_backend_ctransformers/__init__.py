"""Runs the legacy GGML files that llama.cpp has dropped."""

from booster_core import RegisterBackend, hookimpl


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._backend import CTransformers, Options, costs

    register("ctransformers", CTransformers, options=Options, formats=["ggml"], costs=costs)
