"""Posts a backlog's requests to the frontend's routes, one model at a time.

The routes run in this process, behind a server's own guards. So a line gets the very answer, or
the refusal, that its body would get over HTTP.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, suppress
from itertools import islice

import httpx2
from starlette.types import ASGIApp

from booster_core import BoosterError, Engine, Task, status_of

from .._replies import error_json
from .backlog import Backlog, Wanted
from .lines import BatchRequest
from .results import Reply

# Half of the open requests wait in the worker, so a free sequence is filled in the next step.
_REQUESTS_PER_SEQUENCE = 2
_UNAVAILABLE = 503


class Runner:
    """Runs what is left of a backlog. With `use_default`, the default model takes all it can."""

    def __init__(
        self, backlog: Backlog, engine: Engine, app: ASGIApp, *, use_default: bool, sort: bool
    ) -> None:
        self._backlog = backlog
        self._engine = engine
        self._client = httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app), base_url="http://batch", trust_env=False
        )
        self._use_default = use_default
        self._sort = sort

    async def replies(self) -> AsyncGenerator[Reply, None]:
        """Yield one reply for each unanswered request, as they end."""
        names: defaultdict[Wanted, list[str]] = defaultdict(list)
        for wanted in self._backlog.wanted_models():
            names[await self._resolve(wanted)].append(wanted.model)
        async with self._client:
            # One model's requests all end before the next model loads, so each loads only once.
            for (task, model), spellings in names.items():
                lines = self._backlog.unanswered(task, spellings, sort=self._sort)
                async with aclosing(self._run_model(task, model, lines)) as replies:
                    async for reply in replies:
                        yield reply

    async def _resolve(self, wanted: Wanted) -> Wanted:
        """Give a model's own name, as a file may spell it in several ways or leave it out."""
        with suppress(BoosterError):  # `_run_model` meets the same error, and reports it
            if replacement := await self._replacement(wanted.task):
                return Wanted(wanted.task, replacement)
            if wanted.model:
                return Wanted(wanted.task, (await self._engine.model(wanted.model)).name)
            for info in await self._engine.models():
                if info.task == wanted.task:
                    return Wanted(wanted.task, info.name)
        return wanted

    async def _replacement(self, task: Task) -> str | None:
        """The model that runs all lines of this kind, whatever they name."""
        if not self._use_default:
            return None
        info = await self._engine.model()
        return info.name if info.task == task else None

    async def _run_model(
        self, task: Task, model: str, lines: Iterator[int]
    ) -> AsyncGenerator[Reply, None]:
        try:
            replacement = await self._replacement(task)
            at_once = _REQUESTS_PER_SEQUENCE * await self._load(task, model)
        except BoosterError as error:
            # Posting the lines would try the failed load again for each of them.
            status = status_of(type(error))
            for line in lines:
                request = self._backlog.request(line)
                yield Reply(
                    request=request, status=status, request_id="", body=error_json(error, status)
                )
                await asyncio.sleep(0)  # so that Ctrl-C is heard
            return
        interrupted = []
        async with aclosing(self._post_all(lines, at_once, replacement)) as replies:
            async for reply in replies:
                if reply.status == _UNAVAILABLE:
                    interrupted.append(reply.request.line)
                else:
                    yield reply
        # A request that crashes the worker fails all that run beside it. These get a second try,
        # one at a time, so that only the cause fails again.
        async with aclosing(self._post_all(interrupted, 1, replacement)) as replies:
            async for reply in replies:
                yield reply

    async def _load(self, task: Task, model: str) -> int:
        """Load a model, and return how many requests its pods run at once."""
        if (await self._engine.model(model)).task != task:
            return 1  # the route refuses each request, and needs no load for that
        info = await self._engine.load(model)
        of_pods = sum(pod.sequences for pod in await self._engine.stats() if pod.model == info.name)
        return max(of_pods, info.loaded.sequences if info.loaded else 1)

    async def _post_all(
        self, lines: Iterable[int], at_once: int, model: str | None
    ) -> AsyncGenerator[Reply, None]:
        """Keep `at_once` requests open. Only their bodies are in memory."""
        waiting = iter(lines)
        running: set[asyncio.Task[Reply]] = set()
        try:
            while True:
                for line in islice(waiting, at_once - len(running)):
                    running.add(asyncio.create_task(self._post(self._backlog.request(line), model)))
                if not running:
                    return
                ended, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in ended:
                    yield task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _post(self, request: BatchRequest, model: str | None) -> Reply:
        # A result is one whole answer, and no server is there to serve a stored response later.
        body = {k: v for k, v in request.body.items() if k not in ("stream", "stream_options")}
        if request.url == "/v1/responses":
            body["store"] = False
        if model:
            body["model"] = model
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        response = await self._client.post(request.url, content=content)
        return Reply(
            request=request,
            status=response.status_code,
            request_id=response.headers["x-request-id"],
            body=response.json(),
        )
