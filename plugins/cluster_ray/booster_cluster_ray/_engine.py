"""The Engine whose models run in Serve's replicas."""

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
    ModelDetails,
    ModelFit,
    ModelInfo,
    ModelStats,
    Ranking,
    RerankRequest,
    ServerConfig,
    Task,
    Unavailable,
)

from ._directory import Directory
from ._library import FixedLibrary
from ._marks import Mark, marks_of
from ._placer import Placer, Ticket
from ._pod import Pod, ReplicaLost, until
from ._specs import app_name

Request = TypeVar("Request", GenerateRequest, EmbedRequest, RerankRequest)

_MOST_LOSSES = 8
_WATCH_S = 1


class ClusterEngine(Engine):
    """`deploy` returns once every pod has a replica."""

    def __init__(self, config: ServerConfig, deploy: Callable[[], Awaitable[None]]) -> None:
        self._config, self._deploy = config, deploy
        self.library = FixedLibrary()
        self._pods: list[Pod] = []
        self._placer = Placer()
        self._directory: Directory | None = None
        self._watching: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self._deploy()
        config = self._config
        for plan in config.pods():
            self._pods.append(Pod(plan, app_name(config.id, plan.name), config.limits.hang_s))
        await asyncio.gather(*(pod.meet() for pod in self._pods))
        self._directory = Directory(self._pods)
        self._watching = asyncio.create_task(self._watch())
        return self

    async def close(self) -> None:
        for pod in self._pods:
            pod.close()
        if self._watching:
            self._watching.cancel()

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        """A request that has not started outlives its replica, and goes to another."""
        request = GenerateRequest.of(request)
        if request.record:  # its node may have left the cluster by the time that it is erased
            request = request.model_copy(update={"store": False})
        pods = self._find(request.model, "generate")
        sent, marks = _for_replica(request, pods), marks_of(request)
        avoid: set[Hashable] = set()
        has_started = False
        for losses in range(_MOST_LOSSES + 1):
            try:
                with self._ticket(avoid, marks, request.n) as ticket:
                    pod = self._choose(ticket, pods)
                    async with aclosing(pod.events(avoid, sent, marks, request.deadline)) as events:
                        async for event in events:
                            has_started = True
                            yield event
                return
            except ReplicaLost:
                if has_started or losses == _MOST_LOSSES:
                    raise
            await _pause(losses)

    async def check(self, request: GenerateRequest | str) -> None:
        unhurried = GenerateRequest.of(request).model_copy(update={"deadline": None})
        await self._ask("check", unhurried, "generate")

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        count: int = await self._ask("count_tokens", GenerateRequest.of(request), "generate")
        return count

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        embeddings: Embeddings = await self._ask("embed", EmbedRequest.of(request), "embed")
        return embeddings

    async def rerank(self, request: RerankRequest) -> Ranking:
        ranking: Ranking = await self._ask("rerank", request, "rerank")
        return ranking

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        tokens: list[int] = await self._call(self._find(model), "tokenize", text, framed=framed)
        return tokens

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        pieces: list[bytes] = await self._call(self._find(model), "pieces", list(tokens))
        return pieces

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        text: str = await self._call(self._find(model), "detokenize", list(tokens))
        return text

    async def models(self) -> list[ModelInfo]:
        return [_info(pods) for pods in self._running().models.values()]

    async def model(self, name: str | None = None) -> ModelInfo:
        return _info(self._find(name))

    async def describe(self, name: str | None = None) -> ModelDetails:
        pods = self._find(name)
        return replace(pods[0].introduction.details, info=_info(pods))

    async def fit(self, name: str | None = None) -> ModelFit:
        fit: ModelFit = await self._call(self._find(name), "fit")
        return fit

    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        info: ModelInfo = await self._call(self._find(name), "load", context=context)
        return info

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

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_S)
            await self.stats()

    def _running(self) -> Directory:
        if self._directory is None:
            raise Unavailable("the cluster's pods are still starting; try again")
        return self._directory

    def _find(self, name: str | None, task: Task | None = None) -> list[Pod]:
        return self._running().find(name, task)

    def _ticket(self, avoid: set[Hashable], marks: Sequence[Mark] = (), answers: int = 1) -> Ticket:
        return Ticket(self._placer, 0, marks, answers, avoid)

    def _choose(self, ticket: Ticket, pods: Sequence[Pod]) -> Pod:
        """Serve routes among a pod's replicas. Among a model's pods we do it, by the same rule."""
        up = [pod for pod in pods if not pod.is_down] or pods
        return self._placer.choose(ticket, {pod: pod.seats for pod in up}) if pods[1:] else up[0]

    async def _ask(self, method: str, request: Request, task: Task) -> Any:
        pods = self._find(request.model, task)
        async with until(request.deadline):
            return await self._call(pods, method, _for_replica(request, pods))

    async def _call(self, pods: Sequence[Pod], method: str, *args: Any, **kwargs: Any) -> Any:
        """To a replica's own Engine, whose default model is the pod's."""
        avoid: set[Hashable] = set()

        async def attempt() -> Any:
            with self._ticket(avoid) as ticket:
                return await self._choose(ticket, pods).call(avoid, method, *args, **kwargs)

        for losses in range(_MOST_LOSSES):
            with suppress(ReplicaLost):
                return await attempt()
            await _pause(losses)
        return await attempt()


def _info(pods: Sequence[Pod]) -> ModelInfo:
    return next((pod.info for pod in pods if pod.reports), pods[0].info)


def _for_replica(request: Request, pods: Sequence[Pod]) -> Request:
    """The deadline stays here, as the nodes' clocks may differ."""
    changes = {"model": pods[0].info.name, "keep_alive_s": None, "deadline": None}
    return request.model_copy(update=changes)


async def _pause(losses: int) -> None:
    """Until Serve hears of a death, it may offer the dead replica again."""
    await asyncio.sleep(0.25 * losses)
