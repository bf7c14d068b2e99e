"""What a collector receives from the wrapper, around an Engine that gives fixed answers."""

import asyncio
import json
import threading
import time
from contextlib import aclosing, suppress
from dataclasses import replace

import pytest
from opentelemetry import trace

from booster_core import (
    BoosterError,
    Constraint,
    EngineWrapperSetup,
    GenerateRequest,
    Message,
    ModelNotFound,
    RerankRequest,
    Sampling,
    Started,
    Tool,
    ToolCall,
    Unavailable,
)
from booster_core.testing._recording_engine import RecordingEngine
from booster_trace_otel import _wrap
from booster_trace_otel._settings import Options

SECRET = "xyzzy"


def user(content):
    return Message(role="user", content=content)


@pytest.fixture
def inner():
    return RecordingEngine()


@pytest.fixture
def traced(receiver, inner):
    """Runs work on the wrapper and stops it, which must flush. Gives the last request's span."""

    def run(work, **options):
        options = Options(**{"endpoint": receiver.url, "flush_s": 30, **options})

        async def main():
            setup = EngineWrapperSetup(engine=inner, options=options, server_id="west")
            async with _wrap(setup) as engine:
                with suppress(BoosterError):
                    await work(engine)

        asyncio.run(main())
        return receiver.requests[-1] if receiver.requests else None

    return run


def answering(request):
    return lambda engine: engine.answer(request)


def phases(receiver, span):
    return [child.name for child in receiver.children(span)]


def test_a_chat_has_the_conventions_attributes(traced, receiver):
    sampling = Sampling(
        seed=7, temperature=0.5, top_k=4, top_p=0.9, presence_penalty=1, frequency_penalty=-1
    )
    request = GenerateRequest(
        messages=[user("Hi")],
        sampling=sampling,
        max_tokens=9,
        n=2,
        reasoning_effort="low",
        constraint=Constraint(json_schema={}),
    )
    span = traced(answering(request))
    assert 0 < span.attributes.pop("gen_ai.response.time_to_first_chunk") <= span.duration_s
    assert span.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "booster",
        "gen_ai.request.model": "recorded",
        "gen_ai.request.max_tokens": 9,
        "gen_ai.request.choice.count": 2,
        "gen_ai.request.seed": 7,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.request.top_k": 4,
        "gen_ai.request.top_p": 0.9,
        "gen_ai.request.presence_penalty": 1,
        "gen_ai.request.frequency_penalty": -1,
        "gen_ai.request.reasoning.level": "low",
        "gen_ai.output.type": "json",
        "gen_ai.response.model": "recorded",
        "gen_ai.response.finish_reasons": ["tool_calls", "tool_calls"],
        "gen_ai.usage.input_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 2,
        "gen_ai.usage.output_tokens": 8,
    }
    assert (span.name, span.has_failed) == ("chat recorded", False)
    assert phases(receiver, span) == ["queue", "prefill", "decode", "decode"]
    assert [each.attributes["booster.choice"] for each in receiver.children(span)[2:]] == [0, 1]


def test_an_embedding_has_a_span(traced):
    span = traced(lambda engine: engine.embed(["a", "b", "c"]))
    assert span.name == "embeddings recorded"
    assert span.attributes["gen_ai.embeddings.dimension.count"] == 4
    assert span.attributes["gen_ai.usage.input_tokens"] == 5
    assert span.attributes["booster.input.count"] == 3


def test_a_reranking_has_a_span_with_its_load(traced, receiver, inner):
    async def rerank(request):
        await asyncio.sleep(0.02)
        return replace(await RecordingEngine.rerank(inner, request), load_s=0.01)

    inner.rerank = rerank
    span = traced(lambda engine: engine.rerank(RerankRequest(query="q", documents=["a", "b"])))
    assert (span.name, span.attributes["booster.input.count"]) == ("rerank recorded", 2)
    assert [(each.name, each.duration_s) for each in receiver.children(span)] == [("load", 0.01)]


