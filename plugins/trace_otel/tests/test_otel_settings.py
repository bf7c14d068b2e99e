"""When tracing is on, where it sends, and which settings it refuses."""

import subprocess
import sys

import pytest

from booster_core import InvalidSettings
from booster_trace_otel._export import make_provider
from booster_trace_otel._settings import Collector, Options, find_collector

BASE, TRACES = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
PROTOCOL = "OTEL_EXPORTER_OTLP_PROTOCOL"
URL = "http://127.0.0.1:4318"


@pytest.fixture
def find(monkeypatch):
    def find(variables, **options):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return find_collector(Options(**options))

    return find


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {BASE: " "},
        {"OTEL_SERVICE_NAME": "llm", "OTEL_TRACES_EXPORTER": "otlp", PROTOCOL: "http/json"},
        {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": URL},
        {BASE: URL, "OTEL_SDK_DISABLED": "TRUE"},
        {BASE: URL, "OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_it_stays_off(find, variables):
    assert find(variables) is None


@pytest.mark.parametrize(
    ("variables", "options", "protocol", "url"),
    [
        ({BASE: f"{URL}/"}, {}, "http/protobuf", f"{URL}/v1/traces"),
        ({BASE: URL, TRACES: f"{URL}/own"}, {}, "http/protobuf", f"{URL}/own"),
        ({TRACES: f"{URL}/own"}, {"endpoint": URL}, "http/protobuf", f"{URL}/v1/traces"),
        ({}, {"endpoint": f"{URL}/v1/traces"}, "http/protobuf", f"{URL}/v1/traces"),
        ({BASE: URL, PROTOCOL: "grpc"}, {}, "grpc", URL),
        ({BASE: "127.0.0.1:4317", PROTOCOL: "x"}, {"protocol": "grpc"}, "grpc", "127.0.0.1:4317"),
    ],
)
def test_the_config_wins_over_the_variables(find, variables, options, protocol, url):
    assert find(variables, **options) == Collector(protocol=protocol, url=url)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({BASE: "127.0.0.1:4318"}, f"{BASE} is not a collector's URL; write it as http://"),
        ({BASE: "http://me:hunter2@127.0.0.1:port"}, f"{BASE} is not a collector's URL"),
        ({BASE: URL, PROTOCOL: "http/json"}, "set it to http/protobuf or grpc"),
        ({BASE: URL, "OTEL_EXPORTER_OTLP_CERTIFICATE": "absent.pem"}, "absent.pem, which cannot"),
    ],
)
def test_a_bad_setting_is_refused_with_its_fix(find, variables, words):
    with pytest.raises(InvalidSettings, match=words) as refusal:
        find(variables)
    assert "hunter2" not in str(refusal.value)


def test_a_setting_that_the_sdk_refuses_is_a_plain_error(find, receiver):
    collector = find({BASE: receiver.url, "OTEL_BSP_MAX_QUEUE_SIZE": "0"})
    with pytest.raises(InvalidSettings, match=r"max_queue_size.*correct the OTEL_"):
        make_provider(collector, Options(), "test")


def test_while_it_is_off_it_wraps_nothing_and_imports_no_opentelemetry():
    code = """
import sys
import booster_trace_otel
from booster_core import EngineWrapperSetup

def register(name, factory, options):
    engine = object()
    assert factory(EngineWrapperSetup(engine=engine, options=options(), server_id="")) is engine
    print([name for name in sys.modules if name.startswith(("opentelemetry", "grpc"))])

booster_trace_otel.register_engine_wrappers(register)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
