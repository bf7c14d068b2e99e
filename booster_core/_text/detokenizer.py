"""Incremental detokenization, and the search for stop strings in the text that it yields."""

import codecs
from collections import deque
from collections.abc import Sequence

from .._contracts.events import Logprob


class Detokenizer:
    """Decodes one answer a token at a time, and remembers where in the text each token lies.

    The output parser may hold text back. When it releases that text, `release` removes the
    control tokens from it and finds its logprobs.
    """

    def __init__(self, *, drops_space: bool) -> None:
        self.drops_space = drops_space
        """Whether a space at the start of the next token is the tokenizer's own."""
        # A character that the token limit cuts short stays in the decoder, and is dropped.
        self.decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._length = 0
        # The start, end and logprob of each token that has one. A control token's is None.
        self._spans: deque[tuple[int, int, Logprob | None]] = deque()

    @property
    def pending_bytes(self) -> int:
        """The bytes of a character that is not complete yet."""
        return len(self.decoder.getstate()[0])

    def decode(self, piece: bytes, logprob: Logprob | None, *, is_control: bool) -> str:
        if self.drops_space:
            piece = piece.removeprefix(b" ")
            self.drops_space = False
        text = self.decoder.decode(piece)
        start = self._length
        self._length += len(text)
        if is_control:
            self._spans.append((start, self._length, None))
        elif logprob and piece:
            self._spans.append((start, self._length, logprob))
        return text

    def release(self, text: str, later_characters: int) -> tuple[str, tuple[Logprob, ...]]:
        """`text` without its control tokens, and the logprobs of the tokens that begin in it.

        `later_characters` have been decoded after that text. All before it is forgotten.
        """
        if not self._spans:
            return text, ()
        end = self._length - later_characters
        start = shown_from = end - len(text)
        shown, logprobs = "", []
        while self._spans and self._spans[0][0] < end:
            token_start, token_end, logprob = self._spans[0]
            if logprob is None and token_end > start:
                shown += text[shown_from - start : max(token_start - start, 0)]
                shown_from = token_end
                if token_end > end:
                    break
            elif logprob and (token_start >= start or token_end > start):
                logprobs.append(logprob)
            self._spans.popleft()
        return shown + text[shown_from - start :], tuple(logprobs)


class StopChecker:
    """Passes text on up to a stop string, and holds back what may be the start of one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self.stops = stops
        self._first_characters = {stop[0] for stop in stops}
        self.held = ""
        self.found: str | None = None
        """The stop string that has come. Nothing may be fed after it."""
        self.rest = ""
        """The text after that stop string."""

    @property
    def unreleased_characters(self) -> int:
        return len(self.held) + len(self.found or "") + len(self.rest)

    def feed(self, new_text: str, *, last: bool = False) -> str:
        """Returns the text that is now known to precede any stop string."""
        text = self.held + new_text
        if self._first_characters.isdisjoint(text):
            return text
        matches = [(text.find(stop), stop) for stop in self.stops if stop in text]
        if matches:
            # The stop that ends first wins, so the result does not depend on where tokens split.
            start, self.found = min(matches, key=lambda match: (match[0] + len(match[1]), match))
            self.held = ""
            self.rest = text[start + len(self.found) :]
            return text[:start]
        end = len(text) if last else min(_overlap_start(text, stop) for stop in self.stops)
        self.held = text[end:]
        return text[:end]


def _overlap_start(text: str, stop: str) -> int:
    """The start of the longest suffix of `text` that is a prefix of `stop`."""
    at = text.find(stop[0], max(len(text) - len(stop), 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
