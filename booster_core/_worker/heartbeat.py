"""What a worker's threads are busy with, so that the Engine can tell slow from stuck."""

import threading
import time
from typing import NamedTuple

Sign = tuple[float, int | None]
"""When the oldest unfinished piece of work began, and the call that it is for, if only one."""


class Heartbeat(NamedTuple):
    sign: Sign
    """It stays the same only while some work does not end."""
    processor_s: float


_busy: dict[int, Sign] = {}


class Working:
    """Marks its block as one piece of work."""

    def __init__(self, call_id: int | None = None) -> None:
        self._call_id = call_id

    def __enter__(self) -> None:
        _busy[threading.get_ident()] = time.perf_counter(), self._call_id

    def __exit__(self, *_: object) -> None:
        del _busy[threading.get_ident()]


def heartbeat() -> Heartbeat:
    oldest = min([*_busy.values(), (time.perf_counter(), None)], key=lambda sign: sign[0])
    return Heartbeat(oldest, time.process_time())
