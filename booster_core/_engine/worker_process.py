"""The Engine's handle on one worker process, and the replies that come from it."""

import asyncio
import contextlib
import itertools
import logging
import os
import pickle
import signal
import subprocess
import sys
from asyncio.subprocess import Process
from collections.abc import Callable, Iterator
from typing import Any, Self

import psutil

from .._contracts.errors import BoosterError, Unavailable, WorkerDied
from .._contracts.events import Finished, Logprob, PromptLogprobs, Reasoning, Text, ToolCallPart
from .._contracts.gate import KEY_VARIABLES
from .._worker import protocol
from .._worker.protocol import Ask, Cancel, Generate, Heartbeat, Load, Measure, SurveyBackends
from .file_watch import FileWatch

logger = logging.getLogger(__name__)

_EXIT_TIMEOUT_S = protocol.FLUSH_S + 2
_KILL_TIMEOUT_S = 1
_HEARTBEAT_S = 2.5
_FROZEN_S = 10
_BUSY_SHARE = 0.1  # of a core; answering heartbeats and probes takes far less
_MAX_UNREAD_BYTES = 16 * 1024 * 1024
_OBJECT_BYTES = 256  # an event or a logprob, with its fields
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's own threads would only compete with the backend's
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages for weights and the KV cache
}


class Replies:
    """The queue of one call's replies.

    A worker never waits for a slow reader, as that would keep a slot from other requests. So
    unread replies pile up here, and past a limit the call is given up.
    """

    def __init__(self, cancel: Callable[[], None]) -> None:
        self.timer: asyncio.TimerHandle | None = None
        self.cancel = cancel
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        self._unread_bytes = 0
        self._failed = False
        self._unfinished = 0
        self._on_end: Callable[[], None] = lambda: None

    def when_over(self, choices: int, over: Callable[[], None]) -> None:
        """Call `over` once that many choices have finished, or an error has come."""
        self._unfinished, self._on_end = choices, over

    def put(self, reply: object) -> None:
        if self._failed:
            return
        if self._unread_bytes > _MAX_UNREAD_BYTES:
            self.cancel()
            reply = Unavailable(
                f"the answer was given up with {_MAX_UNREAD_BYTES >> 20} MiB of it unread; "
                "read it as it comes, or ask for less"
            )
        self._failed = isinstance(reply, BoosterError)
        self._unread_bytes += _size_bytes(reply)
        self._queue.put_nowait(reply)
        if isinstance(reply, Finished):
            self._unfinished -= 1
        if not self._unfinished or self._failed:
            self._on_end()

    def abort_after(self, delay_s: float, error: BoosterError) -> None:
        """Stop the work after the delay, whether or not anyone is reading."""

        def abort() -> None:
            self.cancel()
            self.put(error)

        self.timer = asyncio.get_running_loop().call_later(delay_s, abort)

    async def next(self) -> Any:
        reply = await self._queue.get()
        self._unread_bytes -= _size_bytes(reply)
        if isinstance(reply, BoosterError):
            try:
                raise reply
            finally:
                # The error's traceback holds this frame. Were the frame to hold the error too, the
                # cycle would keep every caller's locals, and so the request, in memory.
                del reply
        return reply


