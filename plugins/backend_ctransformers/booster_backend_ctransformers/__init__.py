"""Reads and runs the legacy GGML files that llama.cpp has dropped."""

from collections.abc import Callable
from importlib import import_module

from booster_core import Register, RegisterBackend, hookimpl

BOOSTER_API = 2


@hookimpl
def register_file_formats(register: Register[Callable[[], object]]) -> None:
    from ._format import GgmlFormat

    register("ggml", GgmlFormat)


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._backend import CTransformers, Options, costs

    register("ctransformers", CTransformers, options=Options, formats=["ggml"], costs=costs)


@hookimpl
def register_self_tests(register: Register[Callable[..., object]]) -> None:
    # The trial model is GGUF, which this backend cannot read, so only the library is loaded.
    register("ctransformers", lambda _: import_module("ctransformers.llm").load_library())
