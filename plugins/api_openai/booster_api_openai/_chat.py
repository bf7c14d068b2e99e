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
    GenerateRequest,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
    large_json_response,
    offload,
    read_json,
)

from ._chat_request import ChatBody, parse_chat
from ._parsing import Json, client_paths
from ._replies import Envelope, logprobs_json, sse_response


async def chat_completions(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:  # errors name a field as the client spelt it
        body, engine_request = await offload(parse_chat, data, paths)  # on a thread if it is large
        if body.stream:
            return await sse_response(_stream(engine, body, engine_request))
        return await large_json_response(await _complete(engine, body, engine_request))


async def _stream(
    engine: Engine, body: ChatBody, request: GenerateRequest
) -> AsyncGenerator[bytes, None]:
    """Yield the answer as server-sent events. Closing this generator stops the generation."""
    envelope = Envelope("chatcmpl", "chat.completion.chunk", body.stream_options.include_usage)
    announced_calls: set[tuple[int, int]] = set()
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
                case Reasoning():
                    yield chunk(event.choice, _reasoning_fields(event.text))
                case Text():
                    delta = {"content": event.text} if event.text else {}
                    logprobs = None
                    if event.logprobs:
                        logprobs = {"content": logprobs_json(event.logprobs), "refusal": None}
                    yield chunk(event.choice, delta, logprobs=logprobs)
                case ToolCallPart():
                    # Clients concatenate every string in the deltas, so a call's id and name are
                    # sent only once.
                    call: Json = {"function": {"arguments": event.arguments}}
                    if (event.choice, event.index) not in announced_calls:
                        announced_calls.add((event.choice, event.index))
                        call = _call_json(event.id, event.name, event.arguments)
                    yield chunk(event.choice, _call_fields(body, [{"index": event.index, **call}]))
                case Finished():
                    finished.append(event)
                    yield chunk(event.choice, {}, finish_reason=_finish_reason(body, event.reason))
    yield envelope.last_chunks([finished])


async def _complete(engine: Engine, body: ChatBody, request: GenerateRequest) -> Json:
    """Return the whole answer, for a client that did not ask for a stream."""
    envelope = Envelope("chatcmpl", "chat.completion")
    gathered: list[Event] = []
    # An answer can have millions of logprobs. As objects they would slow down every garbage
    # collection, so they are encoded as they arrive.
    logprobs: defaultdict[int, list[bytes]] = defaultdict(list)
    async with aclosing(engine.generate(request)) as events:
        async for event in events:
            if isinstance(event, Text) and event.logprobs:
                logprobs[event.choice] += map(to_json, logprobs_json(event.logprobs))
                event = replace(event, logprobs=())
            gathered.append(event)
    answer = await offload(Answer.gather, gathered, size_bytes=len(gathered))
    choices = [
        _choice_json(body, index, choice, logprobs[index])
        for index, choice in enumerate(answer.choices)
    ]
    return envelope.whole(choices, [answer])


def _choice_json(body: ChatBody, index: int, choice: Choice, logprobs: list[bytes]) -> Json:
    message: Json = {"role": "assistant", "content": choice.text, "refusal": None}
    if choice.reasoning:
        message |= _reasoning_fields(choice.reasoning)
    if choice.tool_calls:
        calls = [_call_json(call.id, call.name, call.arguments) for call in choice.tool_calls]
        message |= {"content": choice.text or None, **_call_fields(body, calls)}
    return {
        "index": index,
        "message": message,
        "logprobs": {"content": logprobs, "refusal": None} if body.logprobs else None,
        "finish_reason": _finish_reason(body, choice.reason),
    }


def _reasoning_fields(text: str) -> Json:
    """llama-server's clients read the first name, and vLLM's and Ollama's read the second."""
    return {"reasoning_content": text, "reasoning": text}


def _call_json(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _call_fields(body: ChatBody, calls: list[Json]) -> Json:
    if body.functions:
        return {"function_call": calls[0]["function"]}
    return {"tool_calls": calls}


def _finish_reason(body: ChatBody, reason: str) -> str:
    return "function_call" if body.functions and reason == "tool_calls" else reason
