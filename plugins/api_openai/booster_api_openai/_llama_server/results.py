"""Writes the events of a completion as llama-server's results, whole or as a stream."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from pydantic_core import to_json

from booster_core import (
    Engine,
    Finished,
    GenerateRequest,
    Logprob,
    Started,
    Text,
    Usage,
    server_sent,
)

from .._parsing import Json
from .._prompts import merged_events
from .._replies import finite_logprob, token_text


class Results:
    """Runs the requests of one body. `wanted_fields` is its `response_fields`."""

    def __init__(
        self, engine: Engine, requests: Sequence[GenerateRequest], wanted_fields: Sequence[str]
    ) -> None:
        self._engine, self._requests, self._wanted_fields = engine, requests, wanted_fields
        self._n = requests[0].n
        self._started: dict[int, Started] = {}

    async def stream(self) -> AsyncGenerator[bytes, None]:
        async with aclosing(merged_events(self._engine, self._requests)) as events:
            async for prompt, event in events:
                match event:
                    case Started():
                        self._started[prompt] = event
                        yield b""  # sends the headers
                    case Text():
                        index = prompt * self._n + event.choice
                        chunk = {"index": index, "content": event.text, "stop": False}
                        if event.logprobs:
                            chunk["completion_probabilities"] = _probabilities(event.logprobs)
                        yield server_sent(chunk)
                    case Finished():
                        yield server_sent(self._selected(self._result(prompt, event)))

    async def whole(self) -> Json | list[Json]:
        """One result, or a list if there are several."""
        texts: defaultdict[int, list[str]] = defaultdict(list)
        probabilities: defaultdict[int, list[bytes]] = defaultdict(list)  # encoded as they arrive
        results: dict[int, Json] = {}
        async with aclosing(merged_events(self._engine, self._requests)) as events:
            async for prompt, event in events:
                match event:
                    case Started():
                        self._started[prompt] = event
                    case Text():
                        index = prompt * self._n + event.choice
                        texts[index].append(event.text)
                        probabilities[index] += map(to_json, _probabilities(event.logprobs))
                    case Finished():
                        index = prompt * self._n + event.choice
                        result = self._result(prompt, event) | {"content": "".join(texts[index])}
                        if probabilities[index]:
                            result["completion_probabilities"] = probabilities[index]
                        results[index] = self._selected(result)
        return results[0] if len(results) == 1 else [results[index] for index in sorted(results)]

    def _result(self, prompt: int, end: Finished) -> Json:
        """A choice's last chunk, which is its whole result but for the content."""
        request, started, usage = self._requests[prompt], self._started[prompt], end.usage
        stop_type = "word" if end.stop else "eos"
        n_predict = 0 if request.prefill_only else request.max_tokens or -1
        fills_context = usage.prompt_tokens + usage.output_tokens == started.context
        return {
            "index": prompt * self._n + end.choice,
            "content": "",
            "tokens": list(end.tokens[usage.prompt_tokens :]),
            "model": started.model,
            "stop": True,
            "stop_type": "limit" if end.reason == "length" else stop_type,
            "stopping_word": end.stop or "",
            "truncated": started.truncated or (fills_context and end.reason == "length"),
            "tokens_evaluated": usage.prompt_tokens,
            "tokens_cached": usage.cached_tokens,
            "tokens_predicted": usage.output_tokens,
            "generation_settings": {"n_ctx": started.context, "n_predict": n_predict},
            "timings": _timings(usage),
        }

    def _selected(self, result: Json) -> Json:
        """Each wanted field, under its whole path, such as `timings/prompt_n`, if it exists."""
        if not self._wanted_fields:
            return result
        paths = dict(result)
        for name, value in result.items():
            if isinstance(value, dict):
                paths |= {f"{name}/{inner}": member for inner, member in value.items()}
        return {path: paths[path] for path in self._wanted_fields if path in paths}


def _timings(usage: Usage) -> Json:
    timings: Json = {"cache_n": usage.cached_tokens}
    for phase, tokens, took_s in (
        ("prompt", usage.prompt_tokens - usage.cached_tokens, usage.prompt_s),
        ("predicted", usage.output_tokens, usage.output_s),
    ):
        timings |= {
            f"{phase}_n": tokens,
            f"{phase}_ms": 1000 * took_s,
            f"{phase}_per_token_ms": 1000 * took_s / tokens if tokens else 0.0,
            f"{phase}_per_second": tokens / took_s if took_s else 0.0,
        }
    return timings


def _probabilities(logprobs: Sequence[Logprob]) -> list[Json]:
    def entry(one: Logprob) -> Json:
        text, logprob = token_text(one), finite_logprob(one)
        return {"id": one.token, "token": text, "bytes": list(one.piece), "logprob": logprob}

    return [entry(one) | {"top_logprobs": [entry(top) for top in one.top]} for one in logprobs]
