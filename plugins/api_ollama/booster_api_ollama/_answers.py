"""Answers chat and generate."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from starlette.requests import Request
from starlette.responses import Response

from booster_core import Answer, Engine, Event, Finished, InvalidRequest, Logprob, Started, Text

from ._durations import keep_alive_s
from ._models.names import without_defaults
from ._requests import Question
from ._wire import Json, json_response, lines_response, looking_for, read_body, timestamp

_THINKING_MARKS = ("enable_thinking", "<think>", "<|channel|>")


async def answer(engine: Engine, kind: type[Question], request: Request) -> Response:
    began = time.perf_counter()
    body = await read_body(request, kind)
    with looking_for(body.model):
        info = await engine.model(name := without_defaults(body.model))
        reply = _Reply(body, body.model or info.name, began)
        body.refuse_unsupported()
        if body.is_empty:
            return json_response(reply.last("", await _load_or_unload(engine, name, body)))
        if body.think is False:
            await _refuse_if_it_thinks(engine, name)
        events = engine.generate(body.request(info))
        try:
            if body.stream:
                return await lines_response(reply.lines(events))
            return json_response(await reply.whole(events))
        except InvalidRequest as error:
            if error.field == "history_tokens":
                raise InvalidRequest(f"context: {error.problem}", "context") from None
            raise


async def _load_or_unload(engine: Engine, name: str, body: Question) -> str:
    seconds = keep_alive_s(body.keep_alive)
    if seconds == 0:
        await engine.unload(name)
        return "unload"
    await engine.load(name, context=body.parameters().context, keep_alive_s=seconds)
    return "load"


async def _refuse_if_it_thinks(engine: Engine, model: str) -> None:
    """`think: false` asks for nothing only of a model that would not think anyway."""
    details = await engine.describe(model)
    template = details.info.preset.template or details.metadata.get("tokenizer.chat_template", "")
    if any(mark in str(template) for mark in _THINKING_MARKS):
        raise InvalidRequest(
            "this server cannot turn this model's thinking off; leave think out", "think"
        )


class _Reply:
    def __init__(self, body: Question, model: str, began: float) -> None:
        self._body = body
        self._model = model
        self._began = began

    async def lines(self, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Json | None, None]:
        async with aclosing(events):
            async for event in events:
                match event:
                    case Started():
                        started = event
                        yield None
                    case Text():
                        yield self._part(event.text) | _logprobs(event.logprobs)
                    case Finished():
                        yield self.last("", event.reason) | self._totals(started, event)

    async def whole(self, events: AsyncGenerator[Event, None]) -> Json:
        async with aclosing(events):
            seen = [event async for event in events]
        started = next(event for event in seen if isinstance(event, Started))
        finished = next(event for event in seen if isinstance(event, Finished))
        choice = Answer.gather(seen).choices[0]
        totals = self._totals(started, finished)
        return self.last(choice.text, choice.reason) | totals | _logprobs(choice.logprobs)

    def last(self, text: str, reason: str) -> Json:
        return self._part(text) | {"done": True, "done_reason": reason}

    def _part(self, text: str) -> Json:
        head = {"model": self._model, "created_at": timestamp(time.time())}
        return head | self._body.text_field(text) | {"done": False}

    def _totals(self, started: Started, finished: Finished) -> Json:
        usage = finished.usage
        extras = {
            "context": finished.tokens,
            "dropped_messages": started.dropped_messages,
            "warnings": self._body.parameters().warnings,
        }
        return {key: value for key, value in extras.items() if value} | {
            "total_duration": _nanoseconds(time.perf_counter() - self._began),
            "load_duration": _nanoseconds(started.load_s),
            "prompt_eval_count": usage.prompt_tokens,
            "prompt_eval_cached_count": usage.cached_tokens,
            "prompt_eval_duration": _nanoseconds(usage.prompt_s),
            "eval_count": usage.output_tokens,
            "eval_duration": _nanoseconds(usage.output_s),
        }


def _nanoseconds(seconds: float) -> int:
    """Never 0, since clients divide by it."""
    return max(1, round(seconds * 1e9))


def _logprobs(logprobs: Sequence[Logprob], key: str = "logprobs") -> Json:
    entries = [
        {
            "token": one.piece.decode(errors="replace"),
            "logprob": max(one.logprob, -9999.0),  # JSON has no infinity
            "bytes": list(one.piece),
            **_logprobs(one.top, "top_logprobs"),
        }
        for one in logprobs
    ]
    return {key: entries} if entries else {}
