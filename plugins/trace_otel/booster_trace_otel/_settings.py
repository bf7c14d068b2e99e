"""The plugin's options, and the collector that they or the standard OTEL_* variables name."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from booster_core import Float, Int, InvalidSettings

_TRACES_PATH = "/v1/traces"


class Options(BaseModel):
    """The config's `wrappers.otel`. Where one is unset, OpenTelemetry's own variable decides."""

    endpoint: str | None = None
    """The collector's URL."""
    protocol: Literal["http/protobuf", "grpc"] | None = None
    service_name: str | None = None
    sample_ratio: Float | None = Field(default=None, ge=0, le=1)
    """The share of requests that are traced, among those that come with no `traceparent`."""
    capture_text: bool = False
    """Whether spans hold prompts, answers, stop strings and error messages."""
    max_text_characters: Int = Field(default=8192, ge=1)
    """With `capture_text`, about the most text that one attribute holds."""
    flush_s: Float = Field(default=2, ge=0, le=30)
    """How long shutdown waits for the collector to take the last spans."""


@dataclass(frozen=True, kw_only=True)
class Collector:
    """Where spans go."""

    protocol: str
    url: str


def find_collector(options: Options) -> Collector | None:
    """None if tracing is off. Unlike the SDK, this never assumes a collector on localhost."""
    if options.endpoint:
        source, url = "wrappers.otel.endpoint", options.endpoint
    else:
        source, url = _variable("ENDPOINT")
    if not url or _is_switched_off():
        return None
    protocol = options.protocol or _protocol_variable()
    if not _is_address(url, protocol):
        # The value is not quoted, since a URL can hold a password.
        example = f"http://localhost:{4317 if protocol == 'grpc' else 4318}"
        raise InvalidSettings(f"{source} is not a collector's URL", fix=f"write it as {example}")
    _check_tls_files()
    is_whole = source == "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" or url.endswith(_TRACES_PATH)
    if protocol != "grpc" and not is_whole:
        url = url.rstrip("/") + _TRACES_PATH
    return Collector(protocol=protocol, url=url)


def _variable(suffix: str) -> tuple[str, str]:
    """An exporter variable's name and value. The one for traces wins over the general one."""
    for name in f"OTEL_EXPORTER_OTLP_TRACES_{suffix}", f"OTEL_EXPORTER_OTLP_{suffix}":
        if value := os.environ.get(name, "").strip():
            return name, value
    return "", ""


def _is_switched_off() -> bool:
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    return is_disabled or "otlp" not in map(str.strip, exporters.split(","))


def _protocol_variable() -> str:
    name, protocol = _variable("PROTOCOL")
    if protocol not in ("", "http/protobuf", "grpc"):
        problem = f"{name} is {protocol!r}, in which spans cannot be sent"
        raise InvalidSettings(problem, fix="set it to http/protobuf or grpc")
    return protocol or "http/protobuf"


def _is_address(url: str, protocol: str) -> bool:
    """A gRPC endpoint may also be a bare `host:port`, which the exporter reaches over TLS."""
    if protocol == "grpc" and "://" not in url:
        url = f"https://{url}"
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _check_tls_files() -> None:
    """The exporters would start without these files, and then fail at each export."""
    for suffix in "CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY":
        name, path = _variable(suffix)
        try:
            if path:
                Path(path).open("rb").close()
        except OSError as error:
            problem = f"{name} names {path}, which cannot be read: {error.strerror}"
            raise InvalidSettings(problem, fix="name a PEM file") from None
