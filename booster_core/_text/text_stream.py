"""Passes text on up to a stop string, holding back what may be the start of one."""

from collections.abc import Sequence


class TextStream:
    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._firsts = {stop[0] for stop in stops}
        self.held = ""
        self.stop: str | None = None
        """The stop string that was found. Nothing may be fed after it."""
        self.rest = ""
        """What came after it."""

    @property
    def unreleased(self) -> int:
        """How many characters have come after all that was released."""
        return len(self.held) + len(self.stop or "") + len(self.rest)

    def feed(self, fresh: str, *, last: bool = False) -> str:
        """The text that `fresh` releases."""
        text = self.held + fresh
        if self._firsts.isdisjoint(text):
            return text
        # The stop that ends first wins, so the result does not depend on where tokens split.
        if found := [(at + len(s), at, s) for s in self._stops if (at := text.find(s)) >= 0]:
            after, end, self.stop = min(found)
            self.held, self.rest = "", text[after:]
            return text[:end]
        end = len(text) if last else min(_overlap_start(text, stop) for stop in self._stops)
        self.held = text[end:]
        return text[:end]


def _overlap_start(text: str, stop: str) -> int:
    """Where the longest ending of `text` that begins `stop` starts."""
    at = text.find(stop[0], max(len(text) - len(stop), 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
