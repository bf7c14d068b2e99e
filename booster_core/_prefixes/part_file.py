"""A part on disk, version 1: a fixed header, the stops, the tokens, then the backend's state.

Numbers are little-endian. The file's name is the part's id, which checks all but the state, and
the header has a checksum of the id and the state. Reading raises ValueError for anything amiss.
"""

import os
import struct
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xxhash

from .part import TOKEN, Part

SUFFIX, UNFINISHED = ".prefix", ".unfinished"
_MAGIC, _VERSION = b"BOOSTPFX", 1
# Magic, version, parent, start, the counts of stops and tokens, the state's size, the checksum.
_HEADER = struct.Struct("<8sI16sIIIQ16s")


def write(folder: Path, part: Part, state: memoryview) -> None:
    """The file appears whole or not at all. If power fails, its checksum stands in for fsync."""
    counts = (part.start, len(part.stops), len(part.tokens), len(state))
    parent = bytes.fromhex(part.parent)
    handle, name = tempfile.mkstemp(UNFINISHED, dir=folder)  # for this user alone
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(_HEADER.pack(_MAGIC, _VERSION, parent, *counts, _checksum(part, state)))
            file.write(np.array(part.stops, TOKEN).tobytes() + part.tokens.tobytes())
            file.write(state)
        Path(name).replace(folder / f"{part.id}{SUFFIX}")
    finally:
        Path(name).unlink(missing_ok=True)


def read_part(path: Path) -> Part:
    with path.open("rb") as file:
        return _read_head(file, path)[0]


def read_state(path: Path) -> memoryview:
    with path.open("rb") as file:
        part, checksum = _read_head(file, path)
        state = np.empty(part.size_bytes, np.uint8).data
        file.readinto(state)
    if _checksum(part, state) != checksum:
        raise ValueError("its checksum is wrong")
    return state


def _read_head(file: BinaryIO, path: Path) -> tuple[Part, bytes]:
    header = file.read(_HEADER.size).ljust(_HEADER.size)
    magic, version, parent, start, stops, tokens, size_bytes, checksum = _HEADER.unpack(header)
    if (magic, version) != (_MAGIC, _VERSION):
        raise ValueError("it is not of this format")
    listed = (stops + tokens) * TOKEN.itemsize
    if not tokens or os.fstat(file.fileno()).st_size != _HEADER.size + listed + size_bytes:
        raise ValueError("its length is wrong")
    numbers = np.frombuffer(file.read(listed), TOKEN)
    part = Part(parent.hex(), start, numbers[stops:], tuple(numbers[:stops].tolist()), size_bytes)
    if part.id != path.stem:
        raise ValueError("its name does not fit its content")
    return part, checksum


def _checksum(part: Part, state: memoryview) -> bytes:
    hashed = xxhash.xxh3_128(part.id.encode())
    hashed.update(state)
    return hashed.digest()
