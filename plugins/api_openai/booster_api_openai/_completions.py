"""This module serves the routes without a chat template: completions, and llama-server's infill.

A completion may have several prompts. Each becomes an Engine request, and they run side by side.
Their choices are numbered prompt by prompt, so choice `c` of prompt `p` has the index `p * n + c`.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    Answer,
    Choice,
    Engine,
    Event,
    Finished,
    GenerateRequest,
    InvalidRequest,
    Logprob,
    Started,
    Text,
    Usage,
    current_caller,
    large_json_response,
    offload,
    parse_request,
    read_ahead,
    read_json,
    server_sent,
)

from ._constraints import parse_constraint
from ._generation import GENERATION_FIELDS, CompletionBody, generation_fields
from ._parsing import ClosedObject, FieldPaths, Json, OpenObject, Unsupported, client_paths, invalid
from ._replies import Envelope, finite_logprob, sse_response, token_text

_INFILL_LIMIT_NAMES = ("n_predict", "max_tokens")


class TextCompletionBody(CompletionBody):
    """The body of `POST /v1/completions`."""

    unsupported: ClassVar[Unsupported] = {
        **CompletionBody.unsupported,
        "tools": [[]],
        "functions": [[]],
        "tool_choice": ["none", "auto"],
        "function_call": ["none", "auto"],
        "chat_template_kwargs": [{}],
    }

    prompt: Any
    suffix: str = ""
    logprobs: Any = None
    echo: bool = False
    best_of: int | None = None


async def completions(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:
        body, requests = await offload(_parse_completion, data, paths)
        completion = _Completion(engine, requests, echo=body.echo)
        if body.stream:
            return await sse_response(completion.stream(body.stream_options.include_usage))
        return await large_json_response(await completion.whole())


def _parse_completion(
    data: Json, paths: FieldPaths
) -> tuple[TextCompletionBody, list[GenerateRequest]]:
    body = TextCompletionBody.parse(data)
    logprobs = None if body.logprobs is False else body.logprobs
    if body.echo and logprobs is not None:
        raise invalid("echo", "logprobs of the prompt are not supported; leave out echo")
    paths["prompt_tokens"] = "prompt"
    # Clients send an empty suffix by default, also to models that cannot fill in the middle.
    shared = body.common_fields(data, paths) | {"logprobs": logprobs, "suffix": body.suffix or None}
    is_batch = isinstance(body.prompt, list) and body.prompt and not isinstance(body.prompt[0], int)
    prompts = body.prompt if is_batch else [body.prompt]
    if len(prompts) > 1:
        _check_batch_size(shared, len(prompts))
    requests: list[GenerateRequest] = []
    for prompt in prompts:
        if not isinstance(prompt, list):
            fields = shared | {"prompt": "" if prompt is None else prompt}
        elif body.suffix:
            raise invalid("suffix", "goes with a prompt of text, not of token ids")
        else:
            fields = shared | {"prompt_tokens": prompt}
        requests.append(parse_request(GenerateRequest, fields))
        if is_batch:
            current_caller().limits.check("choices", len(prompts) * requests[0].n, "prompt")
    if body.best_of not in (None, 1, requests[0].n):
        raise invalid("best_of", "is not supported; ask for n choices and pick one")
    return body, requests


def _check_batch_size(shared: Json, prompt_count: int) -> None:
    """Each prompt's request has its own copy of the settings, so the limits count every copy."""
    limits = current_caller().limits
    limits.check("choices", prompt_count, "prompt")
    settings = to_json(shared)
    try:
        limits.check_body(len(settings) * prompt_count)
        limits.check_json([settings.decode()] * prompt_count)
    except InvalidRequest as error:
        raise invalid("prompt", f"with the settings once for each prompt, {error}") from None


