"""The gRPC API. Callers use the modules `client` and `inference_pb2`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    import click

    from booster_core import Frontend, FrontendSetup

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Callable[[FrontendSetup], Frontend]]) -> None:
    from ._frontend import GrpcFrontend, Options

    register("grpc", GrpcFrontend, options=Options)


@hookimpl
def register_commands(register: Register[Callable[[], click.Command]]) -> None:
    from ._command import grpc

    register("grpc", lambda: grpc)


@hookimpl
def register_self_tests(register: Register[Callable[..., object]]) -> None:
    register("grpc", lambda _: import_module("grpc"))  # loads its native library
