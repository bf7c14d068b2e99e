"""What the Engine and its worker say to each other: pickles, each behind its length.

Both ends are this installation's own processes, joined by a private pipe. The Engine sends Load,
then the others. The worker sends lists of `(id, reply)`: for Load a Loaded, for Generate its
events, for Ask a value, and for any of them a BoosterError instead.
"""

import pickle
import struct
from dataclasses import dataclass
from typing import Any, Literal

from .._contracts.request import GenerateRequest
from .._contracts.settings import ModelSettings
from .._models.model_file import ModelFile

LENGTH = struct.Struct("<Q")
FLUSH_S = 20
"""How long a worker whose pipe has closed may take to save its cache."""
LOG_ID = -1
"""Stands for a call's id beside a log record: the logger's name, the level and the text."""
PULSE_ID = -2
"""The same for the Engine's question whether the worker is stuck, and for its Sign."""


@dataclass(frozen=True)
class Load:
    name: str
    pod: str
    file: ModelFile
    settings: ModelSettings
    log_level: int
    least_context: int = 0
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Generate:
    request: GenerateRequest


@dataclass(frozen=True)
class Ask:
    question: Literal[
        "check", "count", "encode", "tokenize", "frame", "detokenize", "pieces", "stats"
    ]
    argument: Any = None


@dataclass(frozen=True)
class Cancel:
    pass


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
