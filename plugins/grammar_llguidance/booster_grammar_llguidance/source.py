"""Text that arrives in pieces, for parsers that are written as generators.

Such a parser reads like one for a whole text. Where it needs more than has arrived it yields, and
it is resumed when the next piece has come.
"""

import re
from collections.abc import Generator, Iterator, Sequence
from typing import TypeVar

from booster_core._text.text_stream import TextStream

_Result = TypeVar("_Result")
Reading = Generator[None, None, _Result]


class Source:
    def __init__(self, text: str = "", *, has_ended: bool = False) -> None:
        self._text = text
        self._at = 0
        self.has_ended = has_ended

    def extend(self, text: str) -> None:
        self._text, self._at = self._text[self._at :] + text, 0

    @property
    def unread(self) -> str:
        return self._text[self._at :]

    def skip(self, count: int) -> None:
        self._at += count

    def peek(self, count: int = 1) -> Reading[str]:
        """The next characters. There are fewer only at the end, and never none."""
        while len(self._text) - self._at < (1 if self.has_ended else count):
            yield
        return self._text[self._at : self._at + count]

    def starts_with(self, prefix: str) -> Reading[bool]:
        while not self._text.startswith(prefix, self._at):
            if self.has_ended or not prefix.startswith(self._text[self._at :][: len(prefix)]):
                return False
            yield
        return True

    def take(self, prefix: str) -> Reading[bool]:
        """Read past `prefix`, if it comes next."""
        if is_next := (yield from self.starts_with(prefix)):
            self.skip(len(prefix))
        return is_next

    def look(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match what has arrived, without waiting and without reading it."""
        return pattern.match(self._text, self._at)

    def first_of(self, *patterns: re.Pattern[str]) -> Reading[re.Match[str] | None]:
        """Wait until one of them matches, without reading it. None if the text ends first."""
        while True:
            for pattern in patterns:
                if found := self.look(pattern):
                    return found
            if self.has_ended:
                return None
            yield

    def until(self, ends: Sequence[str]) -> Iterator[str | None]:
        """Read past the first of `ends`. It yields the text before that, and None to wait."""
        stream = TextStream(ends)
        while True:
            text = stream.feed(self.unread)
            self._at = len(self._text) - len(stream.rest)
            if text:
                yield text
            if stream.stop is not None:
                return
            yield None
