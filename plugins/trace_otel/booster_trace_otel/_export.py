"""Sets up the OpenTelemetry SDK, which sends spans from a thread of its own, and shuts it down."""

import asyncio
import logging
import threading

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from booster_core import InvalidSettings

from ._settings import Collector, Options

logger = logging.getLogger(__name__)


def make_provider(collector: Collector, options: Options, server_id: str) -> TracerProvider:
    """The provider is not made the global one, which belongs to whoever embeds the server."""
    ratio = options.sample_ratio
    try:
        provider = TracerProvider(
            resource=_resource(options, server_id),
            sampler=None if ratio is None else ParentBasedTraceIdRatio(ratio),
            shutdown_on_exit=False,  # that would wait up to 30 s for a dead collector
        )
        provider.add_span_processor(BatchSpanProcessor(_exporter(collector)))
    except ValueError as error:
        problem = f"OpenTelemetry refuses its settings: {error}"
        raise InvalidSettings(problem, fix="correct the OTEL_* variables") from None
    return provider


async def shut_down(provider: TracerProvider, timeout_s: float) -> None:
    """Send the last spans. The SDK takes no timeout, so it runs in a thread that can be left."""
    thread = threading.Thread(target=provider.shutdown, name="otel-shutdown", daemon=True)
    thread.start()
    await asyncio.to_thread(thread.join, timeout_s)
    if thread.is_alive():
        logger.warning("the collector did not take the last spans within %g s", timeout_s)


def _resource(options: Options, server_id: str) -> Resource:
    resource = Resource.create({"booster.server.id": server_id})
    has_no_name = str(resource.attributes[SERVICE_NAME]).startswith("unknown_service")
    if options.service_name or has_no_name:
        return resource.merge(Resource({SERVICE_NAME: options.service_name or "booster"}))
    return resource


def _exporter(collector: Collector) -> SpanExporter:
    """Only the exporter in use is imported, since each brings a large library."""
    if collector.protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter(collector.url)
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter(collector.url)
