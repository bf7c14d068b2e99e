"""The gRPC API. Callers use the modules `client` and `inference_pb2`."""

from importlib import import_module
from typing import Any

from booster_core import Register, hookimpl

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Any]) -> None:
    from ._frontend import GrpcFrontend, Options

    register("grpc", GrpcFrontend, options=Options)


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from ._command import grpc

    register("grpc", lambda: grpc)


@hookimpl
def register_self_tests(register: Register[Any]) -> None:
    register("grpc", lambda _: import_module("grpc"))  # loads its native library
