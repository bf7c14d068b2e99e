"""A real server, called by real HTTP and gRPC clients, sends its spans to an OTLP receiver."""

import json
import secrets
import socket
import time
from contextlib import closing
from itertools import pairwise

import grpc
import openai
import pytest

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from support.otlp_receiver import Receiver
from support.plugins import install_plugin
from support.server import Server, booster
from support.tiny_models import write_tiny_model

KEY = "the-key-of-the-tracing-tests"
PARENT_ID = "00f067aa0ba902b7"
CHAT = {"model": "default", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4}


def new_trace(flags="01"):
    """A trace's id, and the headers of a request within that trace."""
    trace_id = secrets.token_hex(16)
    parent = f"00-{trace_id}-{PARENT_ID}-{flags}"
    return trace_id, {"traceparent": parent, "tracestate": "shop=7", "x-api-key": KEY}


@pytest.fixture(scope="module")
def collector():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="module")
def model_flags(tmp_path_factory):
    """A model that writes letters for ever."""
    folder = tmp_path_factory.mktemp("model")
    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "faults", module="support.fault_plugin")
        yield "--model", write_tiny_model(folder / "tiny.gguf"), "--backend", "slow"


@pytest.fixture(scope="module")
def traced(collector, model_flags, tmp_path_factory):
    flags = *model_flags, "--api-key", f"shop:{KEY}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        patch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        server = Server(*flags, home=tmp_path_factory.mktemp("home"))
    with server:
        yield server


def test_an_http_request_continues_its_trace(traced, collector):
    trace_id, headers = new_trace()
    with openai.OpenAI(base_url=f"{traced.url}/v1", api_key=KEY) as client:
        answer = client.chat.completions.create(**CHAT, extra_headers=headers)
    span = collector.wait_for(trace_id)
    assert (span.message.parent_span_id.hex(), span.message.trace_state) == (PARENT_ID, "shop=7")
    assert span.name == f"chat {answer.model}"
    assert span.attributes["gen_ai.usage.input_tokens"] == answer.usage.prompt_tokens
    assert span.attributes["gen_ai.usage.output_tokens"] == 4
    assert span.attributes["booster.route"] == "POST /v1/chat/completions"
    assert span.attributes["booster.request.id"] == answer._request_id
    assert span.attributes["booster.tenant"] == "shop"
    assert KEY.encode() not in collector.data


def test_a_grpc_call_continues_its_trace(traced, collector):
    trace_id, headers = new_trace()
    with Client(traced.grpc_address) as client:
        request = pb.GenerateRequest(prompt="Hi", max_tokens=3)
        list(client.stream_generate(request, metadata=tuple(headers.items())))
    span = collector.wait_for(trace_id)
    assert (span.message.parent_span_id.hex(), span.message.trace_state) == (PARENT_ID, "shop=7")
    assert span.attributes["booster.route"].endswith("InferenceService/StreamGenerate")
    assert span.attributes["gen_ai.response.finish_reasons"] == ["length"]
    assert "booster.cancelled" not in span.attributes


def test_the_phases_have_the_workers_own_times(traced, collector):
    trace_id, headers = new_trace()
    body = {"model": "default", "prompt": "Hi", "stream": False, "options": {"num_predict": 8}}
    answer = traced.call("POST", "/api/generate", body, headers)[1]
    span = collector.wait_for(trace_id)
    queue, prefill, decode = phases = collector.children(span)
    assert [phase.name for phase in phases] == ["queue", "prefill", "decode"]
    assert all(before.end_ns == after.start_ns for before, after in pairwise(phases))
    assert span.start_ns == queue.start_ns < decode.end_ns <= span.end_ns
    assert prefill.duration_s == pytest.approx(answer["prompt_eval_duration"] / 1e9, abs=1e-5)
    assert decode.duration_s == pytest.approx(answer["eval_duration"] / 1e9, abs=1e-5)


def test_a_trace_that_is_not_sampled_gets_no_spans(traced, collector):
    (unsampled_id, unsampled), (later_id, later) = new_trace("00"), new_trace()
    for headers in unsampled, later:
        assert traced.call("POST", "/v1/messages", CHAT, headers)[0] == 200
    collector.wait_for(later_id)
    assert bytes.fromhex(unsampled_id) not in collector.data


def test_a_broken_traceparent_starts_a_new_trace(traced, collector):
    broken = {"traceparent": "00-nonsense", "x-api-key": KEY, "x-request-id": "broken"}
    later_id, later = new_trace()
    for headers in broken, later:
        assert traced.call("POST", "/v1/chat/completions", CHAT, headers)[0] == 200
    collector.wait_for(later_id)
    [span] = [s for s in collector.requests if s.attributes["booster.request.id"] == "broken"]
    assert span.message.parent_span_id == b""


