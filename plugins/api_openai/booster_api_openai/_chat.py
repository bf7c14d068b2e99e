"""This module serves `POST /v1/chat/completions`.

A frontend only translates. `parse_chat` turns the JSON body into a GenerateRequest. The Engine
applies the chat template, runs the model and yields events. `_stream` turns each event into one
chunk, and `_complete` gathers the events into one answer.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    Answer,
    Choice,
    Engine,
    Event,
    Finished,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
    large_json_response,
    offload,
    read_json,
)

from ._chat_request import ChatBody, ParsedChat, parse_chat
from ._free_form import InputReader
from ._parsing import Json, client_paths
from ._replies import Envelope, logprobs_json, sse_response


async def chat_completions(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:  # errors name a field as the client spelt it
        chat = await offload(parse_chat, data, paths)  # on a thread if it is large
        if chat.body.stream:
            return await sse_response(_stream(engine, chat))
        return await large_json_response(await _complete(engine, chat))


async def _stream(engine: Engine, chat: ParsedChat) -> AsyncGenerator[bytes, None]:
    """Yield the answer as server-sent events. Closing this generator stops the generation."""
    body, request = chat.body, chat.request
    envelope = Envelope("chatcmpl", "chat.completion.chunk", body.includes_usage)
    calls: dict[tuple[int, int], _CallWriter] = {}
    finished: list[Finished] = []

    def chunk(choice: int, delta: Json, **more: object) -> bytes:
        fields = {"index": choice, "delta": delta, "logprobs": None, "finish_reason": None}
        return envelope.chunk(fields | more)

    async with aclosing(engine.generate(request)) as events:
        async for event in events:
            match event:
                case Started():
                    envelope.start(event)
                    for choice in range(request.n):
                        yield chunk(choice, {"role": "assistant", "content": ""})
                case Reasoning() if chat.shows_reasoning:
                    yield chunk(event.choice, _reasoning_fields(event.text))
                case Text():
                    delta = {"content": event.text} if event.text else {}
                    logprobs = None
                    if event.logprobs:
                        logprobs = {"content": logprobs_json(event.logprobs), "refusal": None}
                    yield chunk(event.choice, delta, logprobs=logprobs)
                case ToolCallPart():
                    if (event.choice, event.index) not in calls:
                        calls[event.choice, event.index] = _CallWriter(chat, event.id, event.name)
                    call = calls[event.choice, event.index].write(event.arguments)
                    yield chunk(event.choice, _call_fields(body, [{"index": event.index, **call}]))
                case Finished():
                    finished.append(event)
                    yield chunk(event.choice, {}, finish_reason=_finish_reason(body, event.reason))
    yield envelope.last_chunks([finished])


async def _complete(engine: Engine, chat: ParsedChat) -> Json:
    """Return the whole answer, for a client that did not ask for a stream."""
    envelope = Envelope("chatcmpl", "chat.completion")
    gathered: list[Event] = []
    # An answer can have millions of logprobs. As objects they would slow down every garbage
    # collection, so they are encoded as they arrive.
    logprobs: defaultdict[int, list[bytes]] = defaultdict(list)
    async with aclosing(engine.generate(chat.request)) as events:
        async for event in events:
            if isinstance(event, Text) and event.logprobs:
                logprobs[event.choice] += map(to_json, logprobs_json(event.logprobs))
                event = replace(event, logprobs=())
            gathered.append(event)
    answer = await offload(Answer.gather, gathered, size_bytes=len(gathered))
    choices = [
        _choice_json(chat, index, choice, logprobs[index])
        for index, choice in enumerate(answer.choices)
    ]
    return envelope.whole(choices, [answer])


def _choice_json(chat: ParsedChat, index: int, choice: Choice, logprobs: list[bytes]) -> Json:
    body = chat.body
    message: Json = {"role": "assistant", "content": choice.text, "refusal": None}
    if choice.reasoning and chat.shows_reasoning:
        message |= _reasoning_fields(choice.reasoning)
    if choice.tool_calls:
        calls = [
            _CallWriter(chat, call.id, call.name).write(call.arguments)
            for call in choice.tool_calls
        ]
        message |= {"content": choice.text or None, **_call_fields(body, calls)}
    wants_logprobs = chat.request.logprobs is not None
    return {
        "index": index,
        "message": message,
        "logprobs": {"content": logprobs, "refusal": None} if wants_logprobs else None,
        "finish_reason": _finish_reason(body, choice.reason),
    }


def _reasoning_fields(text: str) -> Json:
    """llama-server's clients read the first name, and vLLM's and Ollama's read the second."""
    return {"reasoning_content": text, "reasoning": text}


class _CallWriter:
    """Writes one tool call, whole or in pieces."""

    def __init__(self, chat: ParsedChat, call_id: str, name: str) -> None:
        is_custom = any(tool.name == name and tool.free_form for tool in chat.request.tools)
        self._reader = InputReader() if is_custom else None
        self._id, self._name = call_id, name
        self._is_announced = False

    def write(self, arguments: str) -> Json:
        kind, piece = "function", {"arguments": arguments}
        if self._reader:
            kind, piece = "custom", {"input": self._reader.feed(arguments)}
        # Clients concatenate every string in the deltas, so the id and the name are sent only once.
        if self._is_announced:
            return {kind: piece}
        self._is_announced = True
        return {"id": self._id, "type": kind, kind: {"name": self._name, **piece}}


def _call_fields(body: ChatBody, calls: list[Json]) -> Json:
    if body.functions:
        return {"function_call": calls[0]["function"]}
    return {"tool_calls": calls}


def _finish_reason(body: ChatBody, reason: str) -> str:
    return "function_call" if body.functions and reason == "tool_calls" else reason
