"""Pulls that belong to the server and not to a request, so that they go on when a page closes.

This module remembers only the pulls that it started. The store knows of the partial files of all
pulls, also of those from the command line or from before a restart, and the listing joins the two.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Literal

from booster_core import (
    BoosterError,
    Engine,
    NotFound,
    Progress,
    TooManyRequests,
    Unavailable,
    UnfinishedPull,
    current_caller,
)

logger = logging.getLogger(__name__)

MAX_RUNNING = 8
_MAX_ENDED = 16
_SHOW_STORED_S = 600

State = Literal["running", "stopping", "paused", "failed", "stored", "elsewhere"]


@dataclass(kw_only=True)
class Pull:
    """One pull as its caller sees it. One that is `elsewhere` is another client's or process's."""

    id: str
    state: State
    reference: str | None
    name: str | None
    """None until the reference has been looked up."""
    stage: str = ""
    done: int = 0
    total: int | None = None
    counts_bytes: bool = False
    partial_bytes: int = 0
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass
class _Job:
    """A pull that this server started for the key name `tenant`."""

    pull: Pull
    tenant: str
    task: asyncio.Task[None]
    ended_at: float = 0.0


class Pulls:
    """Each method works for the current caller, and is refused if that may not change models."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._jobs: dict[str, _Job] = {}

    async def start(self, reference: str, name: str | None) -> Pull:
        """Start or resume a pull, or return the same one if it is running."""
        steps = self._engine.library.pull(reference, name=name)
        running = [job.pull for job in self._own_jobs() if job.pull.state == "running"]
        for pull in running:
            if pull.reference == reference and name in (None, pull.name):
                return pull
        if len(running) >= MAX_RUNNING:
            raise TooManyRequests(f"{MAX_RUNNING} pulls are running; wait for one, or cancel one")
        pull = Pull(id=secrets.token_hex(8), state="running", reference=reference, name=name)
        self._forget_earlier_tries(pull)
        task = asyncio.create_task(self._run(pull, steps))
        self._jobs[pull.id] = _Job(pull, current_caller().tenant, task)
        return pull

    async def listed(self) -> Sequence[Pull]:
        on_disk = {each.name: each for each in await self._engine.library.unfinished()}
        self._forget_ended(on_disk)
        pulls = []
        for job in self._own_jobs():
            partial = None
            if job.pull.name and job.pull.state != "stored":
                partial = on_disk.pop(job.pull.name, None)
            pulls.append(replace(job.pull, partial_bytes=partial.size_bytes if partial else 0))
        return [*pulls, *map(_from_disk, on_disk.values())]

    async def cancel(self, pull_id: str) -> None:
        """Stop a pull, and keep its partial files."""
        pull = await self._find(pull_id)
        if pull.state == "elsewhere":
            raise Unavailable(f"{pull.name} is being pulled by another program; stop it there")
        job = self._jobs.get(pull_id)
        if job and job.pull.state == "running":
            job.pull.state = "stopping"
            job.task.cancel()
            await asyncio.wait([job.task])

    async def discard(self, pull_id: str) -> None:
        """Forget a pull that has ended, and delete its partial files."""
        pull = await self._find(pull_id)
        if pull.state == "running":
            raise Unavailable(f"{pull.name or pull.reference} is being pulled; cancel that first")
        if pull.name and pull.partial_bytes:
            await self._engine.library.discard(pull.name)
        self._jobs.pop(pull_id, None)

    def note_removal(self, name: str) -> None:
        """Stop saying that a model is stored."""
        for job in list(self._jobs.values()):
            if job.pull.state == "stored" and job.pull.name == name:
                del self._jobs[job.pull.id]

    async def close(self) -> None:
        """Stop all callers' pulls. Their partial files let them resume after a restart."""
        tasks = [job.task for job in self._jobs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, pull: Pull, steps: AsyncGenerator[Progress, None]) -> None:
        try:
            async with aclosing(steps):
                async for step in steps:
                    self._note_step(pull, step)
            pull.warnings += (await self._engine.model(pull.name)).preset.warnings
            pull.state = "stored"
        except BoosterError as error:
            pull.state, pull.error = "failed", str(error)
        except Exception:
            logger.exception("a pull failed")
            pull.state, pull.error = "failed", "an internal error occurred; the server's log has it"
        self._jobs[pull.id].ended_at = time.monotonic()

    def _note_step(self, pull: Pull, step: Progress) -> None:
        if step.model:
            pull.name = step.model
            self._forget_earlier_tries(pull)
        if step.is_notice:
            pull.warnings.append(step.stage)
        else:
            pull.stage, pull.done, pull.total = step.stage, step.done, step.total
            pull.counts_bytes = step.counts_bytes

    async def _find(self, pull_id: str) -> Pull:
        for pull in await self.listed():
            if pull.id == pull_id:
                return pull
        raise NotFound("there is no such pull; it may have ended or been discarded")

    def _own_jobs(self) -> list[_Job]:
        tenant = current_caller().tenant
        return [job for job in self._jobs.values() if job.tenant == tenant]

    def _forget_earlier_tries(self, pull: Pull) -> None:
        for job in self._own_jobs():
            has_same_name = pull.name is not None and job.pull.name == pull.name
            if job.task.done() and (has_same_name or job.pull.reference == pull.reference):
                del self._jobs[job.pull.id]
        for job in [job for job in self._own_jobs() if job.task.done()][:-_MAX_ENDED]:
            del self._jobs[job.pull.id]

    def _forget_ended(self, on_disk: dict[str, UnfinishedPull]) -> None:
        """Forget the pulls that were stored long ago, and the cancelled ones that have stopped.

        A cancelled download holds its files until its socket wakes. After that, the store lists it.
        """
        for job in self._own_jobs():
            partial = on_disk.get(job.pull.name or "")
            holds_files = partial is not None and partial.is_running
            has_stopped = job.pull.state == "stopping" and not holds_files
            is_old = job.pull.state == "stored" and time.monotonic() - job.ended_at > _SHOW_STORED_S
            if job.task.done() and (has_stopped or is_old):
                del self._jobs[job.pull.id]


def _from_disk(partial: UnfinishedPull) -> Pull:
    return Pull(
        id=partial.name,
        state="elsewhere" if partial.is_running else "paused",
        reference=partial.reference,
        name=partial.name,
        partial_bytes=partial.size_bytes,
    )
