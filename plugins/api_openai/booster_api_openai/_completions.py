"""This module serves `POST /v1/completions`, which continues a text without a chat template.

With `echo` and `logprobs` it also scores the prompt, which is how evaluations rank given answers.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from pydantic import Field
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    Answer,
    Engine,
    Finished,
    GenerateRequest,
    Int,
    Logprob,
    PromptLogprobs,
    Started,
    Text,
    large_json_response,
    offload,
    read_json,
)

from ._generation import CompletionBody
from ._llama_server.settings import LLAMA_FIELDS, is_zero, with_llama_settings
from ._logprob_tables import count_characters, logprobs_table, vllm_entry
from ._parsing import FieldPaths, Json, Unsupported, client_paths, invalid
from ._prompts import merged_events, parse_prompts
from ._replies import Envelope, sse_response

_TOKENS_AT_ONCE = 256  # of a prompt's logprobs, which are encoded between other requests' work


class TextCompletionBody(CompletionBody):
    """The body of `POST /v1/completions`."""

    other_fields = CompletionBody.other_fields | LLAMA_FIELDS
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
    logprobs: Int | None = Field(default=None, ge=0, le=20)
    prompt_logprobs: Int | None = Field(default=None, ge=0, le=20)
    """vLLM's way to ask for the prompt's logprobs, which come as a list of their own."""
    echo: bool = False
    best_of: int | None = None

    @property
    def echoes_logprobs(self) -> bool:
        return self.echo and self.logprobs is not None


async def completions(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:
        body, requests = await offload(_parse_completion, data, paths)
        completion = _Completion(engine, body, requests)
        if body.stream:
            return await sse_response(completion.stream())
        return await large_json_response(await completion.whole())


def _parse_completion(
    data: Json, paths: FieldPaths
) -> tuple[TextCompletionBody, list[GenerateRequest]]:
    if data.get("logprobs") is False:
        data = data | {"logprobs": None}
    body = TextCompletionBody.parse(data)
    if body.stream and body.prompt_logprobs is not None:
        raise invalid("prompt_logprobs", "cannot be streamed; send echo and logprobs instead")
    if body.suffix and body.echoes_logprobs:
        raise invalid("echo", "with logprobs cannot go with a suffix; leave one of them out")
    shared = with_llama_settings(body.common_fields(data, paths), data, paths)
    if is_zero(shared["max_tokens"]):
        shared |= {"max_tokens": None, "prefill_only": True}
    wanted = [body.prompt_logprobs, body.logprobs if body.echo else None]
    shared |= {
        "logprobs": body.logprobs,
        "prompt_logprobs": max((count for count in wanted if count is not None), default=None),
        # Clients send an empty suffix by default, also to models that cannot fill in the middle.
        "suffix": body.suffix or None,
    }
    requests = parse_prompts(body.prompt, shared, paths)
    if body.best_of not in (None, 1, requests[0].n):
        raise invalid("best_of", "is not supported; ask for n choices and pick one")
    return body, requests


@dataclass(frozen=True)
class _Part:
    """The next piece of one choice. A stream has a chunk for each, and a whole reply joins them."""

    index: int
    text: str = ""
    logprobs: Json | None = None
    prompt_logprobs: Sequence[Json | None] = ()
    finish_reason: str | None = None


class _Completion:
    """Runs the requests of one body, and writes their events as one reply."""

    def __init__(
        self, engine: Engine, body: TextCompletionBody, requests: list[GenerateRequest]
    ) -> None:
        self._engine, self._body, self._requests = engine, body, requests
        self._n = requests[0].n
        self._envelope = Envelope("cmpl", "text_completion", body.includes_usage)
        self._text_offsets: Counter[int] = Counter()  # by choice
        # These are by prompt.
        self._ends: list[list[Finished]] = [[] for _ in requests]
        self._started: dict[int, Started] = {}
        self._scores: defaultdict[int, list[Logprob]] = defaultdict(list)

    async def stream(self) -> AsyncGenerator[bytes, None]:
        async with aclosing(self._parts()) as parts:
            async for part in parts:
                if part is None:
                    yield b""  # sends the headers
                else:
                    choice = _choice_json(part.index, part.text, part.logprobs, part.finish_reason)
                    yield self._envelope.chunk(choice)
        yield self._envelope.last_chunks(self._ends)

    async def whole(self) -> Json:
        texts: defaultdict[int, list[str]] = defaultdict(list)
        # Logprobs are encoded as they arrive: millions of objects would slow garbage collection.
        tables: defaultdict[int, Json] = defaultdict(lambda: defaultdict(list))
        vllm_lists: defaultdict[int, list[bytes]] = defaultdict(list)
        choices: dict[int, Json] = {}
        async with aclosing(self._parts()) as parts:
            async for part in parts:
                if part is None:
                    continue
                index = part.index
                texts[index].append(part.text)
                for name, column in (part.logprobs or {}).items():
                    tables[index][name] += map(to_json, column)
                vllm_lists[index] += map(to_json, part.prompt_logprobs)
                if part.finish_reason:
                    text = "".join(texts.pop(index))
                    choices[index] = _choice_json(
                        index, text, tables.get(index), part.finish_reason
                    )
                    if vllm_lists[index]:
                        choices[index]["prompt_logprobs"] = vllm_lists[index]
        answers = [Answer.gather([self._started[at], *ends]) for at, ends in enumerate(self._ends)]
        return self._envelope.whole([choices[index] for index in sorted(choices)], answers)

    async def _parts(self) -> AsyncGenerator[_Part | None, None]:
        """Yield the parts of all choices, and None when a prompt starts."""
        async with aclosing(merged_events(self._engine, self._requests)) as events:
            async for prompt, event in events:
                first = prompt * self._n
                match event:
                    case Started():
                        self._envelope.start(event)
                        self._started[prompt] = event
                        yield None
                    case PromptLogprobs():
                        self._scores[prompt] += event.logprobs
                    case Text():
                        yield self._part(first + event.choice, event.text, event.logprobs)
                    case Finished():
                        self._ends[prompt].append(event)
                        # Evaluations drop the last row as the answer's, even if it gave no text.
                        unwritten = event.logprobs if self._body.echo else ()
                        last = self._part(first + event.choice, "", unwritten)
                        yield replace(last, finish_reason=event.reason)
                if isinstance(event, Started | PromptLogprobs) and self._is_prompt_ready(prompt):
                    for part in self._prompt_parts(prompt, await self._echo_text(prompt)):
                        yield part
                        await asyncio.sleep(0)  # a long prompt takes a while to encode

    def _is_prompt_ready(self, prompt: int) -> bool:
        if self._requests[prompt].prompt_logprobs is None:
            return self._body.echo
        return len(self._scores[prompt]) == self._started[prompt].prompt_tokens

    async def _echo_text(self, prompt: int) -> str:
        request = self._requests[prompt]
        if not self._body.echo:
            return ""
        if request.prompt_tokens:
            return await self._engine.detokenize(request.prompt_tokens, request.model)
        return request.prompt or ""

    def _prompt_parts(self, prompt: int, echo: str) -> Iterator[_Part]:
        """What each choice has of its prompt: the echo, and then the logprobs in slices."""
        body, scores = self._body, self._scores.pop(prompt, [])
        # The tokenizer may have put BOS or a space before the text. They get the offset 0 too.
        first_offset = len(echo) - count_characters(scores)
        for index in range(prompt * self._n, (prompt + 1) * self._n):
            if body.echo:
                yield self._part(index, echo, ())
                self._text_offsets[index] = first_offset
            for start in range(0, len(scores), _TOKENS_AT_ONCE):
                some = scores[start : start + _TOKENS_AT_ONCE]
                part = self._part(index, "", some if body.echo else ())
                entries: list[Json | None] = []
                if body.prompt_logprobs is not None:
                    entries += [vllm_entry(one, body.prompt_logprobs) for one in some]
                # Nothing predicts the first token.
                if start == 0 and entries:
                    entries[0] = None
                if start == 0 and part.logprobs and body.echo:
                    part.logprobs["token_logprobs"][0] = part.logprobs["top_logprobs"][0] = None
                yield replace(part, prompt_logprobs=entries)

    def _part(self, index: int, text: str, logprobs: Sequence[Logprob]) -> _Part:
        if self._body.logprobs is None:
            return _Part(index, text)
        table = logprobs_table(logprobs, self._text_offsets[index], self._body.logprobs)
        self._text_offsets[index] += count_characters(logprobs)
        return _Part(index, text, table)


def _choice_json(index: int, text: str, logprobs: Json | None, reason: str | None) -> Json:
    return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}
