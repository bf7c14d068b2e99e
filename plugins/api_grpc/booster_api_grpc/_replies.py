"""From the Engine's answers, events and models to the schema's messages."""

from collections.abc import AsyncGenerator, Iterable, Sequence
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

_TOKENS_AT_ONCE = 65536


async def answer(generated: AsyncGenerator[Event, None]) -> pb.Answer:
    """Logprobs go into the message as they come, or each garbage collection would walk them."""
    message, seen = pb.Answer(), []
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
    message.model, message.dropped_messages = whole.model, whole.dropped_messages
    message.usage.CopyFrom(_usage(whole.usage))
    return message


def embeddings(result: Embeddings) -> pb.EmbedResponse:
    message = pb.EmbedResponse(model=result.model, prompt_tokens=result.prompt_tokens)
    for vector in result.vectors:
        message.embeddings.add(values=vector.tolist())
    return message


def tokens(ids: Sequence[int]) -> pb.TokenizeResponse:
    """A slice at a time, since protobuf holds the GIL while it copies."""
    message = pb.TokenizeResponse()
    for start in range(0, len(ids), _TOKENS_AT_ONCE):
        message.tokens.extend(ids[start : start + _TOKENS_AT_ONCE])
    return message


def events(batch: Iterable[Event]) -> list[pb.Event]:
    """Each message is a write of its own, so pieces that are ready together are joined."""
    messages: list[pb.Event] = []
    latest: dict[int, pb.Event] = {}
    for message in filter(None, map(_event, batch)):
        last = latest.get(message.choice)
        if last is None or not _join(last, message):
            messages.append(message)
            latest[message.choice] = message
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


def _join(last: pb.Event, more: pb.Event) -> bool:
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
