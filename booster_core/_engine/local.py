"""The Engine for models on this machine."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Collection, Coroutine, Hashable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, Self

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.engine import (
    Engine,
    ModelDetails,
    ModelFit,
    ModelInfo,
    ModelStats,
)
from .._contracts.events import Event
from .._contracts.gate import current_caller
from .._contracts.request import GenerateRequest, ModelRequest
from .._contracts.settings import ModelSettings
from .._errors import BoosterError, InvalidRequest, ModelNotFound
from .._models.library import LocalLibrary
from .._models.model_file import Task
from .._models.store import Store
from .._prefixes.origin import Origin, record_label
from .._validation import parse_request
from .._worker.protocol import Ask, Question
from .describing import Describer
from .directory import Directory, Served
from .erasing import Eraser
from .fetching import with_fetched_images
from .presets import as_asked, with_preset
from .recovery import MOST_REQUEUES, WorkerDied
from .residency import Residency
from .router import Router
from .runner import Runner
from .seat import Seat

ModelSpec = ModelSettings | str | os.PathLike[str]
KEEP_ALIVE_S = 300
_STORE_LOOK_S = 30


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
            lambda name: self._running().find_listed(name, catch_all=False).stored,
            self._note_change,
            lambda name: self._running().check_free(name),
            self._catch_up,
        )
        self._chores: set[asyncio.Task[None]] = set()
        self._router, self._describer = Router(), Describer()
        self._directory: Directory | None = None

    async def __aenter__(self) -> Self:
        if self._directory is not None:
            raise RuntimeError("this engine is running already")
        self._directory = Directory(self._settings, self._defaults, self._store)
        self._residency = Residency(self._budget_bytes)
        self._eraser = Eraser(self._settings, self._directory.defaults, self._residency.runners)
        try:
            await asyncio.to_thread(self._eraser.upkeep.begin)
            self._start_chore(self._eraser.upkeep.keep_expiring())
            self._start_chore(self._follow_the_store())
            given = [
                (served, await self._runners(served)) for served in await self._directory.given()
            ]
            runners = self._residency.runners.values()
            self._residency.planned_threads = sum(r.settings.threads or 0 for r in runners)
            for served, pods in given:
                for runner in pods:
                    async with self._seat(served, runner).use(ModelRequest()):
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
            for chore in self._chores:
                chore.cancel()
            await self._residency.close()
            await asyncio.gather(*self._chores, return_exceptions=True)

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        """A request that has not started outlives its worker, and joins another's queue."""
        asked, began = GenerateRequest.of(request), time.perf_counter()
        self._running()
        self._eraser.origins.add(origin := Origin.of(asked))
        for requeues in range(MOST_REQUEUES + 1):
            seat, request = await self._route(asked)
            self._eraser.label(origin, seat.served)
            with as_asked(asked, request):
                if requeues:
                    await seat.vet(request)
                has_started = False
                try:
                    async with aclosing(seat.events(request, origin, began)) as events:
                        async for event in events:
                            has_started = True
                            yield event
                    return
                except WorkerDied:
                    if has_started or requeues == MOST_REQUEUES:
                        raise

    async def check(self, request: GenerateRequest | str) -> None:
        seat, request = await self._route(asked := GenerateRequest.of(request))
        unhurried = request.model_copy(update={"deadline": None, "keep_alive_s": None})
        with as_asked(asked, request):
            await seat.ask(unhurried, Ask("check", request))

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        seat, request = await self._route(asked := GenerateRequest.of(request))
        with as_asked(asked, request):
            count: int = await seat.ask(request, Ask("count", request))
        return count

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        embeddings: Embeddings = await self._encode(EmbedRequest.of(request), "embed")
        return embeddings

    async def rerank(self, request: RerankRequest) -> Ranking:
        ranking: Ranking = await self._encode(request, "rerank")
        return ranking

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, not {type(text).__name__}")
        tokens: list[int] = await self._translate(model, "frame" if framed else "tokenize", text)
        return tokens

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        pieces: list[bytes] = await self._translate(model, "pieces", list(tokens))
        return pieces

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        text: str = await self._translate(model, "detokenize", list(tokens))
        return text

    async def models(self) -> list[ModelInfo]:
        await self._catch_up()
        infos = []
        for served in self._running().listed():
            with suppress(BoosterError):  # a request that names a damaged one is told why
                infos.append(await self._info(served))
            await asyncio.sleep(0)  # there may be thousands, and streams must go on
        return infos

    async def model(self, name: str | None = None) -> ModelInfo:
        return await self._info(await self._find(name))

    async def describe(self, name: str | None = None) -> ModelDetails:
        served = await self._find(name)
        return await self._describer.details(served, await self._info(served))

    async def fit(self, name: str | None = None) -> ModelFit:
        runner, *_ = await self._runners(served := await self._find(name))
        return await self._residency.fit(runner, await self._describer.file(served))

    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        fields = {"prompt": "", "model": name, "context": context, "keep_alive_s": keep_alive_s}
        seat, request = await self._route(parse_request(GenerateRequest, fields), None)
        async with seat.use(request):
            return await self._info(seat.served)

    async def unload(self, name: str | None = None) -> None:
        served = await self._find(name)
        for runner in (runners := self._existing(served)):
            runner.release(served.name)
        if stopping := [runner.stopping for runner in runners if runner.stopping]:
            await asyncio.wait(stopping)

    async def forget(self, records: Collection[str]) -> None:
        if isinstance(records, str):
            raise TypeError("records must be a collection of names, not one string")
        self._running()
        await self._eraser.erase({record_label(record) for record in records})

    async def stats(self) -> list[ModelStats]:
        given = [pod for served in await self._running().given() for pod in self._existing(served)]
        wanted = (pod for pod in self._residency.runners.values() if pod.process or pod.held_back)
        return await asyncio.gather(*(pod.stats() for pod in dict.fromkeys([*given, *wanted])))

    def _running(self) -> Directory:
        if self._directory is None:
            raise RuntimeError("use the engine inside `async with LocalEngine(...) as engine`")
        return self._directory

    async def _find(self, name: str | None) -> Served:
        return await self._running().find(name)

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
        served = await self._find(name)
        if task is None or (await self._describer.file(served)).task == task:
            return served
        fit = [info.name for info in await self.models() if info.task == task]
        if fit and name in (None, "", "default"):
            return await self._find(fit[0])
        advice = (
            f"name one of these: {', '.join(fit[:20])}" if fit else "get one with `booster pull`"
        )
        raise (await self._info(served)).wrong_task(task, advice)

    async def _route(
        self, request: GenerateRequest, task: Task | None = "generate"
    ) -> tuple[Seat, GenerateRequest]:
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
        return self._seat(served, runner), request

    def _seat(self, served: Served, runner: Runner) -> Seat:
        return Seat(self._residency, served, runner, self._keep_alive_s)

    async def _encode(self, request: EmbedRequest | RerankRequest, task: Task) -> Any:
        began = time.perf_counter()
        served = await self._find_for(request.model, task)
        runner = self._router.choose(await self._runners(served), request)
        return await self._seat(served, runner).encode(request, began)

    async def _translate(self, model: str | None, question: Question, argument: object) -> Any:
        seat, _ = await self._route(GenerateRequest(prompt="", model=model), None)
        return await seat.ask(ModelRequest(), Ask(question, argument, current_caller().tenant))

    async def _info(self, served: Served) -> ModelInfo:
        in_use = (runner for runner in self._existing(served) if served.name in runner.stays)
        loaded = next(filter(None, (runner.describe() for runner in in_use)), None)
        return await self._describer.info(served, loaded)

    def _start_chore(self, work: Coroutine[Any, Any, None]) -> None:
        self._chores.add(chore := asyncio.create_task(work))
        chore.add_done_callback(self._chores.discard)

    def _note_change(self) -> None:
        if self._directory:
            self._directory.forget()
            self._start_chore(self._catch_up())

    async def _follow_the_store(self) -> None:
        """`booster rm` runs in another process, and tells nobody."""
        while True:
            await asyncio.sleep(_STORE_LOOK_S)
            if any(runner.process for runner in self._residency.runners.values()):
                await self._catch_up()

    async def _catch_up(self) -> None:
        """List the store, and unload the pods of models that have been removed or replaced."""
        directory = self._running()
        await directory.refresh(0)

        def is_current(key: Hashable, name: str) -> bool:
            with suppress(ModelNotFound):
                return key in directory.find_listed(name, catch_all=False).keys
            return False

        for key, runner in self._residency.runners.items():
            for name in list(runner.stays):
                if not is_current(key, name):
                    runner.release(name)
        self._residency.prune(is_current)
        await self._eraser.forget_removed_models(directory.stored_names())
