"""Converts the Engine's results to the schema's messages, whole or as a stream of events."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import asdict, replace

from pydantic_core import to_json

from booster_core import (
    Answer,
    Choice,
    Embeddings,
    Event,
    Finished,
    Loaded,
    Logprob,
    ModelDetails,
    ModelInfo,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
    Usage,
    offload,
)

from . import inference_pb2 as pb

_TOKENS_PER_COPY = 65536
_MAX_QUEUED_EVENTS = 64


async def answer(generated: AsyncGenerator[Event, None]) -> pb.Answer:
    """Collect a generation into one message.

    Logprobs move into the message at once, or every garbage collection would traverse them.
    """
    message = pb.Answer()
    seen = []
    async with aclosing(generated):
        async for event in generated:
            if isinstance(event, Text | Finished):
                while len(message.choices) <= event.choice:
                    message.choices.add()
            if isinstance(event, Text) and event.logprobs:
                message.choices[event.choice].logprobs.extend(map(_logprob, event.logprobs))
                event = replace(event, logprobs=())
            seen.append(event)
    whole = await offload(Answer.gather, seen, size_bytes=len(seen))
    for written, choice in zip(message.choices, whole.choices, strict=True):
        written.MergeFrom(_choice(choice))
    message.model = whole.model
    message.dropped_messages = whole.dropped_messages
    message.usage.CopyFrom(_usage(whole.usage))
    return message


async def stream(
    generated: AsyncGenerator[Event, None], write: Callable[[pb.Event], Awaitable[None]]
) -> None:
    """Write a generation's events as fast as the client reads them.

    A write waits for HTTP/2 flow control. Meanwhile the queue fills, and then the Engine buffers.
    """
    # The last item is the Engine's error, or None after a success.
    ready: asyncio.Queue[Event | Exception | None] = asyncio.Queue(_MAX_QUEUED_EVENTS)

    async def produce() -> None:
        try:
            async with aclosing(generated):
                async for event in generated:
                    await ready.put(event)
        except Exception as error:
            await ready.put(error)
        else:
            await ready.put(None)

    producer = asyncio.create_task(produce())
    try:
        while True:
            batch = [await ready.get(), *(ready.get_nowait() for _ in range(ready.qsize()))]
            for message in events(item for item in batch if isinstance(item, Event)):
                await write(message)
            if batch[-1] is None:
                return
            if isinstance(batch[-1], Exception):
                raise batch[-1]
    finally:
        producer.cancel()
        # An error's traceback holds this frame. A cycle would keep the request in memory.
        batch = []
        while not ready.empty():
            ready.get_nowait()


def embeddings(result: Embeddings) -> pb.EmbedResponse:
    message = pb.EmbedResponse(model=result.model, prompt_tokens=result.prompt_tokens)
    for vector in result.vectors:
        message.embeddings.add(values=vector.tolist())
    return message


def tokens(ids: Sequence[int]) -> pb.TokenizeResponse:
    """Copy the ids a slice at a time, since protobuf holds the GIL while it copies."""
    message = pb.TokenizeResponse()
    for start in range(0, len(ids), _TOKENS_PER_COPY):
        message.tokens.extend(ids[start : start + _TOKENS_PER_COPY])
    return message


def events(batch: Iterable[Event]) -> list[pb.Event]:
    """Convert events, merging a choice's consecutive deltas, as each message costs one write."""
    messages: list[pb.Event] = []
    last_by_choice: dict[int, pb.Event] = {}
    for message in map(_event, batch):
        if message is None:
            continue
        last = last_by_choice.get(message.choice)
        if last is None or not _merge(last, message):
            messages.append(message)
            last_by_choice[message.choice] = message
    return messages


def model(info: ModelInfo) -> pb.Model:
    return pb.Model(
        name=info.name,
        title=info.title,
        task=f"TASK_{info.task.upper()}",
        takes_images=info.takes_images,
        context=info.context,
        architecture=info.architecture,
        parameter_count=info.parameters,
        quant=info.quant,
        size_bytes=info.size_bytes,
        digest=info.digest,
        created_s=info.created,
        loaded=_loaded(info.loaded) if info.loaded else None,
    )


def description(details: ModelDetails) -> pb.DescribeModelResponse:
    return pb.DescribeModelResponse(
        model=model(details.info),
        takes_suffix=details.takes_suffix,
        reasons=details.reasons,
        adapter_count=details.adapters,
        metadata_json=to_json(dict(details.metadata), inf_nan_mode="null").decode(),
    )


def _event(event: Event) -> pb.Event | None:
    match event:
        case Text():
            text = pb.TextDelta(text=event.text, logprobs=map(_logprob, event.logprobs))
            return pb.Event(choice=event.choice, text=text)
        case Reasoning():
            return pb.Event(choice=event.choice, reasoning=pb.ReasoningDelta(text=event.text))
        case ToolCallPart():
            call = pb.ToolCallDelta(
                index=event.index, id=event.id, name=event.name, arguments_json=event.arguments
            )
            return pb.Event(choice=event.choice, tool_call=call)
        case Started():
            started = pb.Started(
                model=event.model,
                prompt_tokens=event.prompt_tokens,
                dropped_messages=event.dropped_messages,
                load_s=event.load_s,
            )
            return pb.Event(started=started)
        case Finished():
            finished = pb.Finished(
                finish_reason=_reason(event.reason), stop=event.stop, usage=_usage(event.usage)
            )
            return pb.Event(choice=event.choice, finished=finished)
    return None


def _merge(last: pb.Event, more: pb.Event) -> bool:
    """Append `more` to `last` if both are deltas of one kind, and return whether they were."""
    match last.WhichOneof("kind"), more.WhichOneof("kind"):
        case "text", "text":
            last.text.text += more.text.text
            last.text.logprobs.extend(more.text.logprobs)
        case "reasoning", "reasoning":
            last.reasoning.text += more.reasoning.text
        case "tool_call", "tool_call" if last.tool_call.index == more.tool_call.index:
            last.tool_call.arguments_json += more.tool_call.arguments_json
        case _:
            return False
    return True


def _choice(choice: Choice) -> pb.Choice:
    return pb.Choice(
        text=choice.text,
        reasoning=choice.reasoning,
        tool_calls=[
            pb.ToolCall(id=call.id, name=call.name, arguments_json=call.arguments)
            for call in choice.tool_calls
        ],
        finish_reason=_reason(choice.reason),
        stop=choice.stop,
    )


def _reason(reason: str) -> str:
    return f"FINISH_REASON_{reason.upper()}"


def _logprob(logprob: Logprob) -> pb.Logprob:
    return pb.Logprob(
        token=logprob.token,
        piece=logprob.piece,
        logprob=logprob.logprob,
        alternatives=map(_logprob, logprob.top),
    )


def _usage(usage: Usage) -> pb.Usage:
    known = pb.Usage.DESCRIPTOR.fields_by_name
    return pb.Usage(**{name: value for name, value in asdict(usage).items() if name in known})


def _loaded(loaded: Loaded) -> pb.Loaded:
    return pb.Loaded(
        backend=loaded.backend,
        device=loaded.device,
        on_gpu=loaded.on_gpu,
        cache_tokens=loaded.cache_tokens,
        sequences=loaded.sequences,
        memory_bytes=loaded.memory_bytes,
        expires_s=loaded.expires,
        gpu_bytes=loaded.gpu_bytes,
        reason=loaded.reason,
    )
