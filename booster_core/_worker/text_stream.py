"""Turns token pieces into text that is safe to send: whole characters, no part of a stop string."""

import codecs
from collections.abc import Sequence


class TextStream:
    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self.decoded = 0
        """How many characters have been decoded, and how many of them released."""
        self.released = 0
        self.stop: str | None = None
        """The stop string that was found. Nothing may be fed after it."""

    def feed(self, piece: bytes, *, last: bool = False) -> str:
        """The text that `piece` releases."""
        # A character that the token limit cuts short stays in the decoder, and is dropped.
        fresh = self._decoder.decode(piece)
        self.decoded += len(fresh)
        text = self._held + fresh
        # The stop that ends first wins, so the result does not depend on where tokens split.
        found = [(at + len(s), at, s) for s in self._stops if (at := text.find(s)) >= 0]
        if found:
            _, end, self.stop = min(found)
        elif last or not self._stops:
            end = len(text)
        else:
            end = min(_overlap_start(text, stop) for stop in self._stops)
        self._held = text[end:]
        self.released += end
        return text[:end]


def _overlap_start(text: str, stop: str) -> int:
    """Where the longest ending of `text` that begins `stop` starts."""
    at = text.find(stop[0], max(len(text) - len(stop), 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
