"""An Engine that forwards each call to a replica on Ray Serve.

The frontends run on it unchanged. If a replica dies, its calls are retried on another one, except
for a generation that has already produced events.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Hashable, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from booster_core import (
    Embeddings,
    EmbedRequest,
    Engine,
    Event,
    Forbidden,
    GenerateRequest,
    Library,
    ModelDetails,
    ModelFit,
    ModelInfo,
    ModelStats,
    Progress,
    Ranking,
    RerankRequest,
    ServerConfig,
    Task,
    Unavailable,
)

from ._balancer import Balancer, Placement, prefixes_of
from ._directory import Directory
from ._pod import Pod, ReplicaLost, enforce_deadline
from ._specs import app_name

Result = TypeVar("Result")
Request = TypeVar("Request", GenerateRequest, EmbedRequest, RerankRequest)
Method = Callable[..., Awaitable[Result]]

_MAX_RETRIES = 8
_REFRESH_S = 1
_READ_ONLY = "a cluster serves its config's models; change that and deploy it again"


class ReadOnlyLibrary(Library):
    """A cluster's model library. Only the config decides its models, so every change is refused."""

    def pull(self, reference: str, *, name: str | None = None) -> AsyncGenerator[Progress, None]:
        return self.create(reference)

    async def create(self, name: str, **parts: Any) -> AsyncGenerator[Progress, None]:
        raise Forbidden(_READ_ONLY)
        yield  # a generator, so that the caller gets the error as it iterates

    async def remove(self, name: str) -> None:
        raise Forbidden(_READ_ONLY)

    async def has_upload(self, digest: str) -> bool:
        return False

    async def upload(self, digest: str, chunks: object) -> None:
        raise Forbidden(_READ_ONLY)


class ClusterEngine(Engine):
    """The ingress's Engine. The `deploy` callback must return once every pod has a replica."""

    def __init__(self, config: ServerConfig, deploy: Callable[[], Awaitable[None]]) -> None:
        self._config = config
        self._deploy = deploy
        self.library = ReadOnlyLibrary()
        self._pods: list[Pod] = []
        self._balancer = Balancer()
        self._directory: Directory | None = None
        self._refresher: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self._deploy()
        config = self._config
        for plan in config.pods():
            self._pods.append(Pod(plan, app_name(config.id, plan.name), config.limits.hang_s))
        await asyncio.gather(*(pod.connect() for pod in self._pods))
        self._directory = Directory(self._pods)
        self._refresher = asyncio.create_task(self._refresh_forever())
        return self

    async def close(self) -> None:
        for pod in self._pods:
            pod.close()
        if self._refresher:
            self._refresher.cancel()

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        request = GenerateRequest.of(request)
        if request.record:  # keep it off the disk, as its node may be gone when it must be erased
            request = request.model_copy(update={"store": False})
        pods = self._find(request.model, "generate")
        sent = _for_replica(request, pods)
        prefixes = prefixes_of(request)
        avoid: set[Hashable] = set()
        has_started = False
        for retries in range(_MAX_RETRIES + 1):
            try:
                with Placement(self._balancer, prefixes, request.n, avoid) as placement:
                    pod = self._choose(placement, pods)
                    async with aclosing(pod.events(placement, sent, request.deadline)) as events:
                        async for event in events:
                            has_started = True
                            yield event
                return
            except ReplicaLost:
                if has_started or retries == _MAX_RETRIES:
                    raise
            await _back_off(retries)

    async def check(self, request: GenerateRequest | str) -> None:
        request = GenerateRequest.of(request).model_copy(update={"deadline": None})
        await self._send(Engine.check, request, "generate")

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        return await self._send(Engine.count_tokens, GenerateRequest.of(request), "generate")

    async def render_prompt(self, request: GenerateRequest | str) -> str:
        return await self._send(Engine.render_prompt, GenerateRequest.of(request), "generate")

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        return await self._send(Engine.embed, EmbedRequest.of(request), "embed")

    async def rerank(self, request: RerankRequest) -> Ranking:
        return await self._send(Engine.rerank, request, "rerank")

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        return await self._call(self._find(model), Engine.tokenize, text, framed=framed)

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        return await self._call(self._find(model), Engine.pieces, list(tokens))

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        return await self._call(self._find(model), Engine.detokenize, list(tokens))

    async def models(self) -> list[ModelInfo]:
        return [_info(pods) for pods in self._ready_directory().models.values()]

    async def model(self, name: str | None = None) -> ModelInfo:
        return _info(self._find(name))

    async def describe(self, name: str | None = None) -> ModelDetails:
        pods = self._find(name)
        return replace(pods[0].details, info=_info(pods))

    async def fit(self, name: str | None = None) -> ModelFit:
        return await self._call(self._find(name), Engine.fit)

    async def load(self, name: str | None = None, **options: Any) -> ModelInfo:
        return await self._call(self._find(name), Engine.load, context=options.get("context"))

    async def unload(self, name: str | None = None) -> None:
        raise Forbidden(
            f"in a cluster {_info(self._find(name)).name} stays loaded; "
            "to have it unload when idle, give its pod `replicas: 0-N`"
        )

    async def forget(self, records: Collection[str]) -> None:
        await asyncio.gather(*(pod.forget(list(records)) for pod in self._pods))

    async def stats(self) -> list[ModelStats]:
        if self._directory is None:
            return []
        await asyncio.gather(*(pod.refresh() for pod in self._pods))
        return [stats for pod in self._pods for stats in pod.stats]

    async def _refresh_forever(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_S)
            await self.stats()

    def _ready_directory(self) -> Directory:
        if self._directory is None:
            raise Unavailable("the cluster's pods are still starting; try again")
        return self._directory

    def _find(self, name: str | None, task: Task | None = None) -> list[Pod]:
        return self._ready_directory().find(name, task)

    def _choose(self, placement: Placement, pods: Sequence[Pod]) -> Pod:
        """Pick one of a model's pods, by the rule that then picks one of that pod's replicas."""
        if len(pods) == 1:
            return pods[0]
        up = [pod for pod in pods if not pod.is_down] or pods
        return self._balancer.choose(placement, {pod: pod.sequences for pod in up})

    async def _send(self, method: Method[Result], request: Request, task: Task) -> Result:
        pods = self._find(request.model, task)
        async with enforce_deadline(request.deadline):
            return await self._call(pods, method, _for_replica(request, pods))

    async def _call(
        self, pods: Sequence[Pod], method: Method[Result], *args: Any, **kwargs: Any
    ) -> Result:
        """Call a method of a replica's LocalEngine, whose default model is the pod's model."""
        avoid: set[Hashable] = set()

        async def attempt() -> Result:
            with Placement(self._balancer, avoid=avoid) as placement:
                return await self._choose(placement, pods).call(placement, method, *args, **kwargs)

        for retries in range(_MAX_RETRIES):
            with suppress(ReplicaLost):
                return await attempt()
            await _back_off(retries)
        return await attempt()


def _info(pods: Sequence[Pod]) -> ModelInfo:
    return next((pod.info for pod in pods if pod.reports), pods[0].info)


def _for_replica(request: Request, pods: Sequence[Pod]) -> Request:
    """Adapt a request for a replica. The ingress keeps the deadline, as clocks may differ."""
    changes = {"model": pods[0].info.name, "keep_alive_s": None, "deadline": None}
    return request.model_copy(update=changes)


async def _back_off(retries: int) -> None:
    """Wait before a retry, since Serve may offer a dead replica until it hears of the death."""
    await asyncio.sleep(0.25 * retries)
