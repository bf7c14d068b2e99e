"""How the Engine and a worker process talk: the messages, and the worker's end of the pipe.

Both ends are this installation's own processes, so a message is a pickle after its length. The
Engine sends `(call id, message)`. The worker sends lists of `(call id, reply)`: events for a
Generate, one value for any other call, or else a BoosterError.
"""

import contextlib
import logging
import math
import os
import pickle
import struct
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, cast

from .._contracts.prefix_store import Origin
from .._contracts.request import GenerateRequest
from .._contracts.settings import ModelSettings
from .._models.backends import BackendPlan, LoadPlan
from .._models.locate import ModelFiles

Value = TypeVar("Value")

LENGTH = struct.Struct("<Q")
FLUSH_S = 20  # how long a worker whose pipe has closed may take to save its KV cache
LOG_ID = -1  # the call id of a log record, which is the logger's name, the level and the text
HEARTBEAT_ID = -2  # the call id of a Heartbeat, and of the Engine's request for one

# Each write wakes the server and its clients, who take a core from the forward pass. So a fast
# model's tokens are buffered for up to this long.
_BUFFER_S = 0.1

_TokenizerQuestion = Literal["tokenize", "frame", "detokenize", "pieces"]
_RequestQuestion = Literal["check", "check_images", "count", "render", "encode"]
Question = Literal[_TokenizerQuestion, _RequestQuestion, "stats", "forget", "rescan"]


@dataclass(frozen=True)
class SurveyBackends:
    """Asks a new worker which backends could run a model. The reply is a Survey."""

    files: ModelFiles
    settings: ModelSettings
    room_bytes: int
    """The main memory that there would be with all models unloaded."""
    held_gpu_bytes: int
    """The GPU memory that unloading all models would free."""


@dataclass(frozen=True)
class Load:
    """Has a worker load a model as the Engine has planned it. The reply is a Loaded."""

    name: str
    pod: str
    files: ModelFiles
    settings: ModelSettings
    plan: LoadPlan


@dataclass(frozen=True)
class Measure:
    """Has a new worker load one backend, time it, and exit. The reply is a Speed."""

    files: ModelFiles
    backend: BackendPlan


@dataclass(frozen=True)
class Generate:
    """Starts a generation. The replies are its events."""

    request: GenerateRequest
    origin: Origin


@dataclass(frozen=True)
class Ask:
    """A call with one reply. `tenant` is needed only if the argument is not a request."""

    question: Question
    argument: Any = None
    tenant: str = ""


class Cancel:
    """Stops the call whose id it is sent with."""


class Heartbeat(NamedTuple):
    """A worker's oldest unfinished work. The Engine sees a hang when `began` stops changing."""

    began: float
    call_id: int | None
    """The call that the work is for. A scheduler's step is for no single call."""
    cpu_s: float


_work_by_thread: dict[int, tuple[float, int | None]] = {}


class Watched:
    """Marks a block as one piece of work, which heartbeats report until it ends."""

    def __init__(self, call_id: int | None = None) -> None:
        self._call_id = call_id

    def __enter__(self) -> None:
        _work_by_thread[threading.get_ident()] = time.perf_counter(), self._call_id

    def __exit__(self, *_: object) -> None:
        del _work_by_thread[threading.get_ident()]


def heartbeat() -> Heartbeat:
    idle = (time.perf_counter(), None)
    began, call_id = min([*_work_by_thread.values(), idle], key=lambda work: work[0])
    return Heartbeat(began, call_id, time.process_time())


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data


@dataclass(frozen=True)
class _Pickled:
    """Pickled bytes that unpickle as the value they hold."""

    data: bytes

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return pickle.loads, (self.data,)


def pickled(value: Value) -> Value:
    """Pickle a large value ahead of time, off the event loop. `frame` then only copies it."""
    return cast(Value, _Pickled(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)))


class Pipe:
    """The worker's end. It takes over stdin and stdout, so whatever prints goes to stderr."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        self._buffered: list[tuple[int, object]] = []
        self._flush_at = 0.0
        # On Windows, loading a library that looks at stdin waits for any pending read of it.
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def receive(self) -> Any:
        """The next message. Raises EOFError once the Engine has closed the pipe, or died."""
        header = self._input.read(LENGTH.size)
        if len(header) == LENGTH.size:
            (size,) = LENGTH.unpack(header)
            data = self._input.read(size)
            if len(data) == size:
                return pickle.loads(data)
        raise EOFError

    def send(self, call_id: int, reply: object) -> None:
        """Send a reply at once, from any thread."""
        self._write([(call_id, reply)])

    def buffer(self, call_id: int, reply: object, *, urgent: bool) -> None:
        """Hold a reply until the next flush. Only the main thread may buffer and flush."""
        if urgent:
            self._flush_at = 0.0
        elif not self._buffered:
            self._flush_at = time.perf_counter() + _BUFFER_S
        self._buffered.append((call_id, reply))

    def flush(self, *, if_due_within_s: float = math.inf) -> None:
        if self._buffered and time.perf_counter() + if_due_within_s >= self._flush_at:
            self._write(self._buffered)
            self._buffered = []

    def _write(self, replies: list[tuple[int, object]]) -> None:
        data = frame(replies)
        with contextlib.suppress(OSError), self._lock:  # `receive` finds out that the Engine died
            self._output.write(data)
            self._output.flush()


class LogForwarder(logging.Handler):
    """Sends a worker's log records to the Engine, whose handlers decide what becomes of them."""

    def __init__(self, pipe: Pipe) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        self._pipe.send(LOG_ID, (record.name, record.levelno, self.format(record)))