def test_each_choice_has_a_decode(traced, collector):
    trace_id, headers = new_trace()
    traced.call("POST", "/v1/chat/completions", CHAT | {"n": 3}, headers)
    span = collector.wait_for(trace_id)
    phases = collector.children(span)
    assert [phase.name for phase in phases] == ["queue", "prefill", *["decode"] * 3]
    assert all(span.start_ns <= each.start_ns <= each.end_ns <= span.end_ns for each in phases)


def test_a_hang_up_ends_the_span(traced, collector):
    trace_id, headers = new_trace()
    body = {"prompt": "Hi", "max_tokens": 500, "stream": True}
    with (
        closing(traced.send("POST", "/v1/completions", body, headers)) as connection,
        connection.getresponse() as response,
    ):
        assert json.loads(response.readline().removeprefix(b"data: "))["choices"][0]["text"]
    span = collector.wait_for(trace_id)
    assert (span.attributes["booster.cancelled"], span.has_failed) == (True, False)
    assert [phase.name for phase in collector.children(span)] == ["queue", "prefill", "decode"]


def test_an_unknown_models_name_is_not_sent(traced, collector):
    trace_id, headers = new_trace()
    request = pb.GenerateRequest(model="xyzzy", prompt="Hi")
    with Client(traced.grpc_address) as client, pytest.raises(grpc.RpcError, match="xyzzy"):
        client.generate(request, metadata=tuple(headers.items()))
    assert collector.wait_for(trace_id).attributes["error.type"] == "ModelNotFound"
    assert b"xyzzy" not in collector.data


@pytest.mark.long
def test_a_load_has_a_span_and_shutdown_flushes_it(receiver, specialists_home, minilm, tmp_path):
    otel = {"endpoint": receiver.grpc_url, "protocol": "grpc", "capture_text": True}
    (config := tmp_path / "config.yaml").write_text(json.dumps({"wrappers": {"otel": otel}}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
        server = Server("--config", config, home=specialists_home)
    with server:
        server.call("POST", "/v1/embeddings", {"model": "minilm", "input": "Hi"})
        assert receiver.spans == []
    [span] = receiver.requests
    assert span.attributes["gen_ai.embeddings.dimension.count"] == 384
    assert span.attributes["booster.input.texts"] == ["Hi"]
    assert [phase.name for phase in receiver.children(span)] == ["load"]


@pytest.mark.long
def test_a_relayed_model_has_its_phases(traced, receiver, tmp_path):
    (key_file := tmp_path / "key").write_text(KEY)
    upstream = {"url": f"{traced.url}/v1", "model": "default", "key_file": str(key_file)}
    relay = {"models": {"far": upstream}}
    settings = {"wrappers": {"otel": {"endpoint": receiver.url}}, "providers": {"relay": relay}}
    (config := tmp_path / "config.yaml").write_text(json.dumps(settings))
    with Server("--config", config) as server:
        answer = server.call("POST", "/v1/chat/completions", CHAT | {"model": "far"})[1]
    [span] = receiver.requests
    assert span.name == "chat far"
    assert span.attributes["gen_ai.usage.input_tokens"] == answer["usage"]["prompt_tokens"] > 0
    assert [phase.name for phase in receiver.children(span)] == ["queue", "prefill", "decode"]


@pytest.mark.long
def test_a_batch_is_traced(receiver, model_flags, tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    line = {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": CHAT}
    (requests := tmp_path / "requests.jsonl").write_text(json.dumps(line))
    result = booster("batch", requests, "--output", tmp_path / "answers.jsonl", *model_flags)
    assert result.returncode == 0, result.stderr
    assert [span.attributes["gen_ai.usage.output_tokens"] for span in receiver.requests] == [4]


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.parametrize("fault", ["refuses", "hangs"])
def test_a_dead_collector_costs_no_request_and_little_of_shutdown(
    model_flags, monkeypatch, protocol, fault
):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if fault == "hangs":
            dead.listen()
        url = f"http://127.0.0.1:{dead.getsockname()[1]}"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        with Server(*model_flags) as server:
            began = time.monotonic()
            for _ in range(5):
                assert server.call("POST", "/v1/chat/completions", CHAT)[0] == 200
        assert time.monotonic() - began < 8  # an export gives up only after 10 s
        assert server.process.returncode == 0


@pytest.mark.long
def test_a_bad_endpoint_stops_the_start(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4318")
    result = booster("serve", "--port", "0")
    assert result.returncode != 0
    assert "OTEL_EXPORTER_OTLP_ENDPOINT is not a collector's URL" in result.stderr
