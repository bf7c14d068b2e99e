"""Sends the ingress's calls to one pod's replicas, and turns Ray's failures into our errors."""

import asyncio
import logging
import pickle
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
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
    ModelDetails,
    ModelInfo,
    ModelStats,
    PodPlan,
    Unavailable,
)

from ._balancer import Balancer, Placement
from ._replica import Report
from ._specs import DEPLOYMENT

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_MAX_UNREAD_BYTES = 16 * 1024 * 1024
_REPORT_TIMEOUT_S = 2
_FORGET_TIMEOUT_S = 10
_POLL_S = 1


class ReplicaLost(Unavailable):
    """The replica or its node died during a call, which may be retried on another replica."""


class Pod:
    """The ingress's handle on one pod, which is a Serve deployment of identical replicas."""

    details: ModelDetails
    aliases: tuple[str, ...]

    def __init__(self, plan: PodPlan, app: str, wait_s: float) -> None:
        """While the pod has no replica, a call waits for up to `wait_s`."""
        self.plan = plan
        self._wait_s = wait_s
        self.siblings: Sequence[Pod] = ()
        """All the pods that serve this pod's model, including this one."""
        self.reports: list[Report] = []
        self._handle: Any = serve.get_deployment_handle(DEPLOYMENT, app)
        self._streams = self._handle.options(method_name="generate", stream=True)
        self._calls = self._handle.options(method_name="call")
        self._balancer = Balancer()
        self._reporting: asyncio.Task[None] | None = None
        self._closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_down(self) -> bool:
        """Whether all replicas are lost. A pod that scaled to zero is not down: a call wakes it."""
        return not self.reports and self.plan.replicas[0] > 0

    @property
    def sequences(self) -> int:
        return sum(report.stats.sequences for report in self.reports) or self.plan.sequences

    @property
    def info(self) -> ModelInfo:
        return self.reports[0].info if self.reports else replace(self.details.info, loaded=None)

    @property
    def stats(self) -> list[ModelStats]:
        empty = ModelStats(model=self.info.name, pod=self.plan.name, restarting=self.is_down)
        return [report.stats for report in self.reports] or [empty]

    async def connect(self) -> None:
        response = self._handle.pod_details.remote(placement=None)
        self.details, self.aliases = await self._await_response(response, response)
        await self.refresh()

    def close(self) -> None:
        if not self._closed.done():
            self._closed.set_result(None)
        if self._reporting:
            self._reporting.cancel()

    async def refresh(self) -> None:
        """Update `reports`. Concurrent callers share one broadcast to the replicas."""
        if not self._closed.done():
            if self._reporting is None or self._reporting.done():
                self._reporting = asyncio.create_task(self._report())
            await asyncio.wait([self._reporting])

    async def forget(self, records: list[str]) -> None:
        """Erase the records on every replica. A dead replica had them only in its memory."""
        try:
            for result in await _broadcast(self._handle, _FORGET_TIMEOUT_S, "forget", records):
                if isinstance(result, RayTaskError):
                    raise result
        except DeploymentUnavailableError:
            pass
        except (TimeoutError, RayError):
            raise Unavailable(f"a replica of {self.plan.name} could not erase; try again") from None

    async def call(
        self, outer: Placement, method: Callable[..., Awaitable[Result]], *args: Any, **kwargs: Any
    ) -> Result:
        """Call a method of one replica's Engine. A replica that fails is added to `outer.avoid`."""
        with self._placement(outer) as placement:
            response = self._calls.remote(method.__name__, *args, placement=placement, **kwargs)
            result: Result = await self._await_response(response, response)
        if isinstance(result, BoosterError):
            raise result
        return result

    async def events(
        self, outer: Placement, request: GenerateRequest, deadline: float | None
    ) -> AsyncGenerator[Event, None]:
        batches: asyncio.Queue[bytes | None] = asyncio.Queue()
        unread_bytes = 0

        async def buffer(response: Any) -> None:
            """Move batches into our own buffer, as Ray would keep any amount for a slow reader."""
            nonlocal unread_bytes
            async for batch in response:
                if unread_bytes > _MAX_UNREAD_BYTES:
                    raise Unavailable(
                        f"the answer was given up with {_MAX_UNREAD_BYTES >> 20} MiB of it unread; "
                        "read it as it comes, or ask for less"
                    )
                unread_bytes += len(batch)
                batches.put_nowait(batch)

        async def receive() -> None:
            async with enforce_deadline(deadline):
                with self._placement(outer) as placement:
                    response = self._streams.remote(request, placement=placement)
                    await self._await_response(response, buffer(response))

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
                            del item  # a cycle through the traceback would keep the request
                    yield item
            await receiver
        finally:
            _abandon(receiver)

    def _placement(self, outer: Placement) -> Placement:
        """A placement among the replicas, for the call that `outer` has placed on this pod."""
        if self._closed.done():
            raise self._stopped()
        for report in self.reports:
            if report.stats.restarting or report.stats.frozen:
                outer.avoid.add(report.replica)
        capacity = self.plan.sequences
        return Placement(self._balancer, outer.prefixes, outer.load, outer.avoid, capacity)

    async def _await_response(self, response: Any, work: Awaitable[Result]) -> Result:
        """Await `work`, which reads Serve's `response`. On any failure, cancel the response."""
        task = asyncio.ensure_future(work)
        ends: list[asyncio.Future[Any]] = [task, self._closed]
        had_replica_at = time.monotonic()
        try:
            while True:
                done, _ = await asyncio.wait(ends, timeout=_POLL_S, return_when="FIRST_COMPLETED")
                if done:
                    break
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
            with suppress(RayError, RayServeException):  # `cancel` re-raises the call's error
                response.cancel()
            if isinstance(error, RayTaskError) and not isinstance(error, TaskCancelledError):
                raise  # a bug in the replica's code, which a retry would not cure
            if isinstance(error, RayError | RayServeException):
                logger.debug("a call to %s failed: %r", self.plan.name, error)
                raise self._lost() from None
            raise

    def _check_wait(self, waited_s: float) -> None:
        """Stop waiting for a replica if another pod can take the call, or if time is up."""
        if self.is_down and not all(pod.is_down for pod in self.siblings):
            raise self._lost()
        if waited_s > self._wait_s:
            raise Unavailable(
                f"the pod {self.plan.name} has had no replica for {self._wait_s:g} s; "
                "`booster cluster status` says why"
            )

    def _lost(self) -> ReplicaLost:
        return ReplicaLost(f"a replica of {self.plan.name}, or its node, has died; try again")

    def _stopped(self) -> Unavailable:
        return Unavailable(f"the server has stopped, and with it its work on {self.plan.name}")

    async def _report(self) -> None:
        """Ask all replicas. While one is silent, the old reports stand until Ray gives it up."""
        try:
            reports = await fetch_reports(self._handle, _REPORT_TIMEOUT_S)
        except DeploymentUnavailableError:
            reports = []
        except (TimeoutError, RayError):
            return
        alive = {report.replica for report in reports}
        for old in self.reports:
            if old.replica not in alive:
                logger.warning("the replica %s has left the node %s", old.stats.pod, old.node)
        self.reports = reports


async def fetch_reports(handle: Any, timeout_s: float) -> list[Report]:
    results = await _broadcast(handle, timeout_s, "report")
    reports = [result for result in results if isinstance(result, Report)]
    return sorted(reports, key=lambda report: report.replica)


async def _broadcast(handle: Any, timeout_s: float, method: str, *args: object) -> Any:
    """Call a method of every replica, and return the list of their results and exceptions."""
    responses = handle.broadcast(method, *args)
    return await responses.results_async(timeout_s=timeout_s, return_exceptions=True)


@asynccontextmanager
async def enforce_deadline(deadline: float | None) -> AsyncIterator[None]:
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
    """Cancel a task and retrieve its exception, which asyncio would otherwise log."""
    task.cancel()
    task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
