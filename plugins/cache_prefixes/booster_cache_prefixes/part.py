"""A part of a saved sequence, and its file: a header, the stops, the tokens and the state.

Numbers are little-endian. The file's name begins with the part's id, which checks all but the
state, and the header has a checksum of the state. Reading a damaged file raises ValueError.
"""

import os
import re
import struct
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from booster_core._worker.origin import digest

TOKEN = np.dtype("<i4")
SUFFIX, UNFINISHED = ".prefix", ".unfinished"
SHORT_ID = 12
_MAGIC, _VERSION = b"BOOSTPFX", 2
# Magic, version, parent, start, the counts of stops and tokens, the state's size, the checksum.
_HEADER = struct.Struct("<8sI16sIIIQ16s")
_NAME = re.compile(r"([0-9a-f]{32})-([0-9a-f]{12})-([0-9a-z-]+)\.")


@dataclass(frozen=True, eq=False)
class Part:
    """The tokens of a sequence from `start` on, which follow the part whose id is `parent`.

    Ids are chained hashes, like vLLM's block hashes, from a root that stands for the model and the
    tenant. So an id covers all that the state depends on, and a shared prefix is kept once.
    """

    parent: str
    start: int
    tokens: NDArray[np.int32]
    stops: tuple[int, ...]
    """The lengths to which the state can be cut once loaded. Empty if any will do."""
    size_bytes: int

    @cached_property
    def id(self) -> str:
        return digest(self.parent, repr((self.start, self.stops)), self.tokens.tobytes())

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    def reach(self, tokens: NDArray[np.int32]) -> int:
        """The length up to which this part can serve the sequence `tokens`."""
        theirs = tokens[self.start : self.end]
        unlike = np.flatnonzero(theirs != self.tokens[: len(theirs)])
        shared = self.start + int(unlike[0] if len(unlike) else len(theirs))
        return max((n for n in self.stops if n <= shared), default=0) if self.stops else shared


class FileName(NamedTuple):
    """A part's file name, which says enough to erase a request's parts from a listing alone."""

    id: str
    short_parent: str
    labels: frozenset[str]

    def __str__(self) -> str:
        return "-".join([self.id, self.short_parent, *sorted(self.labels)]) + SUFFIX


def parse_name(text: str) -> FileName | None:
    found = _NAME.match(text)
    return FileName(found[1], found[2], frozenset(found[3].split("-"))) if found else None


def write_part(folder: Path, part: Part, state: memoryview, labels: frozenset[str]) -> Path:
    """The file appears whole or not at all. If power fails, its checksum stands in for fsync."""
    counts = (part.start, len(part.stops), len(part.tokens), len(state))
    parent = bytes.fromhex(part.parent)
    path = folder / str(FileName(part.id, part.parent[:SHORT_ID], labels))
    # The temporary file is private and has its labels too, since a crash may leave it behind.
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
    numbers_bytes = (stops + tokens) * TOKEN.itemsize
    if not tokens or os.fstat(file.fileno()).st_size != _HEADER.size + numbers_bytes + size_bytes:
        raise ValueError("its length is wrong")
    numbers = np.frombuffer(file.read(numbers_bytes), TOKEN)
    part = Part(parent.hex(), start, numbers[stops:], tuple(numbers[:stops].tolist()), size_bytes)
    if not path.name.startswith(part.id):
        raise ValueError("its name does not fit its content")
    return part, checksum


def _checksum(part: Part, state: memoryview) -> bytes:
    hashed = xxhash.xxh3_128(part.id.encode())
    hashed.update(state)
    return hashed.digest()