class _Completion:
    """Runs the requests of one body, and writes their events as one reply."""

    def __init__(self, engine: Engine, requests: list[GenerateRequest], *, echo: bool) -> None:
        self._engine = engine
        self._requests = requests
        self._echo = echo
        self._n = requests[0].n
        self._text_offsets: Counter[int] = Counter()

    async def stream(self, include_usage: bool) -> AsyncGenerator[bytes, None]:
        envelope = Envelope("cmpl", "text_completion", include_usage)
        finished: list[list[Finished]] = [[] for _ in self._requests]
        async with aclosing(_merged_events(self._engine, self._requests)) as events:
            async for prompt, event in events:
                first = prompt * self._n
                match event:
                    case Started():
                        envelope.start(event)
                        if echo := await self._echo_text(prompt):
                            for index in range(first, first + self._n):
                                yield envelope.chunk(self._choice(index, echo))
                                await asyncio.sleep(0)  # a long prompt takes a while to encode
                        else:
                            yield b""  # sends the headers
                    case Text():
                        choice = self._choice(first + event.choice, event.text, event.logprobs)
                        yield envelope.chunk(choice)
                    case Finished():
                        finished[prompt].append(event)
                        choice = self._choice(first + event.choice, "", reason=event.reason)
                        yield envelope.chunk(choice)
        yield envelope.last_chunks(finished)

    async def whole(self) -> Json:
        envelope = Envelope("cmpl", "text_completion")
        gathered: list[list[Event]] = [[] for _ in self._requests]
        # Logprobs are encoded as they arrive: millions of objects would slow garbage collection.
        tables: defaultdict[int, Json] = defaultdict(lambda: defaultdict(list))
        async with aclosing(_merged_events(self._engine, self._requests)) as events:
            async for prompt, event in events:
                if isinstance(event, Text) and event.logprobs:
                    index = prompt * self._n + event.choice
                    for name, column in self._logprobs_table(index, event.logprobs).items():
                        tables[index][name] += map(to_json, column)
                    event = replace(event, logprobs=())
                gathered[prompt].append(event)
        answers = [await offload(Answer.gather, each, size_bytes=len(each)) for each in gathered]
        choices: list[Json] = []
        for prompt, answer in enumerate(answers):
            echo = await self._echo_text(prompt)
            for index, choice in enumerate(answer.choices, prompt * self._n):
                choices.append(self._choice(index, echo + choice.text, reason=choice.reason))
        for index, table in tables.items():
            choices[index]["logprobs"] = table
        return envelope.whole(choices, answers)

    async def _echo_text(self, prompt: int) -> str:
        request = self._requests[prompt]
        if not self._echo:
            return ""
        if request.prompt_tokens:
            return await self._engine.detokenize(request.prompt_tokens, request.model)
        return request.prompt or ""

    def _choice(
        self, index: int, text: str, logprobs: Sequence[Logprob] = (), reason: str | None = None
    ) -> Json:
        wants_logprobs = self._requests[0].logprobs is not None
        table = self._logprobs_table(index, logprobs) if wants_logprobs else None
        return {"index": index, "text": text, "logprobs": table, "finish_reason": reason}

    def _logprobs_table(self, index: int, logprobs: Sequence[Logprob]) -> Json:
        offsets = []
        for entry in logprobs:
            offsets.append(self._text_offsets[index])
            # Offsets count characters, so UTF-8 continuation bytes are skipped.
            self._text_offsets[index] += sum(byte & 0xC0 != 0x80 for byte in entry.piece)
        return {
            "tokens": [token_text(entry) for entry in logprobs],
            "token_logprobs": [finite_logprob(entry) for entry in logprobs],
            "top_logprobs": [
                {token_text(top): finite_logprob(top) for top in (*entry.top, entry)}
                for entry in logprobs
            ],
            "text_offset": offsets,
        }


async def _merged_events(
    engine: Engine, requests: Sequence[GenerateRequest]
) -> AsyncGenerator[tuple[int, Event], None]:
    """Run the requests side by side, and yield each event with the index of its request.

    Events are held back until every request has started, so that a refusal of any prompt still
    gets its HTTP status.
    """
    if len(requests) == 1:  # the usual case needs no task and no queue
        async with aclosing(engine.generate(requests[0])) as events:
            async for event in events:
                yield 0, event
        return

    async def numbered(index: int) -> AsyncGenerator[tuple[int, Event], None]:
        async with aclosing(engine.generate(requests[index])) as events:
            async for event in events:
                yield index, event

    unstarted = len(requests)
    held = []
    async with aclosing(read_ahead(*map(numbered, range(len(requests))))) as batches:
        async for batch in batches:
            held += batch
            unstarted -= sum(isinstance(event, Started) for _, event in batch)
            if not unstarted:
                for pair in held:
                    yield pair
                held.clear()


class _ExtraFile(OpenObject):
    """One entry of `input_extra`: text from another file, as context."""

    text: str


class InfillBody(ClosedObject):
    """The body of `POST /infill`, which fills in the middle of a text."""

    other_fields = frozenset({*GENERATION_FIELDS, *_INFILL_LIMIT_NAMES, "id_slot"})

    input_prefix: str
    input_suffix: str
    input_extra: list[_ExtraFile] = Field(default=[], max_length=1024, fail_fast=True)
    prompt: str = ""
    response_format: Any = None
    stream: bool = False


async def infill(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:
        body, engine_request = await offload(_parse_infill, data, paths)
        if body.stream:
            return await sse_response(_stream_infill(engine, engine_request))
        answer = await engine.answer(engine_request)
    return JSONResponse(_infill_json(answer.model, answer.text, answer.choices[0], answer.usage))


def _parse_infill(data: Json, paths: FieldPaths) -> tuple[InfillBody, GenerateRequest]:
    body = InfillBody.parse(data)
    context = "".join(f"{extra.text}\n" for extra in body.input_extra)
    paths |= {"prompt": "input_prefix", "suffix": "input_suffix"}
    fields = generation_fields(data, _INFILL_LIMIT_NAMES, paths) | {
        "prompt": context + body.input_prefix + body.prompt,
        "suffix": body.input_suffix,
        "constraint": parse_constraint(data, body.response_format, "response_format", paths),
    }
    return body, parse_request(GenerateRequest, fields)


async def _stream_infill(engine: Engine, request: GenerateRequest) -> AsyncGenerator[bytes, None]:
    async with aclosing(engine.generate(request)) as events:
        async for event in events:
            match event:
                case Started():
                    model = event.model
                    yield b""  # sends the headers
                case Text():
                    yield server_sent({"content": event.text, "stop": False})
                case Finished():
                    yield server_sent(_infill_json(model, "", event, event.usage))


def _infill_json(model: str, text: str, end: Choice | Finished, usage: Usage) -> Json:
    stop_type = "word" if end.stop else "eos"
    return {
        "content": text,
        "model": model,
        "stop": True,
        "stop_type": "limit" if end.reason == "length" else stop_type,
        "stopping_word": end.stop or "",
        "tokens_evaluated": usage.prompt_tokens,
        "tokens_cached": usage.cached_tokens,
        "tokens_predicted": usage.output_tokens,
    }
