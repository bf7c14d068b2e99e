"""Fingerprints of a request's prefixes, by which later requests find where they are cached."""

from collections.abc import Iterator
from dataclasses import dataclass

from booster_core import GenerateRequest

_PIECE = 256  # characters, or tokens
_LAST_MARKS = 64


@dataclass(frozen=True)
class Mark:
    key: int
    length: int
    """Of the prefix, roughly in characters."""


def marks_of(request: GenerateRequest) -> list[Mark]:
    """The longest first: the request's whole input, all that end near that, and a few earlier."""
    tools = tuple(tool.name for tool in request.tools)
    key, length, ends = hash((request.tenant, tools, request.history_tokens)), 0, []
    for piece, size, may_end in _pieces(request):
        key, length = hash((key, piece)), length + size
        ends.append((key, length, may_end))
    # An earlier request of the conversation ended where a message does, however long the rest is.
    turns = set([at for at, end in enumerate(ends, 1) if end[2]][-_LAST_MARKS:])
    return [
        Mark(key, length)
        for at, (key, length, _) in reversed(list(enumerate(ends, 1)))
        if at in turns or at > len(ends) - _LAST_MARKS or at.bit_count() == 1
    ]


def _pieces(request: GenerateRequest) -> Iterator[tuple[object, int, bool]]:
    text: str | tuple[int, ...] = request.prompt or request.prompt_tokens or ""
    for at in range(0, len(text), _PIECE):
        yield (piece := text[at : at + _PIECE]), len(piece), False
    for message in request.messages or ():
        for at in range(0, len(message.content), _PIECE):
            yield (piece := message.content[at : at + _PIECE]), len(piece), False
        images = tuple(image.data or image.url for image in message.images)
        yield (message.role, images), 8 + _PIECE * len(images), True
