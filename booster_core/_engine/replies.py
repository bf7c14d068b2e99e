"""What a worker has sent for one call, until it is read."""

import asyncio
from collections.abc import Callable
from typing import Any

from .._contracts.errors import BoosterError, Unavailable
from .._contracts.events import Finished, Reasoning, Text, ToolCallPart

_MAX_UNREAD_BYTES = 16 * 1024 * 1024
_OBJECT_BYTES = 256  # an event or a logprob, with its fields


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


def _size_bytes(reply: object) -> int:
    """About how much memory an event holds."""
    match reply:
        case Text(text=text, logprobs=logprobs):
            return len(text) + _OBJECT_BYTES * (1 + sum(1 + len(each.top) for each in logprobs))
        case Reasoning(text=text) | ToolCallPart(arguments=text):
            return len(text) + _OBJECT_BYTES
        case Finished(tokens=tokens):
            return 40 * len(tokens) + _OBJECT_BYTES
    return _OBJECT_BYTES
