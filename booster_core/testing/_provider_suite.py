"""Tests that a model provider keeps the contract of `ModelProvider`."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

import pytest

from .. import (
    EmbedRequest,
    Event,
    Finished,
    GenerateRequest,
    InvalidRequest,
    Message,
    ModelProvider,
    ModelProviderSetup,
    ProvidedModel,
    RerankRequest,
    Started,
    Text,
)
from .._hooks.registry import Offer
from .._models.names import fold_name
from ._suite import Suite, require, unfailing

Result = TypeVar("Result")
_TEXTS = ("A cat purrs.", "A dog barks.")
_TIMEOUT_S = 120


class ModelProviderSuite(Suite):
    """Asks each of the provider's models for its own kind of work."""

    _kind = "model_provider"

    @pytest.fixture
    def provider(self, _offer: Offer) -> ModelProvider:
        """A newly made provider, which is not running, for tests of your own."""
        setup = ModelProviderSetup(options=_offer.parse_options(self.options))
        with unfailing("The factory", "It runs before the event loop does; connect in `running`."):
            made: ModelProvider = _offer.factory(setup)
        require(isinstance(made, ModelProvider), "The factory must return a ModelProvider.")
        return made

    def test_it_lists_models_with_names_of_their_own(self, provider: ModelProvider) -> None:
        models = _run(provider, lambda: asyncio.sleep(0, provider.models()))
        require(models, "It lists no model. Set `options` in the suite so that it has one.")
        names = {fold_name(model.name) for model in models} - {"", "default"}
        require(len(names) == len(models), "Give each model a name that no other has in any case.")

    def test_each_model_does_its_task(self, provider: ModelProvider) -> None:
        async def ask_all() -> None:
            for model in provider.models():
                if model.task == "generate":
                    await _check_answer(provider, model, choices=1)
                elif model.task == "embed":
                    found = await provider.embed(EmbedRequest(model=model.name, texts=_TEXTS))
                    is_right = found.vectors.shape[:-1] == (2,) and found.model == model.name
                    require(is_right, "Return one row for each text, and the model's name.")
                else:
                    asked = RerankRequest(model=model.name, query="What purrs?", documents=_TEXTS)
                    scores = (await provider.rerank(asked)).scores
                    is_right = len(scores) == 2 and all(0 <= score <= 1 for score in scores)
                    require(is_right, "Return one score from 0 to 1 for each document.")

        _run(provider, ask_all)

    def test_several_choices_all_finish_or_are_refused(self, provider: ModelProvider) -> None:
        async def ask_all() -> None:
            for model in _generating(provider):
                try:
                    await _check_answer(provider, model, choices=2)
                except InvalidRequest:
                    continue

        _run(provider, ask_all)

    def test_an_answer_that_is_closed_leaves_no_task(self, provider: ModelProvider) -> None:
        async def close_all() -> None:
            before = asyncio.all_tasks()
            for model in _generating(provider):
                async with aclosing(_ask(provider, model, choices=1)) as events:
                    await anext(events)
            if others := asyncio.all_tasks() - before:
                _, stray = await asyncio.wait(others, timeout=1)
                require(not stray, "A task outlives its answer. Cancel it in a `finally`.")

        _run(provider, close_all)


def _run(provider: ModelProvider, work: Callable[[], Awaitable[Result]]) -> Result:
    async def while_running() -> Result:
        async with asyncio.timeout(_TIMEOUT_S), provider.running():
            return await work()

    with unfailing("The provider", "It must answer a plain request for each model that it lists."):
        return asyncio.run(while_running())


def _generating(provider: ModelProvider) -> list[ProvidedModel]:
    return [model for model in provider.models() if model.task == "generate"]


def _ask(
    provider: ModelProvider, model: ProvidedModel, choices: int
) -> AsyncGenerator[Event, None]:
    question = Message(role="user", content="Count from one to twenty, in words.")
    request = GenerateRequest(model=model.name, messages=(question,), max_tokens=8, n=choices)
    return provider.generate(request)


async def _check_answer(provider: ModelProvider, model: ProvidedModel, choices: int) -> None:
    events = [event async for event in _ask(provider, model, choices)]
    starts = [event for event in events if isinstance(event, Started)]
    is_started = len(starts) == 1 and events[0] is starts[0] and starts[0].model == model.name
    require(is_started, "Yield one Started first, with the model's name as `models` gives it.")
    ends = [event for event in events if isinstance(event, Finished)]
    each_ends = sorted(end.choice for end in ends) == list(range(choices))
    require(each_ends, "Yield one Finished for each of the `n` choices, or refuse `n`.")
    for end in ends:
        later = events[events.index(end) + 1 :]
        is_last = not any(isinstance(one, Text) and one.choice == end.choice for one in later)
        require(is_last, "Finished must be the last event of its choice.")
    output_tokens = sum(end.usage.output_tokens for end in ends)
    require(
        0 < output_tokens <= 8 * choices, "Keep to `max_tokens`, and count the tokens in Usage."
    )
