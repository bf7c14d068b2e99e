"""The Engine's handle on one worker process."""

import asyncio
import contextlib
import itertools
import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

from .._contracts.events import Finished, Reasoning, Text, ToolCallPart
from .._errors import BoosterError, Unavailable
from .._worker.protocol import FLUSH_S, LENGTH, LOG_ID, Ask, Cancel, Generate, Load, frame

logger = logging.getLogger(__name__)

_EXIT_TIMEOUT_S = FLUSH_S + 2
_UNREAD_BYTES = 16 * 1024 * 1024
_OBJECT_BYTES = 256  # an event or a logprob, with its fields
_TUNING = {
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's own threads would only compete with the backend's
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages for weights and cache, where allowed
}
# OpenMP threads spin while they wait for each other. That is quickest on cores of their own, but
# twenty times slower when the thread that they wait for needs the core.
_SHARING = {"GOMP_SPINCOUNT": "300", "KMP_BLOCKTIME": "0"}


class Replies:
    """What the worker sends for one call.

    The worker never waits for a reader, whose sequence would then be kept from others. So what is
    unread piles up here, and past a limit the call is given up.
    """

    def __init__(self, cancel: Callable[[], None]) -> None:
        self.timer: asyncio.TimerHandle | None = None
        self.cancel = cancel
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        self._unread_bytes = 0
        self._failed = False
        self._unfinished = 0
        self._over: Callable[[], None] = lambda: None

    def when_over(self, choices: int, over: Callable[[], None]) -> None:
        """Call `over` once that many choices have finished, or an error has come."""
        self._unfinished, self._over = choices, over

    def put(self, reply: object) -> None:
        if self._failed:
            return
        if self._unread_bytes > _UNREAD_BYTES:
            self.cancel()
            reply = Unavailable(
                f"the answer was given up with {_UNREAD_BYTES >> 20} MiB of it unread; "
                "read it as it comes, or ask for less"
            )
        self._failed = isinstance(reply, BoosterError)
        self._unread_bytes += _size(reply)
        self._queue.put_nowait(reply)
        self._unfinished -= isinstance(reply, Finished)
        if not self._unfinished or self._failed:
            self._over()

    def abort_after(self, delay_s: float, error: BoosterError) -> None:
        """Stop the work then, whether or not anyone is reading."""

        def abort() -> None:
            self.cancel()
            self.put(error)

        self.timer = asyncio.get_running_loop().call_later(delay_s, abort)

    async def next(self) -> Any:
        reply = await self._queue.get()
        self._unread_bytes -= _size(reply)
        if isinstance(reply, BoosterError):
            raise reply
        return reply


def _size(reply: object) -> int:
    """About how much memory an event holds."""
    match reply:
        case Text(text=text, logprobs=logprobs):
            return len(text) + _OBJECT_BYTES * (1 + sum(1 + len(each.top) for each in logprobs))
        case Reasoning(text=text) | ToolCallPart(arguments=text):
            return len(text) + _OBJECT_BYTES
        case Finished(tokens=tokens):
            return 40 * len(tokens) + _OBJECT_BYTES
    return _OBJECT_BYTES


class WorkerProcess:
    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        assert process.stdout
        self._name = name
        self._process = process
        self.pid = process.pid
        self._input = process.stdin
        self._ids = itertools.count()
        self._calls: dict[int, Replies] = {}
        self._end: str | None = None
        self._reader = asyncio.create_task(self._read(process.stdout))

    @classmethod
    async def spawn(cls, name: str, *, shares_cores: bool) -> Self:
        """Start a fresh interpreter, which sees the same packages but never our `__main__`."""
        path = os.pathsep.join(entry for entry in sys.path if entry)
        # A process group of its own keeps the terminal's Ctrl-C from it.
        apart: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "booster_core._worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**_TUNING, **(_SHARING if shares_cores else {}), **os.environ, "PYTHONPATH": path},
            **apart,
        )
        return cls(name, process)

    @property
    def alive(self) -> bool:
        return self._end is None

    @contextlib.contextmanager
    def call(self, message: Load | Generate | Ask) -> Iterator[Replies]:
        """Send a message. Leaving the block by an exception cancels what it began."""
        if self._end:
            raise Unavailable(self._end)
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

    async def ask(self, message: Load | Ask) -> Any:
        with self.call(message) as replies:
            return await replies.next()

    async def close(self) -> None:
        """End the worker: once its input closes, it saves its cache and exits."""
        self._end = self._end or f"{self._name} was stopped"
        self._input.close()
        if not (await asyncio.wait([self._reader], timeout=_EXIT_TIMEOUT_S))[0]:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._reader

    def _send(self, call_id: int, message: object) -> None:
        if not self._input.is_closing():
            self._input.write(frame((call_id, message)))

    async def _read(self, output: asyncio.StreamReader) -> None:
        try:
            while True:
                (size,) = LENGTH.unpack(await output.readexactly(LENGTH.size))
                for call_id, reply in pickle.loads(await output.readexactly(size)):
                    if call_id == LOG_ID:
                        logging.getLogger(reply[0]).log(reply[1], "%s", reply[2])
                    elif replies := self._calls.get(call_id):
                        replies.put(reply)
        except asyncio.IncompleteReadError:
            pass
        except Exception:
            logger.exception("a message from the worker of %s could not be read", self._name)
        self._input.close()
        status = await self._process.wait()
        if self._end is None:
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            self._end = f"the process that runs {self._name} ended unexpectedly ({cause})"
        for replies in self._calls.values():
            replies.put(Unavailable(self._end))
