"""The ingress's handle on one pod: calls to its replicas, and what their deaths come to."""

import asyncio
import logging
import pickle
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from ray import serve
from ray.exceptions import RayError, RayTaskError, TaskCancelledError
from ray.serve.exceptions import DeploymentUnavailableError, RayServeException

from booster_core import (
    BoosterError,
    DeadlineExceeded,
    Event,
    GenerateRequest,
    ModelInfo,
    ModelStats,
    PodPlan,
    Unavailable,
)

from ._marks import Mark
from ._placer import Placer, Ticket
from ._replica import Introduction, Report
from ._specs import DEPLOYMENT

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_UNREAD_BYTES = 16 * 1024 * 1024
_REPORT_S = 2
_FORGET_S = 10
_LOOK_S = 1


class ReplicaLost(Unavailable):
    """The call itself is blameless."""


class Pod:
    introduction: Introduction

    def __init__(self, plan: PodPlan, app: str, patience_s: float) -> None:
        """A call waits for `patience_s` while the pod has no replica."""
        self.plan, self._patience_s = plan, patience_s
        self.siblings: Sequence[Pod] = ()
        """All the pods of its model."""
        self.reports: list[Report] = []
        self._handle: Any = serve.get_deployment_handle(DEPLOYMENT, app)
        self._streams = self._handle.options(method_name="generate", stream=True)
        self._calls = self._handle.options(method_name="call")
        self._placer = Placer()
        self._reporting: asyncio.Task[None] | None = None
        self._closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_down(self) -> bool:
        """One that has scaled to nothing is not, since a call wakes it."""
        return not self.reports and self.plan.replicas[0] > 0

    @property
    def seats(self) -> int:
        return sum(report.stats.sequences for report in self.reports) or self.plan.sequences

    @property
    def info(self) -> ModelInfo:
        known = self.introduction.details.info
        return self.reports[0].info if self.reports else replace(known, loaded=None)

    @property
    def stats(self) -> list[ModelStats]:
        empty = ModelStats(model=self.info.name, pod=self.plan.name, restarting=self.is_down)
        return [report.stats for report in self.reports] or [empty]

    async def meet(self) -> None:
        response = self._handle.introduce.remote(ticket=None)
        self.introduction = await self._outcome(response, response)
        await self.refresh()

    def close(self) -> None:
        if not self._closed.done():
            self._closed.set_result(None)
        if self._reporting:
            self._reporting.cancel()

    async def refresh(self) -> None:
        """Those who ask together share one round."""
        if not self._closed.done():
            if self._reporting is None or self._reporting.done():
                self._reporting = asyncio.create_task(self._report())
            await asyncio.wait([self._reporting])

    async def forget(self, records: list[str]) -> None:
        """On every replica. One that has died has nothing left, as records stay in its memory."""
        try:
            round_ = self._handle.broadcast("forget", records)
            for result in await round_.results_async(timeout_s=_FORGET_S, return_exceptions=True):
                if isinstance(result, RayTaskError):
                    raise result
        except DeploymentUnavailableError:
            pass
        except (TimeoutError, RayError):
            raise Unavailable(f"a replica of {self.plan.name} could not erase; try again") from None

    async def call(self, avoid: set[Hashable], method: str, *args: Any, **kwargs: Any) -> Any:
        """`avoid` has the replicas that have failed this call, and gets any that does now."""
        with self._ticket(avoid) as ticket:
            response = self._calls.remote(method, *args, ticket=ticket, **kwargs)
            result = await self._outcome(response, response)
        if isinstance(result, BoosterError):
            raise result
        return result

    async def events(
        self,
        avoid: set[Hashable],
        request: GenerateRequest,
        marks: Sequence[Mark],
        deadline: float | None,
    ) -> AsyncGenerator[Event, None]:
        batches: asyncio.Queue[bytes | None] = asyncio.Queue()
        unread_bytes = 0

        async def keep(response: Any) -> None:
            """Ray would keep any amount for a slow reader."""
            nonlocal unread_bytes
            async for batch in response:
                if unread_bytes > _UNREAD_BYTES:
                    raise Unavailable(
                        f"the answer was given up with {_UNREAD_BYTES >> 20} MiB of it unread; "
                        "read it as it comes, or ask for less"
                    )
                unread_bytes += len(batch)
                batches.put_nowait(batch)

        async def receive() -> None:
            async with until(deadline):
                with self._ticket(avoid, marks, request.n) as ticket:
                    response = self._streams.remote(request, ticket=ticket)
                    await self._outcome(response, keep(response))

        receiver = asyncio.create_task(receive())
        receiver.add_done_callback(lambda _: batches.put_nowait(None))
        try:
            while (batch := await batches.get()) is not None:
                unread_bytes -= len(batch)
                for item in pickle.loads(batch):
                    if isinstance(item, BoosterError):
                        await asyncio.wait([receiver])
                        try:
                            raise item
                        finally:
                            del item  # or its traceback makes a cycle, which keeps the request
                    yield item
            await receiver
        finally:
            _abandon(receiver)

    def _ticket(self, avoid: set[Hashable], marks: Sequence[Mark] = (), answers: int = 1) -> Ticket:
        if self._closed.done():
            raise self._stopped()
        avoid.update(
            report.replica
            for report in self.reports
            if report.stats.restarting or report.stats.frozen
        )
        return Ticket(self._placer, self.plan.sequences, marks, answers, avoid)

    async def _outcome(self, response: Any, work: Awaitable[Result]) -> Result:
        """Waits for `work`, which reads Serve's `response`, and cancels that on any failure."""
        task = asyncio.ensure_future(work)
        ends: list[asyncio.Future[Any]] = [task, self._closed]
        had_replica_at = time.monotonic()
        try:
            while not (await asyncio.wait(ends, timeout=_LOOK_S, return_when="FIRST_COMPLETED"))[0]:
                if self.reports:
                    had_replica_at = time.monotonic()
                else:
                    self._check_wait(time.monotonic() - had_replica_at)
            if not task.done():
                raise self._stopped()
            if task.cancelled():
                raise self._lost()
            return task.result()
        except BaseException as error:
            _abandon(task)
            with suppress(RayError, RayServeException):  # it raises what the call has failed with
                response.cancel()
            if isinstance(error, RayTaskError) and not isinstance(error, TaskCancelledError):
                raise  # a fault of our own
            if isinstance(error, RayError | RayServeException):
                logger.debug("a call to %s failed: %r", self.plan.name, error)
                raise self._lost() from None
            raise

    def _check_wait(self, waited_s: float) -> None:
        if self.is_down and not all(pod.is_down for pod in self.siblings):
            raise self._lost()
        if waited_s > self._patience_s:
            raise Unavailable(
                f"the pod {self.plan.name} has had no replica for {self._patience_s:g} s; "
                "`booster cluster status` says why"
            )

    def _lost(self) -> ReplicaLost:
        return ReplicaLost(f"a replica of {self.plan.name}, or its node, has died; try again")

    def _stopped(self) -> Unavailable:
        return Unavailable(f"the server has stopped, and with it its work on {self.plan.name}")

    async def _report(self) -> None:
        """If a replica is silent, the last round stands until Ray gives that one up."""
        try:
            round_ = self._handle.broadcast("report")
            results = await round_.results_async(timeout_s=_REPORT_S, return_exceptions=True)
        except DeploymentUnavailableError:
            results = []
        except (TimeoutError, RayError):
            return
        reports = [result for result in results if isinstance(result, Report)]
        now = {report.replica for report in reports}
        for gone in (report for report in self.reports if report.replica not in now):
            logger.warning("the replica %s has left the node %s", gone.stats.pod, gone.node)
        self.reports = sorted(reports, key=lambda report: report.replica)


@asynccontextmanager
async def until(deadline: float | None) -> AsyncIterator[None]:
    late = DeadlineExceeded("the request's deadline passed before it finished")
    left_s = None if deadline is None else deadline - time.time()
    if left_s is not None and left_s <= 0:
        raise late
    try:
        async with asyncio.timeout(left_s) as timeout:
            yield
    except TimeoutError:
        if timeout.expired():
            raise late from None
        raise


def _abandon(task: asyncio.Future[Any]) -> None:
    """asyncio would log an error that nobody has read."""
    task.cancel()
    task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
