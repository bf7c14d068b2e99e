"""Copies a sequence's state out of llama.cpp and back."""

import ctypes
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from booster_core import BoosterError, CacheFull

from ._native import llama, take_error

WHOLE = 0
PARTIAL = 1
"""Only what cannot be rewound: a recurrent state, or a sliding window."""


def build() -> str:
    """Tells one build of llama.cpp from another."""
    library = Path(llama._lib._name).stat()
    features = llama.llama_print_system_info().decode(errors="replace")
    return f"{version('llama-cpp-python')} {library.st_size} {library.st_mtime_ns} {features}"


def read_state(context: Any, seq: int, kind: int, tail: bytes = b"") -> memoryview:
    size = llama.llama_state_seq_get_size_ext(context, seq, kind)
    state = np.empty(size + len(tail), np.uint8).data
    if llama.llama_state_seq_get_data_ext(context, _pointer(state), size, seq, kind) != size:
        raise BoosterError(f"llama.cpp cannot save sequence {seq}: {take_error()}")
    state[size:] = tail
    return state


def write_state(context: Any, seq: int, kind: int, state: memoryview) -> None:
    """Replace what the sequence holds. If that fails, it is left empty."""
    read = llama.llama_state_seq_set_data_ext(context, _pointer(state), len(state), seq, kind)
    if read != len(state):
        llama.llama_memory_seq_rm(llama.llama_get_memory(context), seq, -1, -1)
        if "cells in kv cache" in (cause := take_error()):
            raise CacheFull
        raise ValueError(f"llama.cpp cannot load it: {cause}")


def _pointer(state: memoryview) -> Any:
    return np.frombuffer(state, np.uint8).ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
