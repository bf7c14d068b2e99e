"""The Engine for models on this machine."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Collection, Hashable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, Self, cast

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.engine import Engine, ModelDetails, ModelFit, ModelInfo, ModelStats
from .._contracts.errors import BoosterError, InvalidRequest, ModelNotFound, WorkerDied
from .._contracts.events import Event
from .._contracts.gate import current_caller
from .._contracts.model_file import Task
from .._contracts.prefix_store import PrefixUpkeep
from .._contracts.request import GenerateRequest, ModelRequest
from .._contracts.settings import ModelSettings
from .._contracts.validation import parse_request
from .._hooks.registry import Plugins
from .._models.request_defaults import numbered_as_asked, with_defaults
from .._models.store import Store
from .._text.images import without_unusable_images
from .._worker.protocol import Ask, Question
from .erasing import CacheEraser
from .image_fetching import with_fetched_images
from .model_directory import ModelDescriber, ModelDirectory, ServedModel
from .model_manager import ModelManager
from .pod import Need, Pod
from .pod_client import PodClient
from .router import Router

ModelSpec = ModelSettings | str | os.PathLike[str]
KEEP_ALIVE_S = 300
_STORE_POLL_S = 30
_MAX_REQUEUES = 8


class LocalEngine(Engine):
    """Runs each model in a process of its own, from `async with` to the end of that block.

    A model is a GGUF path, a stored name or a ModelSettings. These load at once and stay, and the
    first is the default. Settings with one name are pods of one model, and share its load.

    Any other stored model loads when it is named, with the ModelSettings fields in `defaults`, and
    unloads after `keep_alive_s` idle. When all together would take more than `memory_mb`, or than
    the machine has, an idle model of either kind makes room. `plugins` is for Booster's own
    commands, which have a registry already.
    """

    def __init__(
        self,
        *models: ModelSpec,
        defaults: Mapping[str, Any] | None = None,
        keep_alive_s: float = KEEP_ALIVE_S,
        memory_mb: int | None = None,
        plugins: Plugins | None = None,
    ) -> None:
        self._settings = [
            model if isinstance(model, ModelSettings) else ModelSettings(model=os.fspath(model))
            for model in models
        ]
        self._defaults = defaults or {}
        self._keep_alive_s = keep_alive_s
        self._budget_bytes = None if memory_mb is None else memory_mb << 20
        self._plugins = plugins or Plugins()
        self._store = Store(plugins=self._plugins)
        self.library = self._plugins.component(
            "library",
            self._store,
            lambda name: self._directory.find_listed(name, catch_all=False).stored,
            self._note_store_change,
            lambda name: self._directory.check_free(name),
            self._sync_with_store,
        )
        self._router = Router()
        self._describer = ModelDescriber(self._plugins)
        self._open_directory: ModelDirectory | None = None

    async def __aenter__(self) -> Self:
        if self._open_directory is not None:
            raise RuntimeError("this engine is running already")
        self._open_directory = ModelDirectory(self._settings, self._defaults, self._store)
        self._manager = ModelManager(self._store, self._budget_bytes)
        pods = self._manager.pods.values()
        try:
            upkeep: PrefixUpkeep = self._plugins.component(
                "prefix_upkeep", self._settings, self._directory.defaults
            )
            self._eraser = CacheEraser(pods, upkeep)
            await asyncio.to_thread(upkeep.start)
            self._manager.in_background(upkeep.keep_expiring())
            self._manager.in_background(self._poll_store())
            given = [(model, await self._pods(model)) for model in await self._directory.given()]
            self._manager.loader.startup_threads = sum(pod.settings.threads or 0 for pod in pods)
            for model, own_pods in given:
                for pod in own_pods:
                    async with self._client(model, pod).lease(ModelRequest()):
                        pass
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
        self._open_directory = None

    async def close(self) -> None:
        """Stop all models now. Unfinished and later requests get Unavailable."""
        if self._open_directory:
            await self._manager.close()

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        """If a worker crashes before the request has started, the request is queued again."""
        self._check_running()
        arrived = time.perf_counter()
        asked = GenerateRequest.of(request)
        origin = self._eraser.track(asked)
        for requeues in range(_MAX_REQUEUES + 1):
            client, request = await self._route(asked)
            self._eraser.label(origin, client.model)
            with numbered_as_asked(asked, request):
                if requeues:
                    await client.check_alone(request)
                has_started = False
                try:
                    async with aclosing(client.generate(request, origin, arrived)) as events:
                        async for event in events:
                            has_started = True
                            yield event
                    return
                except WorkerDied:
                    if has_started or requeues == _MAX_REQUEUES:
                        raise

    async def check(self, request: GenerateRequest | str) -> None:
        asked = GenerateRequest.of(request)
        client, request = await self._route(asked)
        untimed = request.model_copy(update={"deadline": None, "keep_alive_s": None})
        with numbered_as_asked(asked, request):
            await client.ask(untimed, Ask("check", request))

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        asked = GenerateRequest.of(request)
        client, request = await self._route(asked)
        with numbered_as_asked(asked, request):
            return cast(int, await client.ask(request, Ask("count", request)))

    async def render_prompt(self, request: GenerateRequest | str) -> str:
        asked = GenerateRequest.of(request)
        client, request = await self._route(asked)
        with numbered_as_asked(asked, request):
            return cast(str, await client.ask(request, Ask("render", request)))

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        return cast(Embeddings, await self._encode(EmbedRequest.of(request), "embed"))

    async def rerank(self, request: RerankRequest) -> Ranking:
        return cast(Ranking, await self._encode(request, "rerank"))

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, not {type(text).__name__}")
        question: Question = "frame" if framed else "tokenize"
        return cast(list[int], await self._ask_tokenizer(model, question, text))

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        return cast(list[bytes], await self._ask_tokenizer(model, "pieces", list(tokens)))

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        return cast(str, await self._ask_tokenizer(model, "detokenize", list(tokens)))

    async def models(self) -> list[ModelInfo]:
        await self._sync_with_store()
        infos = []
        for model in self._directory.listed():
            with suppress(BoosterError):  # a request that names a damaged model is told why
                infos.append(await self._info(model))
            await asyncio.sleep(0)  # there may be thousands, and streams must go on
        return infos

    async def model(self, name: str | None = None) -> ModelInfo:
        return await self._info(await self._directory.find(name))

    async def describe(self, name: str | None = None) -> ModelDetails:
        model = await self._directory.find(name)
        return await self._describer.details(model, await self._info(model))

    async def fit(self, name: str | None = None) -> ModelFit:
        model = await self._directory.find(name)
        pod, *_ = await self._pods(model)
        info = await self._info(model)
        # A preset's context is what each request asks for, so the model loads with at least that.
        has_preset_context = info.preset.context and not pod.settings.context
        need = Need(info.context if has_preset_context else 0)
        fit = await self._manager.loader.fit(pod, need)
        if info.loaded or (need.context and fit.context):
            return replace(fit, context=info.context)
        return fit

    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        fields = {"prompt": "", "model": name, "context": context, "keep_alive_s": keep_alive_s}
        client, request = await self._route(parse_request(GenerateRequest, fields), task=None)
        async with client.lease(request):
            return await self._info(client.model)

    async def unload(self, name: str | None = None) -> None:
        model = await self._directory.find(name)
        pods = self._existing_pods(model)
        for pod in pods:
            pod.end_keep_alive(model.name)
        if stopping := [pod.stopping for pod in pods if pod.stopping]:
            await asyncio.wait(stopping)

    async def forget(self, records: Collection[str]) -> None:
        if isinstance(records, str):
            raise TypeError("records must be a collection of names, not one string")
        self._check_running()
        await self._eraser.erase_records(records)

    async def stats(self) -> list[ModelStats]:
        given = await self._directory.given()
        pods = [pod for model in given for pod in self._existing_pods(model)]
        pods += [
            pod for pod in self._manager.pods.values() if pod.worker or pod.answers_awaiting_load
        ]
        return await asyncio.gather(*(pod.stats() for pod in dict.fromkeys(pods)))

    @property
    def _directory(self) -> ModelDirectory:
        return self._check_running()

    def _check_running(self) -> ModelDirectory:
        if self._open_directory is None:
            raise RuntimeError("use the engine inside `async with LocalEngine(...) as engine`")
        return self._open_directory

    async def _route(
        self, request: GenerateRequest, task: Task | None = "generate"
    ) -> tuple[PodClient, GenerateRequest]:
        """Choose the model and the pod, and complete the request with their defaults."""
        model = await self._find_for(request.model, task)
        takes_images = model.pods[0].projector is not None
        request = without_unusable_images(request, takes_images=takes_images)
        request = await with_fetched_images(request, model.pods[0].image_hosts)
        pod = self._router.choose(await self._pods(model), request)
        header, settings = await self._describer.header(model), pod.settings
        request = with_defaults(request, settings, model.stored.preset, header.suggested_sampling)
        if request.context:
            longest = max(header.file.trained_context or request.context, settings.context or 0)
            context = min(request.context, longest)
            if settings.cache_tokens and context > settings.cache_tokens:
                raise InvalidRequest(
                    f"a context of {context} tokens is more than this model's cache of "
                    f"{settings.cache_tokens}; ask for less, or raise --cache-tokens",
                    "context",
                )
            request = request.model_copy(update={"context": context})
        return self._client(model, pod), request

    async def _find_for(self, name: str | None, task: Task | None) -> ServedModel:
        """The model of that name. With no name, the first model that is made for the task."""
        model = await self._directory.find(name)
        if task is None or (await self._describer.header(model)).file.task == task:
            return model
        suitable = [info.name for info in await self.models() if info.task == task]
        if not suitable:
            advice = "get one with `booster pull`"
        elif name in (None, "", "default"):
            return await self._directory.find(suitable[0])
        else:
            advice = f"name one of these: {', '.join(suitable[:20])}"
        raise (await self._info(model)).wrong_task(task, advice)

    async def _pods(self, model: ServedModel) -> list[Pod]:
        """The model's pods, which are made when they are first asked for."""
        trained = (await self._describer.header(model)).file.trained_context
        for key, settings in zip(model.pod_keys, model.pods, strict=True):
            if key not in self._manager.pods:
                if not model.is_given and trained and (settings.context or 0) > trained:
                    settings = settings.model_copy(update={"context": trained})
                self._manager.pods[key] = Pod(model.name, settings)
        return self._existing_pods(model)

    def _existing_pods(self, model: ServedModel) -> list[Pod]:
        return [self._manager.pods[key] for key in model.pod_keys if key in self._manager.pods]

    def _client(self, model: ServedModel, pod: Pod) -> PodClient:
        return PodClient(self._manager, model, pod, self._keep_alive_s)

    async def _encode(self, request: EmbedRequest | RerankRequest, task: Task) -> Any:
        arrived = time.perf_counter()
        model = await self._find_for(request.model, task)
        pod = self._router.choose(await self._pods(model), request)
        return await self._client(model, pod).encode(request, arrived)

    async def _ask_tokenizer(self, model: str | None, question: Question, argument: object) -> Any:
        client, _ = await self._route(GenerateRequest(prompt="", model=model), task=None)
        return await client.ask(ModelRequest(), Ask(question, argument, current_caller().tenant))

    async def _info(self, model: ServedModel) -> ModelInfo:
        for pod in self._existing_pods(model):
            if model.name in pod.keep_alive_s and (loaded := pod.describe()):
                return await self._describer.info(model, loaded)
        return await self._describer.info(model, None)

    def _note_store_change(self) -> None:
        if self._open_directory:
            self._open_directory.invalidate()
            self._manager.in_background(self._sync_with_store())

    async def _poll_store(self) -> None:
        """`booster rm` runs in another process, and tells nobody."""
        while True:
            await asyncio.sleep(_STORE_POLL_S)
            if any(pod.worker for pod in self._manager.pods.values()):
                await self._sync_with_store()

    async def _sync_with_store(self) -> None:
        """List the store, and unload the pods of models that have been removed or replaced."""
        directory = self._directory
        await directory.refresh(0)

        def is_current(key: Hashable, name: str) -> bool:
            with suppress(ModelNotFound):
                return key in directory.find_listed(name, catch_all=False).pod_keys
            return False

        self._manager.prune(is_current)
        await self._eraser.forget_removed_models(directory.stored_names())