def test_a_relayed_models_prompt_is_counted_from_its_usage(traced, receiver, inner):
    async def generate(request):
        async for event in RecordingEngine.generate(inner, request):
            yield replace(event, prompt_tokens=0) if isinstance(event, Started) else event

    inner.generate = generate
    assert traced(answering("Hi")).attributes["gen_ai.usage.input_tokens"] == 5


def test_a_refusal_is_an_error_with_no_phases(traced, receiver, inner):
    inner.error = ModelNotFound("there is no such model")
    span = traced(answering(GenerateRequest(prompt="Hi", model="absent")))
    assert (span.name, span.has_failed) == ("text_completion", True)
    assert span.attributes["error.type"] == "ModelNotFound"
    assert phases(receiver, span) == []


def test_a_failure_in_the_queue_names_a_model_that_has_answered_before(traced, receiver, inner):
    async def work(engine):
        await engine.answer("Hi")
        inner.error = Unavailable("the queue is full")
        await engine.answer(GenerateRequest(prompt="Hi", model="recorded"))

    span = traced(work)
    assert (span.name, phases(receiver, span)) == ("text_completion recorded", ["queue"])


def test_a_failure_within_an_answer_keeps_the_choices_that_finished(traced, receiver, inner):
    inner.error, inner.good_events = Unavailable("the worker died"), 9
    span = traced(answering(GenerateRequest(prompt="Hi", n=2)))
    assert (span.has_failed, span.attributes["error.type"]) == (True, "Unavailable")
    assert span.attributes["gen_ai.response.finish_reasons"] == ["tool_calls", "error"]
    assert phases(receiver, span) == ["queue", "prefill", "decode", "decode"]


def test_a_failed_embedding_is_an_error(traced, inner):
    inner.error = Unavailable("the worker died")
    span = traced(lambda engine: engine.embed(["a"]))
    assert (span.has_failed, span.attributes["error.type"]) == (True, "Unavailable")


@pytest.mark.parametrize(("events_read", "is_hang_up"), [(3, True), (7, False)])
def test_closing_an_answer_is_a_hang_up_only_before_its_end(traced, events_read, is_hang_up):
    async def work(engine):
        async with aclosing(engine.generate("Hi")) as events:
            for _ in range(events_read):
                await anext(events)

    span = traced(work)
    assert ("booster.cancelled" in span.attributes, span.has_failed) == (is_hang_up, False)


def test_no_text_is_sent_by_default(traced, receiver, inner):
    request = GenerateRequest(
        model=SECRET,
        messages=[user(SECRET)],
        stop=[SECRET],
        tools=[Tool(name=SECRET)],
        constraint=Constraint(regex=SECRET),
        sampling=Sampling(sampler=SECRET),
        tenant=SECRET,
        record=SECRET,
    )

    async def work(engine):
        for error in None, ModelNotFound(f"there is no {SECRET}"), RuntimeError(SECRET):
            inner.error = error
            reranking = RerankRequest(model=SECRET, query=SECRET, documents=[SECRET])
            calls = engine.answer(request), engine.embed([SECRET]), engine.rerank(reranking)
            await asyncio.gather(*calls, return_exceptions=True)

    traced(work)
    assert len(receiver.requests) == 9
    assert [word for word in (SECRET, "morning", "wave") if word.encode() in receiver.data] == []


def test_capture_text_sends_the_conversation_and_the_answer(traced):
    call = ToolCall(id="1", name="look", arguments='{"at": "sky"}')
    messages = [
        user("Weather?"),
        Message(role="assistant", content="", tool_calls=[call]),
        Message(role="tool", content="Blue", tool_call_id="1"),
    ]
    request = GenerateRequest(messages=messages, stop=["END"], tools=[Tool(name="look")])
    attributes = traced(answering(request), capture_text=True).attributes
    called = {"type": "tool_call", "id": "1", "name": "look", "arguments": {"at": "sky"}}
    assert json.loads(attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]},
        {"role": "assistant", "parts": [called]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "Blue"}]},
    ]
    parts = [
        {"type": "reasoning", "content": "It is a greeting."},
        {"type": "text", "content": "Good morning, number 0."},
        {"type": "tool_call", "id": "call_0", "name": "wave", "arguments": {}},
    ]
    answer = {"role": "assistant", "parts": parts, "finish_reason": "tool_calls"}
    assert json.loads(attributes["gen_ai.output.messages"]) == [answer]
    assert attributes["gen_ai.request.stop_sequences"] == ["END"]
    assert json.loads(attributes["gen_ai.tool.definitions"])[0]["name"] == "look"