class WorkerProcess:
    """Sends calls down a worker's pipe, hands out the replies, and kills the worker if it hangs."""

    def __init__(
        self, name: str, process: Process, files: FileWatch, hang_s: float, *, shares_cores: bool
    ) -> None:
        assert process.stdin
        assert process.stdout
        self._name = name
        self._process = process
        self.pid = process.pid
        self.files = files
        self.shares_cores = shares_cores
        self.is_frozen = False
        """For some seconds the worker has neither finished any work nor used the CPU."""
        self._input = process.stdin
        self._ids = itertools.count()
        self._calls: dict[int, Replies] = {}
        self._end: str | None = None  # why the worker has ended
        self._is_closing = False
        self._heartbeat: Heartbeat | None = None
        self._on_death: Callable[[str], None] | None = None
        self._reader = asyncio.create_task(self._read(process.stdout))
        self._watcher = asyncio.create_task(self._watch(hang_s))

    @classmethod
    async def spawn(cls, name: str, files: FileWatch, *, shares_cores: bool, hang_s: float) -> Self:
        """Start a fresh interpreter, which sees the same packages but never our `__main__`."""
        path = os.pathsep.join(entry for entry in sys.path if entry)
        inherited = {
            key: value for key, value in os.environ.items() if key not in KEY_VARIABLES.values()
        }
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "booster_core._worker"),
            *(str(logger.getEffectiveLevel()), "shared" if shares_cores else "alone"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**_ENVIRONMENT, **inherited, "PYTHONPATH": path},
            # A process group of its own, on POSIX and on Windows, keeps Ctrl-C from the worker.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        return cls(name, process, files, hang_s, shares_cores=shares_cores)

    @property
    def alive(self) -> bool:
        return self._end is None

    def supervise(self, on_death: Callable[[str], None]) -> None:
        """From now on the worker must send heartbeats. `on_death` is told why it ended."""
        self._on_death = on_death

    @contextlib.contextmanager
    def call(self, message: SurveyBackends | Measure | Load | Generate | Ask) -> Iterator[Replies]:
        """Send a message. Leaving the block by an exception cancels what it began."""
        if self._end:
            raise self._error(self._end)
        call_id = next(self._ids)
        self._send(call_id, message)
        replies = self._calls[call_id] = Replies(lambda: self._send(call_id, Cancel()))
        try:
            yield replies
        except BaseException:
            replies.cancel()
            raise
        finally:
            if replies.timer:
                replies.timer.cancel()
            del self._calls[call_id]

    async def ask(self, message: SurveyBackends | Measure | Load | Ask) -> Any:
        with self.call(message) as replies:
            return await replies.next()

    async def try_ask(self, message: Ask, timeout_s: float) -> Any:
        """The answer, or None if the worker has ended or does not answer in time."""
        with contextlib.suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(timeout_s):
                return await self.ask(message)
        return None

    async def close(self, kill_timeout_s: float = _KILL_TIMEOUT_S) -> None:
        """End the worker: once its input closes, it saves its KV cache and exits."""
        self._end = self._end or f"{self._name} was stopped"
        self._is_closing = True
        self._watcher.cancel()
        self._input.close()
        for replies in self._calls.values():
            replies.put(self._error(self._end))
        if self._on_death:  # a worker that never loaded has nothing to save
            await asyncio.wait([self._reader], timeout=_EXIT_TIMEOUT_S)
        if not self._reader.done():
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            # A process that is stuck in a driver can outlast its kill, and a child hold its pipe.
            await asyncio.wait([self._reader], timeout=kill_timeout_s)

    def _send(self, call_id: int, message: object) -> None:
        if not self._input.is_closing():
            self._input.write(protocol.frame((call_id, message)))

    def _error(self, end: str) -> Unavailable:
        return Unavailable(end) if self._is_closing else WorkerDied(end)

    async def _watch(self, hang_s: float) -> None:
        """The watchdog. It counts its own periods, so that a suspended server blames no worker."""
        period_s = min(hang_s / 4, _HEARTBEAT_S)
        stuck_s = frozen_s = 0.0
        progress: object = None
        while stuck_s < hang_s:
            before, progress_before = self._heartbeat, progress
            if self._on_death:
                self._send(protocol.HEARTBEAT_ID, None)
            await asyncio.sleep(period_s)
            now, progress = self._heartbeat, self._progress()
            stuck_s = stuck_s + period_s if progress == progress_before else 0
            # A long step is slow and not frozen, since it keeps the CPU busy.
            cpu_s = now.cpu_s - before.cpu_s if now and before else 0
            frozen_s = frozen_s + period_s if stuck_s and cpu_s < _BUSY_SHARE * period_s else 0
            self.is_frozen = frozen_s >= _FROZEN_S
        end = (
            f"the process that runs {self._name} made no progress for {hang_s:g} s and was killed; "
            "if one step can take so long, raise --limit hang_s"
        )
        # The call that hung gets a plain Unavailable, since a WorkerDied would be retried.
        if self._heartbeat and self._heartbeat.call_id in self._calls:
            self._calls[self._heartbeat.call_id].put(Unavailable(end))
        self._kill(end)

    def _progress(self) -> object:
        """A value that stays the same only while the worker is stuck."""
        if self._on_death:
            return self._heartbeat.began if self._heartbeat else None
        # A load may take any time while it uses the CPU. Without a call, the worker waits for room.
        return _cpu_times(self.pid) if self._calls else object()

    def _kill(self, end: str) -> None:
        self._end = end
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        # The calls fail at once, as a process that is stuck in a driver can outlast its kill.
        self._fail_all(end)

    def _kill_if_overwritten(self) -> None:
        """This runs before each reply is passed on, so that none comes from mixed weights."""
        if self._end is None and (path := self.files.overwritten()):
            self._kill(
                f"{path.name} was overwritten or touched while {self._name} ran from it; "
                "send the request again, and replace a served file with mv rather than cp"
            )

    async def _read(self, output: asyncio.StreamReader) -> None:
        try:
            while True:
                (size,) = protocol.LENGTH.unpack(await output.readexactly(protocol.LENGTH.size))
                self._deliver(pickle.loads(await output.readexactly(size)))
        except asyncio.IncompleteReadError:
            pass
        except Exception:
            logger.exception("a message from the worker of %s could not be read", self._name)
        self._input.close()
        status = await self._process.wait()
        self._kill_if_overwritten()  # a file that shrinks under its mapping is a bus error
        if self._end is None:
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            self._end = f"the process that runs {self._name} ended unexpectedly ({cause})"
        self._watcher.cancel()
        self._fail_all(self._end)
        with contextlib.suppress(OSError):  # or early Pythons 3.11 log a broken pipe's traceback
            await self._input.wait_closed()

    def _deliver(self, messages: list[tuple[int, Any]]) -> None:
        self._kill_if_overwritten()
        for call_id, reply in messages:
            if call_id == protocol.LOG_ID:
                name, level, text = reply
                logging.getLogger(name).log(level, "%s", text)
            elif call_id == protocol.HEARTBEAT_ID:
                self._heartbeat = reply
            elif replies := self._calls.get(call_id):
                replies.put(reply)

    def _fail_all(self, end: str) -> None:
        on_death, self._on_death = self._on_death, None
        if on_death and not self._is_closing:
            on_death(end)
        for replies in self._calls.values():
            replies.put(self._error(end))


def _size_bytes(reply: object) -> int:
    """About how much memory an event holds."""
    match reply:
        case Text(text=text, logprobs=logprobs):
            return len(text) + _OBJECT_BYTES + _logprobs_bytes(logprobs)
        case PromptLogprobs(logprobs=logprobs):
            return _OBJECT_BYTES + _logprobs_bytes(logprobs)
        case Reasoning(text=text) | ToolCallPart(arguments=text):
            return len(text) + _OBJECT_BYTES
        case Finished(tokens=tokens):
            return 40 * len(tokens) + _OBJECT_BYTES
    return _OBJECT_BYTES


def _logprobs_bytes(logprobs: tuple[Logprob, ...]) -> int:
    return _OBJECT_BYTES * sum(1 + len(each.top) for each in logprobs)


def _cpu_times(pid: int) -> object:
    with contextlib.suppress(psutil.Error):
        # On Windows a virtual environment's python only launches the real one.
        process = psutil.Process(pid)
        return [each.cpu_times() for each in (process, *process.children(recursive=True))]
    return object()
