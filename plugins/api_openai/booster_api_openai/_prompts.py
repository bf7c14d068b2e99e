"""A completion may have several prompts. Each becomes an Engine request, and they run side by side.

Their choices are numbered prompt by prompt, so choice `c` of prompt `p` has the index `p * n + c`.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from pydantic_core import to_json

from booster_core import (
    Engine,
    Event,
    GenerateRequest,
    InvalidRequest,
    Started,
    current_caller,
    parse_request,
    read_ahead,
)

from ._parsing import FieldPaths, Json, invalid


def parse_prompts(given: object, shared: Json, paths: FieldPaths) -> list[GenerateRequest]:
    """A request for each prompt of a text, token ids, or a list of either."""
    paths["prompt_tokens"] = "prompt"
    prompts = [given]
    if isinstance(given, list) and given and not isinstance(given[0], int):
        prompts = given
    if len(prompts) > 1:
        _check_batch_size(shared, len(prompts))
    requests: list[GenerateRequest] = []
    for prompt in prompts:
        if not isinstance(prompt, list):
            fields = shared | {"prompt": "" if prompt is None else prompt}
        elif shared.get("suffix"):
            raise invalid("suffix", "goes with a prompt of text, not of token ids")
        else:
            fields = shared | {"prompt_tokens": prompt}
        requests.append(parse_request(GenerateRequest, fields))
        if prompts is given:
            current_caller().limits.check("choices", len(prompts) * requests[0].n, "prompt")
    _check_scored_tokens(requests[0], sum(len(each.prompt_tokens or ()) for each in requests))
    return requests


def _check_scored_tokens(request: GenerateRequest, prompt_tokens: int) -> None:
    """A reply holds its prompts' logprobs once for each choice, at no cost to the model."""
    if request.prompt_logprobs is not None:
        count = prompt_tokens * (1 + request.prompt_logprobs) * request.n
        unit = "logprobs of prompts, with their alternatives and for all choices"
        current_caller().limits.check("token_ids", count, "prompt", unit=unit)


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


async def merged_events(
    engine: Engine, requests: Sequence[GenerateRequest]
) -> AsyncGenerator[tuple[int, Event], None]:
    """Run the requests side by side, and yield each event with the index of its request.

    Events are held back until every request has started, so that a refusal of any prompt still
    gets its HTTP status.
    """
    if len(requests) == 1:  # the usual case needs no task and no queue
        async with aclosing(engine.generate(requests[0])) as events:
            async for event in events:
                if isinstance(event, Started):
                    _check_scored_tokens(requests[0], event.prompt_tokens)
                yield 0, event
        return

    async def numbered(index: int) -> AsyncGenerator[tuple[int, Event], None]:
        async with aclosing(engine.generate(requests[index])) as events:
            async for event in events:
                yield index, event

    unstarted, prompt_tokens = len(requests), 0
    held = []
    async with aclosing(read_ahead(*map(numbered, range(len(requests))))) as batches:
        async for batch in batches:
            held += batch
            for _, event in batch:
                if isinstance(event, Started):
                    unstarted -= 1
                    prompt_tokens += event.prompt_tokens
                    _check_scored_tokens(requests[0], prompt_tokens)
            if not unstarted:
                for pair in held:
                    yield pair
                held.clear()
