"""Between Ollama's bodies and the Engine's requests and events. No model runs."""

import asyncio
import json
from types import SimpleNamespace

import ollama
import pytest

from booster_api_ollama._generation import Reply
from booster_api_ollama._protocol import ndjson_response
from booster_api_ollama._requests import ChatBody, GenerateBody
from booster_core import (
    Finished,
    Image,
    Message,
    Preset,
    Reasoning,
    Started,
    Text,
    ToolCall,
    ToolCallPart,
    Usage,
)
from booster_grammar_llguidance.sloppy_schemas import repaired

HELLO = {"role": "user", "content": "Hello"}
MODEL = SimpleNamespace(preset=Preset(), overflow=None)
STARTED = Started(model="any", prompt_tokens=1)
USAGE = Usage(prompt_tokens=1, cached_tokens=0, output_tokens=9, queue_s=0, prompt_s=0, output_s=0)


def chat(*messages, **fields):
    return ChatBody(messages=[HELLO, *messages], **fields).engine_request(MODEL)


def part(index, arguments):
    return ToolCallPart(choice=0, index=index, id=f"id{index}", name="look", arguments=arguments)


def call(index, arguments):
    return {
        "id": f"id{index}",
        "function": {"index": index, "name": "look", "arguments": arguments},
    }


def replies(*events, reason, body=ChatBody):
    """The lines of a stream, and the whole answer."""

    async def play():
        for event in (STARTED, *events, Finished(choice=0, reason=reason, usage=USAGE)):
            yield event

    async def both():
        reply = Reply(body(), "any", 0)
        return [line async for line in reply.lines(play()) if line], await reply.whole(play())

    return asyncio.run(both())


def test_a_tool_loop_goes_back_in():
    asked = chat(
        {"role": "assistant", "thinking": "Hm", "tool_calls": [call(0, {"at": "é"})]},
        {"role": "tool", "content": "Seen", "tool_name": "look", "images": ["AAAA"]},
    )
    made = ToolCall(id="id0", name="look", arguments='{"at": "é"}')
    assert asked.messages[1:] == (
        Message(role="assistant", content="", reasoning="Hm", tool_calls=(made,)),
        Message(role="tool", content="Seen", name="look", images=(Image(data=bytes(3)),)),
    )


def test_the_dialects_of_clients_read_as_json_schema():
    def look(at: int | str):
        """Look."""

    from_sdk = ollama._utils.convert_function_to_tool(look).model_dump()
    from_go = {"function": {"name": "wait", "parameters": {"type": "", "properties": None}}}
    first, second = chat(tools=[from_sdk, from_go]).tools
    at = {"type": ["integer", "string"], "description": ""}
    assert repaired(first.parameters)["properties"] == {"at": at}
    assert repaired(second.parameters) == {}


@pytest.mark.parametrize(
    ("think", "effort"), [(None, None), (False, "none"), (True, "medium"), ("low", "low")]
)
def test_think_is_an_effort(think, effort):
    assert chat(think=think).reasoning_effort == effort


def test_generate_takes_images_and_then_gives_no_context():
    asked = GenerateBody(prompt="Look", images=["AAAA"]).engine_request(MODEL)
    assert asked.messages[0].images == (Image(data=bytes(3)),)
    assert not asked.return_tokens


def test_calls_come_whole():
    events = [
        Text(choice=0, text="So"),
        part(0, ""),
        part(0, '{"a":'),
        part(0, "1}"),
        part(1, "{}"),
    ]
    lines, whole = replies(*events, reason="tool_calls")
    calls = [call(0, {"a": 1}), call(1, {})]
    assert [line["message"].get("tool_calls") for line in lines] == [
        None,
        calls[:1],
        calls[1:],
        None,
    ]
    assert whole["message"] == {"role": "assistant", "content": "So", "tool_calls": calls}
    for reply in (lines[-1], whole):
        assert ollama.ChatResponse.model_validate(reply, strict=True).done_reason == "stop"


def test_a_call_that_is_cut_short_is_left_out():
    lines, whole = replies(part(0, "{}"), part(1, '{"a": 1'), reason="length")
    assert [line["message"].get("tool_calls") for line in lines] == [[call(0, {})], None]
    assert (whole["message"]["tool_calls"], whole["done_reason"]) == ([call(0, {})], "length")


def test_generate_has_its_thinking_beside_the_response():
    events = [Reasoning(choice=0, text="Hm"), Text(choice=0, text="So")]
    lines, whole = replies(*events, reason="stop", body=GenerateBody)
    assert (lines[0]["thinking"], lines[0]["response"]) == ("Hm", "")
    assert (whole["thinking"], whole["response"]) == ("Hm", "So")


def test_silence_is_filled_with_empty_messages(monkeypatch):
    monkeypatch.setattr("booster_core._server.streams._SILENCE_S", 0)
    bodies = []

    async def silent():
        yield None
        while not any(bodies):
            await asyncio.sleep(0.01)

    async def send(message):
        bodies.append(message.get("body", b""))

    async def run():
        response = await ndjson_response(silent(), Reply(ChatBody(), "any", 0).line)
        await response({}, None, send)

    asyncio.run(run())
    filler = ollama.ChatResponse(**json.loads(b"".join(bodies).splitlines()[0]))
    assert (filler.message.content, filler.done) == ("", False)
