"""OpenTelemetry tracing: a span for each request to a model, sent to a collector over OTLP."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    from booster_core import Engine, EngineWrapperSetup

BOOSTER_API = 2


@hookimpl
def register_engine_wrappers(register: Register[Callable[[EngineWrapperSetup], Engine]]) -> None:
    from ._settings import Options

    register("otel", _wrap, options=Options)


def _wrap(setup: EngineWrapperSetup) -> Engine:
    """Without a collector the Engine stays as it is, and OpenTelemetry is not even imported."""
    from ._settings import find_collector

    collector = find_collector(setup.options)
    if collector is None:
        return setup.engine

    from ._export import make_provider
    from ._wrapper import TracingEngine

    provider = make_provider(collector, setup.options, setup.server_id)
    return TracingEngine(setup.engine, provider, setup.options)
