"""The Engine for models on this machine."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any, Self

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.engine import Engine, ModelDetails, ModelInfo, ModelStats, as_request
from .._contracts.events import Event, Finished, Started
from .._contracts.request import GenerateRequest, ModelRequest
from .._contracts.settings import ModelSettings
from .._errors import BoosterError, DeadlineExceeded, InvalidRequest, ModelNotFound, Unavailable
from .._models.library import LocalLibrary
from .._models.model_file import Task
from .._models.store import Store
from .._validation import parse_request
from .._worker.protocol import Ask, Generate
from .describing import Describer
from .directory import Directory, Served
from .fetching import with_fetched_images
from .presets import as_asked, with_preset
from .process import WorkerProcess
from .residency import Residency
from .router import Router
from .runner import Runner

ModelSpec = ModelSettings | str | os.PathLike[str]
KEEP_ALIVE_S = 300
_LATE = "the request's deadline passed before its answer was complete"
_KINDS = {"generate": "a chat or completion", "embed": "an embedding", "rerank": "a reranking"}


class LocalEngine(Engine):
    """Runs each model in a process of its own, from `async with` to the end of that block.

    A model is a GGUF path, a stored name or a ModelSettings. These load at once and stay, and the
    first is the default. Settings with one name are pods of one model, and share its load.

    Any other stored model loads when it is named, with the ModelSettings fields in `defaults`, and
    unloads after `keep_alive_s` idle. When all together would take more than `memory_mb`, or than
    the machine has, an idle one of either kind makes room.
    """

    def __init__(
        self,
        *models: ModelSpec,
        defaults: Mapping[str, Any] | None = None,
        keep_alive_s: float = KEEP_ALIVE_S,
        memory_mb: int | None = None,
    ) -> None:
        self._settings = [
            model if isinstance(model, ModelSettings) else ModelSettings(model=os.fspath(model))
            for model in models
        ]
        self._defaults = defaults or {}
        self._keep_alive_s = keep_alive_s
        self._budget_bytes = None if memory_mb is None else memory_mb << 20
        self._store = Store()
        self.library = LocalLibrary(
            self._store,
            lambda name: self._running().find(name, catch_all=False).stored,
            self._drop_outdated,
            lambda name: self._running().check_free(name),
        )
        self._router, self._describer = Router(), Describer()
        self._directory: Directory | None = None

    async def __aenter__(self) -> Self:
        if self._directory is not None:
            raise RuntimeError("this engine is running already")
        self._directory = Directory(self._settings, self._defaults, self._store)
        self._residency = Residency(self._budget_bytes)
        try:
            given = [(served, await self._runners(served)) for served in self._directory.given()]
            runners = self._residency.runners.values()
            self._residency.planned_threads = sum(r.settings.threads or 0 for r in runners)
            for served, pods in given:
                for runner in pods:
                    async with self._use(served, runner):
                        pass
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
        self._directory = None

    async def close(self) -> None:
        """Stop all models now. Unfinished and later requests get Unavailable."""
        if self._directory:
            await self._residency.close()

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        began = time.perf_counter()
        served, runner, request = await self._route(asked := as_request(request))
        late = DeadlineExceeded(_LATE)
        # They are the first to be dropped, and the caller counts only what it sent.
        added = () if request.history_tokens else served.stored.preset.messages
        examples = sum(message.role != "system" for message in added)
        runner.load += request.n
        must_wait = runner.leaving or not runner.holds(request.context or 0)
        try:
            async with self._use(served, runner, request, late) as (process, leave):
                load_s = time.perf_counter() - began if must_wait else 0.0
                with process.call(Generate(request)) as replies, as_asked(asked, request):
                    # The model is free once it has answered, however slowly that is read.
                    replies.when_over(request.n, leave)
                    if request.deadline is not None:
                        replies.abort_after(request.deadline - time.time(), late)
                    unfinished = request.n
                    while unfinished:
                        event = await replies.next()
                        if isinstance(event, Started):
                            dropped = max(event.dropped_messages - examples, 0)
                            event = replace(
                                event, model=served.name, load_s=load_s, dropped_messages=dropped
                            )
                        unfinished -= isinstance(event, Finished)
                        yield event
        finally:
            runner.load -= request.n

    async def check(self, request: GenerateRequest | str) -> None:
        served, runner, request = await self._route(asked := as_request(request))
        unhurried = request.model_copy(update={"deadline": None, "keep_alive_s": None})
        async with self._use(served, runner, unhurried) as (process, _):
            with as_asked(asked, request):
                await process.ask(Ask("check", request))

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        served, runner, request = await self._route(asked := as_request(request))
        async with self._use(served, runner, request) as (process, _):
            with as_asked(asked, request):
                count: int = await process.ask(Ask("count", request))
            return count

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        if not isinstance(request, EmbedRequest):
            texts = [request] if isinstance(request, str) else request
            request = parse_request(EmbedRequest, {"texts": texts})
        embeddings: Embeddings = await self._encode(request, "embed")
        return embeddings

    async def rerank(self, request: RerankRequest) -> Ranking:
        ranking: Ranking = await self._encode(request, "rerank")
        return ranking

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, not {type(text).__name__}")
        tokens: list[int] = await self._ask(model, Ask("frame" if framed else "tokenize", text))
        return tokens

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        pieces: list[bytes] = await self._ask(model, Ask("pieces", list(tokens)))
        return pieces

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        text: str = await self._ask(model, Ask("detokenize", list(tokens)))
        return text

    async def models(self) -> list[ModelInfo]:
        self._drop_outdated()
        infos = []
        for served in self._running().all():
            with suppress(BoosterError):  # a request that names a damaged one is told why
                infos.append(await self._info(served))
        return infos

    async def model(self, name: str | None = None) -> ModelInfo:
        return await self._info(self._find(name))

    async def describe(self, name: str | None = None) -> ModelDetails:
        served = self._find(name)
        return await self._describer.details(served, await self._info(served))

    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        fields = {"prompt": "", "model": name, "context": context, "keep_alive_s": keep_alive_s}
        served, runner, request = await self._route(parse_request(GenerateRequest, fields), None)
        async with self._use(served, runner, request):
            return await self._info(served)

    async def unload(self, name: str | None = None) -> None:
        served = self._find(name)
        for runner in (runners := self._existing(served)):
            runner.release(served.name)
        if stopping := [runner.stopping for runner in runners if runner.stopping]:
            await asyncio.wait(stopping)

    async def stats(self) -> list[ModelStats]:
        given = [runner for served in self._running().given() for runner in self._existing(served)]
        loaded = (runner for runner in self._residency.runners.values() if runner.loaded)
        pods = []
        for runner in dict.fromkeys([*given, *loaded]):
            try:
                pods.append(await runner.stats())
            except Unavailable:  # it has just ended
                pods.append(await runner.stats())
        return pods

    def _running(self) -> Directory:
        if self._directory is None:
            raise RuntimeError("use the engine inside `async with LocalEngine(...) as engine`")
        return self._directory

    def _find(self, name: str | None) -> Served:
        return self._running().find(name)

    def _existing(self, served: Served) -> list[Runner]:
        return [runner for key in served.keys if (runner := self._residency.runners.get(key))]

    async def _runners(self, served: Served) -> list[Runner]:
        trained = (await self._describer.file(served)).trained_context
        runners = self._residency.runners
        for key, pod in zip(served.keys, served.pods, strict=True):
            if key not in runners:
                if not served.is_given and trained and (pod.context or 0) > trained:
                    pod = pod.model_copy(update={"context": trained})
                runners[key] = Runner(served.name, pod)
        return self._existing(served)

    async def _find_for(self, name: str | None, task: Task | None) -> Served:
        """With no name, the first model that is made for the task."""
        served = self._find(name)
        if task is None or (made_for := (await self._describer.file(served)).task) == task:
            return served
        fit = [info.name for info in await self.models() if info.task == task]
        if fit and name in (None, "", "default"):
            return self._find(fit[0])
        advice = (
            f"name one of these: {', '.join(fit[:20])}" if fit else "get one with `booster pull`"
        )
        problem = f"{served.name} is {_KINDS[made_for]} model, but this needs {_KINDS[task]} model"
        raise InvalidRequest(f"{problem}; {advice}", "model")

    async def _route(
        self, request: GenerateRequest, task: Task | None = "generate"
    ) -> tuple[Served, Runner, GenerateRequest]:
        served = await self._find_for(request.model, task)
        request = await with_fetched_images(request, served.pods[0].image_hosts)
        runner = self._router.choose(await self._runners(served), request)
        settings, trained = runner.settings, (await self._describer.file(served)).trained_context
        request = with_preset(request, served.stored.preset, settings)
        if request.context:
            longest = max(trained or request.context, settings.context or 0)
            context = min(request.context, longest)
            if context > (settings.cache_tokens or context):
                raise InvalidRequest(
                    f"a context of {context} tokens is more than this model's cache of "
                    f"{settings.cache_tokens}; ask for less, or raise --cache-tokens",
                    "context",
                )
            request = request.model_copy(update={"context": context})
        return served, runner, request

    @asynccontextmanager
    async def _use(
        self,
        served: Served,
        runner: Runner,
        request: ModelRequest | None = None,
        late: BoosterError | None = None,
    ) -> AsyncIterator[tuple[WorkerProcess, Callable[[], None]]]:
        """Keeps the pod loaded to the end of the block, or until the function is called."""
        request, residency = request or ModelRequest(), self._residency
        context = request.context if isinstance(request, GenerateRequest) else None
        if not (runner.loaded or runner.settings.pod or runner.stays):
            runner.name = runner.pod = served.name
        # Set before the wait too, so that a load outlives a caller who gives up.
        usual_s = -1 if served.is_given else self._keep_alive_s
        runner.stays.setdefault(served.name, usual_s)
        left_s = None if request.deadline is None else request.deadline - time.time()
        try:
            if left_s is not None and left_s <= 0:
                raise TimeoutError
            async with asyncio.timeout(left_s):
                process = await residency.enter(runner, context or 0)
        except TimeoutError as error:
            raise late or error from None
        runner.stays.setdefault(served.name, usual_s)
        if request.keep_alive_s is not None:
            runner.stays[served.name] = request.keep_alive_s
        leave = cache(lambda: residency.leave(runner))  # only the first call counts
        try:
            yield process, leave
        finally:
            leave()

    async def _encode(self, request: EmbedRequest | RerankRequest, task: Task) -> Any:
        began, late = time.perf_counter(), DeadlineExceeded(_LATE)
        served = await self._find_for(request.model, task)
        runner = self._router.choose(await self._runners(served), request)
        runner.load += 1
        must_wait = runner.leaving or not runner.loaded
        try:
            async with self._use(served, runner, request, late) as (process, _):
                load_s = time.perf_counter() - began if must_wait else 0.0
                with process.call(Ask("encode", request)) as replies:
                    if request.deadline is not None:
                        replies.abort_after(request.deadline - time.time(), late)
                    return replace(await replies.next(), model=served.name, load_s=load_s)
        finally:
            runner.load -= 1

    async def _ask(self, model: str | None, question: Ask) -> Any:
        served, runner, _ = await self._route(GenerateRequest(prompt="", model=model), None)
        async with self._use(served, runner) as (process, _):
            return await process.ask(question)

    async def _info(self, served: Served) -> ModelInfo:
        in_use = (runner for runner in self._existing(served) if served.name in runner.stays)
        loaded = next(filter(None, (runner.describe() for runner in in_use)), None)
        return await self._describer.info(served, loaded)

    def _drop_outdated(self) -> None:
        """Unload the pods of models that have been removed or replaced."""
        directory = self._running()
        directory.forget()
        for key, runner in self._residency.runners.items():
            for name in list(runner.stays):
                with suppress(ModelNotFound):
                    if key in directory.find(name, catch_all=False).keys:
                        continue
                runner.release(name)
