"""What the SDK makes of events that a small model cannot be made to give."""

import asyncio
import json
from types import SimpleNamespace

import anthropic
import httpx2
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from booster_api_anthropic._frontend import AnthropicFrontend
from booster_core import (
    Engine,
    Finished,
    InvalidRequest,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
    Unavailable,
    Usage,
)
from support.frontends import app_of

ASK = {"model": "any", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
STARTED = Started(model="any", prompt_tokens=20)
USAGE = Usage(
    prompt_tokens=20,
    cached_tokens=15,
    output_tokens=9,
    reasoning_tokens=2,
    queue_s=0,
    prompt_s=0,
    output_s=0,
)
EVENT = TypeAdapter(RawMessageStreamEvent)


def call(index, arguments):
    return ToolCallPart(choice=0, index=index, id=f"id{index}", name="look", arguments=arguments)


def end(reason):
    return Finished(choice=0, reason=reason, usage=USAGE)


BUSY = [
    *[STARTED, Reasoning(choice=0, text="Let me"), Reasoning(choice=0, text=" see")],
    *[Text(choice=0, text="Looking"), call(0, ""), call(0, '{"at":'), call(0, " 1}")],
    *[call(1, ""), call(1, "{}"), end("tool_calls")],
]


class Playing:
    """An Engine that yields these events, raises these errors and waits these seconds."""

    answer = Engine.answer

    def __init__(self, script):
        self._script = script

    async def generate(self, request):
        for step in self._script:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, float):
                await asyncio.sleep(step)
            else:
                yield step


def through_the_sdk(script, use):
    engine = Playing(script)
    app = app_of(AnthropicFrontend(SimpleNamespace(engine=engine)))

    async def run():
        http = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), trust_env=False)
        sdk = anthropic.AsyncAnthropic(
            base_url="http://127.0.0.1", api_key="any", http_client=http, max_retries=0
        )
        async with sdk:
            return await use(sdk.messages)

    return asyncio.run(run())


def both_ways(script, **fields):
    """The message, which must be the same streamed and whole."""

    async def use(messages):
        async with messages.stream(**ASK | fields) as stream:
            return await messages.create(**ASK | fields), await stream.get_final_message()

    whole, streamed = (
        message.model_dump(exclude={"id"}, exclude_none=True)
        for message in through_the_sdk(script, use)
    )
    assert whole == streamed
    return Message.model_validate(whole | {"id": ""}, strict=True)


def on_the_wire(script):
    async def use(messages):
        async with messages.with_streaming_response.create(**ASK, stream=True) as response:
            return await response.text()

    events = []
    for block in through_the_sdk(script, use).removesuffix("\n\n").split("\n\n"):
        name, data = block.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


def test_thinking_text_and_calls_are_blocks():
    message = both_ways(BUSY)
    thinking, text, *uses = message.content
    assert (thinking.thinking, text.text) == ("Let me see", "Looking")
    assert thinking.signature
    assert [(use.id, use.input) for use in uses] == [("id0", {"at": 1}), ("id1", {})]
    assert message.stop_reason == "tool_use"


def test_usage_counts_no_token_twice():
    usage = both_ways(BUSY).usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (5, 15, 9)
    assert usage.output_tokens_details.thinking_tokens == 2


def test_every_event_is_one_of_the_sdks_and_blocks_do_not_overlap():
    events = on_the_wire(BUSY)
    for event in events:
        assert EVENT.validate_python(event, strict=True, extra="forbid").type == event["type"]
    assert [(e["type"], e.get("index")) for e in events if e["type"] != "content_block_delta"] == [
        ("message_start", None),
        *[(f"content_block_{edge}", index) for index in range(4) for edge in ("start", "stop")],
        *[("message_delta", None), ("message_stop", None)],
    ]


def test_omitted_thinking_is_only_in_the_signature():
    shown = both_ways(BUSY).content[0]
    hidden = both_ways(BUSY, thinking={"type": "adaptive", "display": "omitted"}).content[0]
    assert hidden.thinking == ""
    assert len(hidden.signature) > len(shown.signature)


def test_a_call_may_be_cut_anywhere():
    arguments = '{"a": [-1.5e3, true], "b": {"c": "\\u00e9\\n"}}'
    for length in range(len(arguments)):
        message = both_ways([STARTED, call(0, ""), call(0, arguments[:length]), end("length")])
        assert (message.stop_reason, message.content[0].type) == ("max_tokens", "tool_use")


def test_a_full_context_is_not_max_tokens():
    message = both_ways([STARTED, end("length")], max_tokens=10)
    assert message.stop_reason == "model_context_window_exceeded"


def test_a_tool_that_was_left_out_is_named():
    tools = [{"name": "look", "input_schema": {}}, {"type": "web_search_20250305"}]
    (warning,) = both_ways([STARTED, end("stop")], tools=tools).warnings
    assert "web_search" in warning


def test_silence_is_filled_with_pings(monkeypatch):
    monkeypatch.setattr("booster_core._server.streams._SILENCE_S", 0)
    script = [STARTED, 0.05, Text(choice=0, text="Hi"), end("stop")]
    assert {"type": "ping"} in on_the_wire(script)
    assert both_ways(script).content[0].text == "Hi"


@pytest.mark.parametrize(
    ("error", "kind"),
    [(Unavailable, "overloaded_error"), (InvalidRequest, "invalid_request_error")],
)
def test_a_failure_in_mid_stream_is_an_error_event(error, kind):
    async def use(messages):
        return [event async for event in await messages.create(**ASK, stream=True)]

    with pytest.raises(anthropic.APIStatusError) as caught:
        through_the_sdk([STARTED, error("the cause")], use)
    assert caught.value.body["error"] == {"type": kind, "message": "the cause"}
