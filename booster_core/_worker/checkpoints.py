"""A helper for backends: the states to which sequences can go back, within a budget of memory."""

import logging
import struct
from typing import ClassVar

logger = logging.getLogger(__name__)

_TRAILER = struct.Struct("<QQ")  # a length in tokens, and a size in bytes


class Checkpoints:
    """Keeps the checkpoints of a `Checkpointing` backend, whose states are opaque bytes here.

    `max_bytes` is for all sequences together, and is usually `Layout.spare_bytes`. Beyond it the
    oldest are dropped. A state that was added to several sequences, as by a fork, counts once.
    """

    EACH_SEQUENCE: ClassVar[int] = 4
    """The most that one sequence keeps. Give it as `Costs.checkpoints`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._warned = False
        self._states: dict[tuple[int, int], memoryview] = {}  # by sequence and length; oldest first

    def of(self, seq: int) -> dict[int, memoryview]:
        """A sequence's states, by its length in tokens when each was taken."""
        return {n: state for (other, n), state in self._states.items() if other == seq}

    def add(self, seq: int, n: int, state: memoryview) -> None:
        """Keep the state of a sequence at `n` tokens, as memory allows.

        `state` is a flat view of bytes, and is not empty. It is not copied, so do not change it.
        """
        if len(state) > self._max_bytes:
            if not self._warned:
                logger.warning(
                    "too little memory is free for checkpoints, so prompts may be read again"
                )
            self._warned = True
            return
        self._states[seq, n] = state
        lengths = sorted(self.of(seq))
        if len(lengths) > self.EACH_SEQUENCE:
            # The first checkpoint stays, as other conversations begin with the same system text.
            del self._states[seq, lengths[1]]
        while self._held_bytes() > self._max_bytes:
            del self._states[next(iter(self._states))]

    def _held_bytes(self) -> int:
        sizes = {id(state): len(state) for state in self._states.values()}
        return sum(sizes.values())

    def cut(self, seq: int, n: int) -> None:
        """Drop a sequence's states beyond `n` tokens."""
        for length in self.of(seq):
            if length > n:
                del self._states[seq, length]

    def pack(self, seq: int) -> bytes:
        """A sequence's checkpoints, to be appended to its own state in `Saving.save`."""
        # Checkpoints are read from the end, so each has a trailer. One of zeros marks their start.
        pieces: list[bytes | memoryview] = [_TRAILER.pack(0, 0)]
        for n, state in self.of(seq).items():
            pieces += [state, _TRAILER.pack(n, len(state))]
        return b"".join(pieces)

    @staticmethod
    def unpack(saved: memoryview) -> tuple[memoryview, dict[int, memoryview]]:
        """Split a saved sequence into its own state and copies of its checkpoints, by length.

        Raises ValueError if they are cut short, as `Saving.load` should.
        """
        states: dict[int, memoryview] = {}
        while len(saved) >= _TRAILER.size:
            n, size = _TRAILER.unpack(saved[-_TRAILER.size :])
            saved = saved[: -_TRAILER.size]
            if not size:
                return saved, states
            states[n] = memoryview(bytearray(saved[-size:]))
            saved = saved[:-size]
        raise ValueError("its checkpoints are cut short")
