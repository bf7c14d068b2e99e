"""Converts the Engine's results to the schema's messages, whole or as a stream of events."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TypeVar

from google.protobuf.message import Message
from pydantic_core import to_json

from booster_core import (
    Answer,
    Choice,
    Embeddings,
    Event,
    Finished,
    Logprob,
    ModelDetails,
    ModelInfo,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
    offload,
)

from . import inference_pb2 as pb

Reply = TypeVar("Reply", bound=Message)

_TOKENS_PER_COPY = 65536


def convert(kind: type[Reply], source: object, **given: object) -> Reply:
    """Make a message. A field that is not given is the attribute of that name, if there is one."""
    names = kind.DESCRIPTOR.fields_by_name
    return kind(**{name: getattr(source, name, None) for name in names} | given)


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
    message.usage.CopyFrom(convert(pb.Usage, whole.usage))
    return message


def embeddings(result: Embeddings) -> pb.EmbedResponse:
    message = convert(pb.EmbedResponse, result)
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
    loaded = convert(pb.Loaded, info.loaded, expires_s=info.loaded.expires) if info.loaded else None
    renamed = {"parameter_count": info.parameters, "created_s": info.created}
    return convert(pb.Model, info, task=f"TASK_{info.task.upper()}", loaded=loaded, **renamed)


def description(details: ModelDetails) -> pb.DescribeModelResponse:
    metadata = to_json(dict(details.metadata), inf_nan_mode="null").decode()
    renamed = {"adapter_count": details.adapters, "metadata_json": metadata}
    return convert(pb.DescribeModelResponse, details, model=model(details.info), **renamed)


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
            return pb.Event(started=convert(pb.Started, event))
        case Finished():
            usage = convert(pb.Usage, event.usage)
            finished = pb.Finished(finish_reason=_reason(event), stop=event.stop, usage=usage)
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
    calls = [convert(pb.ToolCall, one, arguments_json=one.arguments) for one in choice.tool_calls]
    return convert(pb.Choice, choice, tool_calls=calls, finish_reason=_reason(choice))


def _reason(end: Choice | Finished) -> str:
    return f"FINISH_REASON_{end.reason.upper()}"


def _logprob(logprob: Logprob) -> pb.Logprob:
    return pb.Logprob(
        token=logprob.token,
        piece=logprob.piece,
        logprob=logprob.logprob,
        alternatives=map(_logprob, logprob.top),
    )
