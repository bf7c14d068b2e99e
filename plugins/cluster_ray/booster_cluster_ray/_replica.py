"""A replica of a pod is a LocalEngine inside a Ray actor.

Errors are returned, not raised, since Ray would log each with a traceback and the request's text.
"""

import asyncio
import os
import pickle
import re
import socket
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import serve

from booster_core import (
    BoosterError,
    GenerateRequest,
    LocalEngine,
    ModelDetails,
    ModelInfo,
    ModelNotFound,
    ModelSettings,
    ModelStats,
    ServerConfig,
    read_ahead,
)

from ._specs import read_config

# Serve passes on a failed start only as the text of a traceback. This tag marks our line in it.
_FAILURE_TAG = "[booster]"
_FILE_PATH = re.compile(r"[/\\~.].*|[A-Za-z]:[/\\].*|.*\.(gguf|bin)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Report:
    """A replica's current state, which the ingress polls."""

    replica: str
    node: str
    stats: ModelStats
    info: ModelInfo


def start_failure(message: str) -> str | None:
    """Return why a replica could not start, given its deployment's status message."""
    causes = re.findall(f"^RuntimeError: {re.escape(_FAILURE_TAG)}(.*)", message, re.MULTILINE)
    return causes[-1].strip() if causes else None


class Replica:
    """The class that Serve deploys. `placement` is for the router, and arrives here as None."""

    async def __init__(self, arguments: dict[str, Any]) -> None:  # type: ignore[misc]
        self._id = serve.get_replica_context().replica_id.unique_id
        self._node = f"{socket.gethostname()} ({ray.get_runtime_context().get_node_id()[:8]})"
        self._engine = LocalEngine()
        self._healthy_at = time.monotonic()
        try:
            with suppress(OSError):  # relative paths work where the folder is shared
                os.chdir(arguments["folder"])
            self._settings = await _settings(read_config(arguments), arguments)
            self._engine = LocalEngine(self._settings)
            await self._engine.__aenter__()
        except (BoosterError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise RuntimeError(f"{_FAILURE_TAG} on the node {self._node}, {cause}") from None

    async def __del__(self) -> None:
        await self._engine.close()

    async def check_health(self) -> None:
        """The engine restarts its worker. If that fails for `hang_s`, let Serve replace us."""
        if not (await self._engine.stats())[0].restarting:
            self._healthy_at = time.monotonic()
        elif time.monotonic() - self._healthy_at > self._settings.hang_s:
            raise RuntimeError("its worker cannot be restarted")

    async def pod_details(self, *, placement: None) -> tuple[ModelDetails, tuple[str, ...]]:
        """The model's details and aliases, which never change."""
        return await self._engine.describe(), self._settings.aliases

    async def report(self) -> Report:
        stats = (await self._engine.stats())[0]
        stats = replace(stats, pod=f"{stats.pod}/{self._id}")
        return Report(self._id, self._node, stats, await self._engine.model())

    async def forget(self, records: list[str]) -> None:
        await self._engine.forget(records)

    async def call(self, method: str, *args: Any, placement: None, **kwargs: Any) -> Any:
        try:
            return await getattr(self._engine, method)(*args, **kwargs)
        except BoosterError as error:
            return error

    async def generate(self, request: GenerateRequest, *, placement: None) -> AsyncIterator[bytes]:
        """Yield pickled lists of events. The last list may hold an error instead.

        Ray's cost for each yield is high, so all the events that are ready are sent together.
        """
        try:
            async with aclosing(read_ahead(self._engine.generate(request), limit=0)) as batches:
                async for batch in batches:
                    yield pickle.dumps(batch)
        except BoosterError as error:
            yield pickle.dumps([error])


async def _settings(config: ServerConfig, arguments: dict[str, Any]) -> ModelSettings:
    plan = next(pod for pod in config.pods() if pod.name == arguments["pod"])
    try:
        settings = await asyncio.to_thread(config.settings, plan.name)
    except ModelNotFound:
        if _FILE_PATH.fullmatch(plan.model):
            raise ModelNotFound(
                f"{plan.model} does not exist; put it on a path that all nodes share, "
                "or name a model that they can pull"
            ) from None
        await _pull(plan.model)
        settings = await asyncio.to_thread(read_config(arguments).settings, plan.name)
    # Ray shows a replica only the GPUs that it was given, so drop the zeros that skip other GPUs.
    gpus: tuple[float, ...] | None = (0,)
    if plan.gpus:
        gpus = tuple(share for share in settings.gpus or () if share) or None
    update = {"pod": plan.name, "threads": arguments["threads"], "gpus": gpus}
    return settings.model_copy(update=update)


async def _pull(reference: str) -> None:
    try:
        async with LocalEngine() as engine:
            async for _ in engine.library.pull(reference):
                pass
    except BoosterError as error:
        raise ModelNotFound(
            f"{reference} is not stored, and could not be pulled: {error}"
        ) from None
