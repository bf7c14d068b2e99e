"""Measures JSON without parsing it, a block at a time so that other threads can run meanwhile."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BLOCK_CHARACTERS = 32 * 1024
_INTEGERS_PER_VALUE = 4
_SHORT_INTEGER = re.compile(r"(?<![0-9.eE+-])-?[0-9]{1,10}(?![0-9.eE])")
# Each of true, false and null has exactly one of these letters.
_DIGIT_OR_LITERAL = re.compile(r"[0-9tfn]")


class JsonSize(NamedTuple):
    containers: int
    values: float
    """Weighted by the cost of parsing and writing them, as `ServerLimits.json_values` says."""


def block_sizes(text: str) -> Iterator[JsonSize]:
    """They add up to the size of the text, which need not be valid JSON."""
    in_string, escape = False, ""
    for start in range(0, len(text), _BLOCK_CHARACTERS):
        block = escape + text[start : start + _BLOCK_CHARACTERS]
        block = block.replace("\\\\", "").replace('\\"', "")
        escape = "\\" if block.endswith("\\") else ""
        parts = block.split('"')
        outside = parts[1::2] if in_string else parts[::2]
        if len(parts) % 2 == 0:
            in_string = not in_string
        rest, integers = _SHORT_INTEGER.subn("", " ".join(outside))
        containers = rest.count("[") + rest.count("{")
        strings = (len(parts) - 1) / 2
        others = len(_DIGIT_OR_LITERAL.findall(rest))
        yield JsonSize(containers, containers + strings + others + integers / _INTEGERS_PER_VALUE)