def test_capture_text_sends_a_rerankings_input_and_an_errors_message(traced, inner):
    inner.error = Unavailable("the worker died")
    request = RerankRequest(query="q", documents=["a", "b"])
    span = traced(lambda engine: engine.rerank(request), capture_text=True)
    assert span.attributes["booster.input.query"] == "q"
    assert span.attributes["booster.input.texts"] == ["a", "b"]
    assert span.message.status.message == "the worker died"


def test_long_text_is_cut_and_the_newest_message_kept(traced):
    request = GenerateRequest(messages=[user("old"), user("n" * 10**6)])
    attributes = traced(answering(request), capture_text=True, max_text_characters=20).attributes
    [message] = json.loads(attributes["gen_ai.input.messages"])
    [answer] = json.loads(attributes["gen_ai.output.messages"])
    assert message["parts"][0]["content"] == "n" * 20
    assert [part["content"] for part in answer["parts"]] == ["It is a greeting.", "Goo"]


def test_a_request_that_may_not_be_stored_sends_no_text(traced, receiver):
    assert traced(answering(GenerateRequest(prompt=SECRET, store=False)), capture_text=True)
    assert SECRET.encode() not in receiver.data
    assert b"morning" not in receiver.data


def test_values_that_otlp_cannot_hold_cost_neither_the_span_nor_the_request(traced, caplog):
    call = ToolCall(name="deep", arguments="[" * 900 + "]" * 900)
    messages = [Message(role="assistant", content="", tool_calls=[call]), user("a\ud800")]
    request = GenerateRequest(messages=messages, sampling=Sampling(seed=2**64 - 1))
    attributes = traced(answering(request), capture_text=True).attributes
    assert "gen_ai.request.seed" not in attributes
    assert json.loads(attributes["gen_ai.input.messages"])[1]["parts"][0]["content"] == "a?"
    assert caplog.records == []


def test_spans_go_over_grpc_with_the_variables_headers(traced, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=search")
    span = traced(answering("Hi"), endpoint=receiver.grpc_url, protocol="grpc")
    assert (span.name, receiver.headers[0]["x-team"]) == ("chat recorded", "search")


@pytest.mark.parametrize(
    ("variable", "option", "name"), [("", None, "booster"), ("a", None, "a"), ("a", "b", "b")]
)
def test_the_service_is_named(traced, monkeypatch, variable, option, name):
    monkeypatch.setenv("OTEL_SERVICE_NAME", variable)
    resource = traced(answering("Hi"), service_name=option).resource
    assert (resource["service.name"], resource["booster.server.id"]) == (name, "west")


def test_a_sample_ratio_of_zero_starts_no_trace(traced, receiver, inner):
    traced(answering("Hi"), sample_ratio=0)
    assert (len(inner.requests), receiver.spans) == (1, [])


def test_the_global_provider_is_left_alone(traced):
    before = trace.get_tracer_provider()
    assert traced(answering("Hi"))
    assert trace.get_tracer_provider() is before


def test_a_hung_collector_holds_up_neither_requests_nor_shutdown(
    traced, receiver, inner, caplog, monkeypatch
):
    async def work(engine):
        while not receiver.headers:  # until an export hangs
            await engine.answer("Hi")
        for _ in range(20):  # more spans than the queue holds
            await engine.answer("Hi")

    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "8")
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "4")
    receiver.may_answer.clear()
    began = time.monotonic()
    assert traced(work, flush_s=0.1) is None
    assert time.monotonic() - began < 8  # an export gives up only after 10 s
    assert "did not take the last spans within 0.1 s" in caplog.text
    receiver.may_answer.set()
    for thread in threading.enumerate():
        if thread.name == "otel-shutdown":
            thread.join()
