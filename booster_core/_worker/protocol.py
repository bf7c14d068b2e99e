"""What the Engine and its worker say to each other: pickles, each behind its length.

Both ends are this installation's own processes, joined by a private pipe. The Engine sends
SurveyBackends and Load, and then the others. The worker sends lists of `(id, reply)`: for Generate
its events, for Ask a value, and for any message a BoosterError instead.
"""

import pickle
import struct
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from .._contracts.prefix_store import Origin
from .._contracts.request import GenerateRequest
from .._contracts.settings import ModelSettings
from .._models.backend_choice import LoadPlan
from .._models.locate import ModelFiles

Value = TypeVar("Value")

LENGTH = struct.Struct("<Q")
FLUSH_S = 20
"""How long a worker whose pipe has closed may take to save its cache."""
LOG_ID = -1
"""Stands for a call's id beside a log record: the logger's name, the level and the text."""
HEARTBEAT_ID = -2
"""The same for the Engine's question whether the worker is stuck, and for its Heartbeat."""

Question = Literal[
    "check",
    "check_images",
    "count",
    "encode",
    "tokenize",
    "frame",
    "detokenize",
    "pieces",
    "stats",
    "forget",
    "rescan",
]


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
class Generate:
    request: GenerateRequest
    origin: Origin


@dataclass(frozen=True)
class Ask:
    question: Question
    argument: Any = None
    tenant: str = ""
    """Whose turn it takes, where the argument does not say."""


@dataclass(frozen=True)
class Cancel:
    pass


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data


@dataclass(frozen=True)
class _Pickled:
    data: bytes

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return pickle.loads, (self.data,)


def pickled(value: Value) -> Value:
    """A stand-in that `frame` only copies, and that the worker receives as the value itself.

    So a large request can be pickled away from the event loop, before its turn on the pipe.
    """
    return cast(Value, _Pickled(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)))
