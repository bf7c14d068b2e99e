"""Tests that an engine wrapper keeps the contract of `Engine`."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from functools import partial

import numpy as np
import pytest

from .._contracts.embedding import EmbedRequest, RerankRequest
from .._contracts.engine import Engine
from .._contracts.errors import BoosterError, ContextExceeded, Unavailable
from .._contracts.events import Answer, Event, Started
from .._contracts.gate import CALLER, Caller
from .._contracts.request import GenerateRequest
from .._contracts.wrapper import EngineWrapperSetup
from .._hooks.registry import Offer
from ._recording_engine import RecordingEngine, events_of
from ._suite import Suite, fail, require, unfailing

_Wrap = Callable[[Engine], Engine]
_Check = Callable[[Engine, RecordingEngine], Awaitable[None]]
_Run = Callable[[_Check], None]
_FORWARD = "Subclass EngineWrapper, and pass on what you do not mean to change."
_ACLOSING = "Read it inside `async with aclosing(self.engine.generate(request)) as events`."


class EngineWrapperSuite(Suite):
    """Puts the wrapper around an Engine that gives fixed answers, so no model runs.

    The `options` must turn the wrapper on, and a filter must let `prompt` through.
    """

    _kind = "engine_wrapper"
    prompt = "Good morning."
    """The text of every request."""
    timeout_s = 10.0
    """A test that takes longer than this fails, since the wrapper seems to hang."""

    @pytest.fixture
    def wrap(self, _offer: Offer) -> _Wrap:
        """A function that puts a new wrapper around an Engine, for tests of your own."""

        def wrap(engine: Engine) -> Engine:
            options = _offer.parse_options(self.options)
            setup = EngineWrapperSetup(engine=engine, options=options, server_id="test")
            with unfailing("The factory", "The Engine is not up yet, so use it in `running`."):
                wrapper = _offer.factory(setup)
            if not isinstance(wrapper, Engine):
                fail(f"The factory must return an Engine, not {type(wrapper).__name__}.")
            require(wrapper is not engine, "It stayed off. Give `options` that turn it on.")
            return wrapper

        return wrap

    @pytest.fixture
    def _run(self, wrap: _Wrap) -> _Run:
        """Runs a check on a started wrapper and the Engine inside it, for the tenant `one`."""

        async def run(check: _Check) -> None:
            inner = RecordingEngine()
            wrapper = wrap(inner)
            async with self._in_time(), wrapper:
                with _calling("one"), unfailing("A call", _FORWARD):
                    await check(wrapper, inner)

        return lambda check: asyncio.run(run(check))

    def test_it_starts_and_stops_the_engine(self, wrap: _Wrap) -> None:
        demand = "Leave `__aenter__` and `__aexit__` to EngineWrapper, and override `running`."

        async def check() -> None:
            inner = RecordingEngine()
            wrapper = wrap(inner)
            async with self._in_time(), wrapper as entered:
                require(inner.life == ["start"], f"It did not start the Engine once. {demand}")
                require(entered is wrapper, f"`async with` must give the wrapper. {demand}")
            require(inner.life[-1] == "stop", f"It did not stop the Engine. {demand}")
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                _, stray = await asyncio.wait(others, timeout=0.5)  # cancelled ones end here
                require(not stray, f"{stray} outlived it. Cancel tasks when `running` is left.")

        asyncio.run(check())

    def test_closing_it_closes_the_engine(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            await wrapper.close()
            require("close" in inner.life, "Shutdown would hang. Call `await super().close()`.")
            await wrapper.close()

        _run(check)

    def test_events_pass_through(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            await _require_answer(wrapper, self._request(n=2))

        _run(check)

    def test_a_string_is_taken_as_a_request(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            with unfailing("generate(text)", "Begin with `request = GenerateRequest.of(request)`."):
                await wrapper.answer(self.prompt)
            with unfailing("embed(texts)", "Begin with `request = EmbedRequest.of(request)`."):
                await wrapper.embed([self.prompt])

        _run(check)

    def test_answers_at_the_same_time_stay_apart(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            requests = [self._request(n=n) for n in (1, 2, 3)]
            all_events = await asyncio.gather(*(_events(wrapper, each) for each in requests))
            for request, events in zip(requests, all_events, strict=True):
                require(
                    _is_answer(events, request),
                    "Answers at the same time were mixed up. Keep no request's state on self.",
                )

        _run(check)

    def test_results_pass_through(self, _run: _Run) -> None:
        request = self._request()
        reranking = RerankRequest(query=self.prompt, documents=(self.prompt, self.prompt))
        calls: dict[str, Callable[[Engine], Awaitable[object]]] = {
            "check": lambda engine: engine.check(request),
            "count_tokens": lambda engine: engine.count_tokens(request),
            "render_prompt": lambda engine: engine.render_prompt(request),
            "rerank": lambda engine: engine.rerank(reranking),
            "tokenize": lambda engine: engine.tokenize(self.prompt),
            "pieces": lambda engine: engine.pieces([72, 105]),
            "detokenize": lambda engine: engine.detokenize([72, 105]),
            "model": lambda engine: engine.model(),
            "describe": lambda engine: engine.describe(),
            "fit": lambda engine: engine.fit(),
            "load": lambda engine: engine.load(),
            "unload": lambda engine: engine.unload(),
            "stats": lambda engine: engine.stats(),
        }

        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            for name, call in calls.items():
                found, expected = await call(wrapper), await call(inner)
                require(found == expected, f"`{name}` gave {found!r}, not {expected!r}. {_FORWARD}")
            texts = EmbedRequest(texts=(self.prompt, self.prompt))
            vectors = (await wrapper.embed(texts)).vectors
            is_same = np.array_equal(vectors, (await inner.embed(texts)).vectors)
            require(is_same, f"`embed` changed the vectors. {_FORWARD}")
            is_listed = await inner.model() in await wrapper.models()
            require(is_listed, f"`models` left out the Engine's model. {_FORWARD}")

        _run(check)

    def test_deleted_text_is_forgotten(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            await wrapper.forget(["a record"])
            require(
                "a record" in inner.forgotten,
                "Deleted text would stay in the caches. Call `await super().forget(records)`.",
            )

        _run(check)

    def test_a_refusal_passes_through(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            inner.error = ContextExceeded("the prompt is too long")
            async with aclosing(wrapper.generate(self._request())) as events:
                await _require_error("The first step of generate", anext(events, None), inner.error)
            for name, call in self._calls(wrapper, "one").items():
                await _require_error(name, call(), inner.error)

        _run(check)

    def test_an_error_within_an_answer_passes_through(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            inner.error, inner.good_events = Unavailable("the worker died"), 3
            await _require_error("generate", _events(wrapper, self._request()), inner.error)

        _run(check)

    def test_closing_an_answer_stops_the_work(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            inner.stalls, inner.good_events = True, 3
            async with aclosing(wrapper.generate(self._request())) as events:
                await anext(events)
            require(not inner.open_generations, f"It left the Engine's answer open. {_ACLOSING}")

        _run(check)

    def test_cancelling_an_answer_stops_the_work(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            inner.stalls, inner.good_events = True, 3
            task = asyncio.create_task(_events(wrapper, self._request()))
            await inner.has_stalled.wait()
            task.cancel()
            await asyncio.wait([task])
            require(task.cancelled(), "It swallowed a cancellation. Raise CancelledError again.")
            require(not inner.open_generations, f"It left the Engine's answer open. {_ACLOSING}")

        _run(check)

    def test_each_tenants_request_reaches_the_engine_as_its_own(self, _run: _Run) -> None:
        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            for tenant in "one", "other":
                for name, call in self._calls(wrapper, tenant).items():
                    inner.requests.clear()
                    with _calling(tenant):
                        await call()
                    require(
                        inner.requests,
                        f"`{name}` answered without the Engine. Keep what you cache apart by "
                        "request.tenant.",
                    )
                    for request, caller in inner.requests:
                        require(
                            request.tenant.partition("/")[0] == caller.tenant == tenant,
                            f"`{name}` lost the tenant, so keys would share cached prompts. Change "
                            "a request with `model_copy(update=...)`, in the caller's own task.",
                        )

        _run(check)

    def test_a_request_keeps_its_deadline_and_its_privacy(self, _run: _Run) -> None:
        deadline = time.time() + 3600

        async def check(wrapper: Engine, inner: RecordingEngine) -> None:
            await wrapper.answer(self._request(deadline=deadline, store=False, record="a record"))
            request = inner.requests[-1][0]
            require(
                isinstance(request, GenerateRequest)
                and (request.store, request.record) == (False, "a record")
                and request.deadline is not None
                and request.deadline <= deadline,
                "It lost `deadline`, `store` or `record`. Use `model_copy(update=...)`.",
            )

        _run(check)

    def test_it_stacks(self, wrap: _Wrap) -> None:
        async def check() -> None:
            inner = RecordingEngine()
            stack = wrap(wrap(inner))
            async with self._in_time(), stack:
                with _calling("one"), unfailing("A stack of two", "Keep no state in globals."):
                    await _require_answer(stack, self._request())
            life = [step for step in inner.life if step != "close"]
            require(life == ["start", "stop"], f"In a stack of two, the Engine's life was {life}.")

        asyncio.run(check())

    def _request(self, tenant: str = "one", **fields: object) -> GenerateRequest:
        return GenerateRequest.of(self.prompt).model_copy(update={"tenant": tenant, **fields})

    def _calls(self, engine: Engine, tenant: str) -> dict[str, Callable[[], Awaitable[object]]]:
        """The calls that take a request, by name."""
        request, texts = self._request(tenant), (self.prompt,)
        reranking = RerankRequest(query=self.prompt, documents=texts, tenant=tenant)
        return {
            "generate": partial(_events, engine, request),
            "answer": partial(engine.answer, self._request(tenant, n=2)),
            "check": partial(engine.check, request),
            "embed": partial(engine.embed, EmbedRequest(texts=texts, tenant=tenant)),
            "rerank": partial(engine.rerank, reranking),
        }

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.timeout_s):
                yield
        except TimeoutError:
            fail("It hangs. Yield Started as soon as it comes, and have `running` end when left.")


@contextmanager
def _calling(tenant: str) -> Iterator[None]:
    token = CALLER.set(Caller(tenant=tenant, request_id="test", operation="POST /test"))
    try:
        yield
    finally:
        CALLER.reset(token)


async def _events(engine: Engine, request: GenerateRequest) -> list[Event]:
    async with aclosing(engine.generate(request)) as events:
        return [event async for event in events]


def _is_answer(events: list[Event], request: GenerateRequest) -> bool:
    """A wrapper may hold text back and cut it differently, so whole answers are compared."""
    expected = events_of(request)
    has_both_ends = events[:1] == expected[:1] and events[-1:] == expected[-1:]
    return has_both_ends and Answer.gather(events) == Answer.gather(expected)


async def _require_answer(engine: Engine, request: GenerateRequest) -> None:
    events = await _events(engine, request)
    starts = [place for place, event in enumerate(events) if isinstance(event, Started)]
    require(starts == [0], "Yield Started once, and first. Frontends wait for it.")
    require(
        _is_answer(events, request),
        f"It changed the answer to {events}. Yield every kind of event, also those that you do "
        "not know.",
    )


async def _require_error(name: str, call: Awaitable[object], error: BoosterError) -> None:
    try:
        outcome = await call
    except BoosterError as raised:
        outcome = raised
    require(
        type(outcome) is type(error),
        f"{name} gave {outcome!r} where the Engine raised {error!r}. Let errors pass, and yield "
        "nothing before the Engine's Started.",
    )
