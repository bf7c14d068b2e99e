"""Measures a client's JSON, for the methods of `ServerLimits` that hold it to the limits."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

_BLOCK_CHARACTERS = 32 * 1024
_INTEGERS_PER_VALUE = 4
_SHORT_INTEGER = re.compile(r"(?<![0-9.eE+-])-?[0-9]{1,10}(?![0-9.eE])")
# Each of true, false and null has exactly one of these letters.
_DIGIT_OR_LITERAL = re.compile(r"[0-9tfn]")


def running_totals(texts: Iterable[str]) -> Iterator[tuple[int, float]]:
    """Yield the containers and the values so far, counted as `ServerLimits` describes.

    The texts are not parsed, and need not be valid. They are scanned a block at a time, so that
    other threads can run meanwhile and the caller can stop early.
    """
    containers, values = 0, 0.0
    for text in texts:
        in_string = False
        open_escape = ""
        for start in range(0, len(text), _BLOCK_CHARACTERS):
            block = open_escape + text[start : start + _BLOCK_CHARACTERS]
            block = block.replace("\\\\", "").replace('\\"', "")
            open_escape = "\\" if block.endswith("\\") else ""
            parts = block.split('"')
            outside_strings = parts[1::2] if in_string else parts[::2]
            quotes = len(parts) - 1
            if quotes % 2:
                in_string = not in_string
            rest, integers = _SHORT_INTEGER.subn("", " ".join(outside_strings))
            opened = rest.count("[") + rest.count("{")
            others = len(_DIGIT_OR_LITERAL.findall(rest))
            containers += opened
            values += opened + quotes / 2 + others + integers / _INTEGERS_PER_VALUE
            yield containers, values


def is_deeper(data: object, depth: int) -> bool:
    """Whether parsed JSON has more than `depth` levels of arrays and objects."""
    level: list[Any] = [[data]]
    for _ in range(depth + 1):
        items = (item for box in level for item in (box.values() if type(box) is dict else box))
        level = [item for item in items if type(item) in (dict, list)]
        if not level:
            return False
    return True
