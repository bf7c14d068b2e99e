"""A part on disk, version 2: a fixed header, the stops, the tokens, then the backend's state.

Numbers are little-endian. The file's name begins with the part's id, which checks all but the
state, and the header has a checksum of the id and the state. Reading raises ValueError for anything
amiss.
"""

import os
import re
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
import xxhash

from booster_core._contracts.prefix_store import Origin

from .part import TOKEN, Part

SUFFIX, UNFINISHED = ".prefix", ".unfinished"
_MAGIC, _VERSION = b"BOOSTPFX", 2
# Magic, version, parent, start, the counts of stops and tokens, the state's size, the checksum.
_HEADER = struct.Struct("<8sI16sIIIQ16s")
_SHORT_ID = 12
_NAME = re.compile(r"([0-9a-f]{32})-([0-9a-f]{12})-([0-9a-z-]+)\.")


@dataclass(frozen=True)
class FileName:
    """It says enough to erase a request's parts from a listing of the folder alone."""

    id: str
    parent: str
    """The `short_id` of the part before it."""
    labels: frozenset[str]

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = _NAME.match(text)
        return cls(found[1], found[2], frozenset(found[3].split("-"))) if found else None

    @property
    def short_id(self) -> str:
        return self.id[:_SHORT_ID]

    def __str__(self) -> str:
        return "-".join([self.id, self.parent, *sorted(self.labels)]) + SUFFIX


def write(folder: Path, part: Part, state: memoryview, origin: Origin) -> Path:
    """The file appears whole or not at all. If power fails, its checksum stands in for fsync."""
    counts = (part.start, len(part.stops), len(part.tokens), len(state))
    parent = bytes.fromhex(part.parent)
    path = folder / str(FileName(part.id, part.parent[:_SHORT_ID], origin.labels))
    # It is for this user alone, and has its labels at once, as a crash may leave it behind.
    handle, name = tempfile.mkstemp(UNFINISHED, f"{path.stem}.", folder)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(_HEADER.pack(_MAGIC, _VERSION, parent, *counts, _checksum(part, state)))
            file.write(np.array(part.stops, TOKEN).tobytes() + part.tokens.tobytes())
            file.write(state)
        return Path(name).replace(path)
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
    if not path.name.startswith(part.id):
        raise ValueError("its name does not fit its content")
    return part, checksum


def _checksum(part: Part, state: memoryview) -> bytes:
    hashed = xxhash.xxh3_128(part.id.encode())
    hashed.update(state)
    return hashed.digest()
