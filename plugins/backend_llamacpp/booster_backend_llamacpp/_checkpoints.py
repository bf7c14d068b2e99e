"""The states to which sequences can go back, within a budget of memory."""

import logging
import struct

logger = logging.getLogger(__name__)

EACH_SEQUENCE = 4
_TRAILER = struct.Struct("<QQ")  # a length in tokens, and a size in bytes


class Checkpoints:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._warned = False
        self._states: dict[tuple[int, int], memoryview] = {}  # by sequence and length; oldest first

    def of(self, seq: int) -> dict[int, memoryview]:
        return {n: state for (other, n), state in self._states.items() if other == seq}

    def add(self, seq: int, n: int, state: memoryview) -> None:
        if len(state) > self._max_bytes:
            if not self._warned:
                logger.warning(
                    "too little memory is free for checkpoints, so prompts may be read again"
                )
            self._warned = True
            return
        self._states[seq, n] = state
        # The first is kept: it ends the system text, which other conversations begin with.
        if len(lengths := sorted(self.of(seq))) > EACH_SEQUENCE:
            del self._states[seq, lengths[1]]
        while sum({id(s): len(s) for s in self._states.values()}.values()) > self._max_bytes:
            del self._states[next(iter(self._states))]

    def cut(self, seq: int, n: int) -> None:
        for length in self.of(seq):
            if length > n:
                del self._states[seq, length]

    def pack(self, seq: int) -> bytes:
        """To follow the sequence's own state: each with a trailer, after a trailer of zeros."""
        pieces: list[bytes | memoryview] = [_TRAILER.pack(0, 0)]
        for n, state in self.of(seq).items():
            pieces += [state, _TRAILER.pack(n, len(state))]
        return b"".join(pieces)


def unpack(saved: memoryview) -> tuple[memoryview, dict[int, memoryview]]:
    """The sequence's own state, and its checkpoints."""
    states: dict[int, memoryview] = {}
    while len(saved) >= _TRAILER.size:
        n, size = _TRAILER.unpack(saved[-_TRAILER.size :])
        saved = saved[: -_TRAILER.size]
        if not size:
            return saved, states
        states[n], saved = memoryview(bytearray(saved[-size:])), saved[:-size]
    raise ValueError("its checkpoints are cut short")
