'''Joins typed or piped lines into entries. An entry is one line, or several between `"""`.'''

import re
from collections.abc import Callable

from booster_core import InvalidRequest

QUOTES = '"""'
_OPENING = re.compile(r'\s*(?:/set\s+system\s+)?"""', re.IGNORECASE)


def read_entry(read_line: Callable[[str], str]) -> str:
    """One message or command, with its quotes. `read_line` takes a prompt, or raises EOFError."""
    entry = read_line(">>> ")
    opening = _OPENING.match(entry)
    if not opening or QUOTES in entry[opening.end() :]:
        return entry.strip()
    lines = [entry]
    while len(lines) == 1 or not lines[-1].rstrip().endswith(QUOTES):
        try:
            lines.append(read_line("... "))
        except EOFError:
            raise InvalidRequest(f"the text after {QUOTES} was not closed by {QUOTES}") from None
    return "\n".join(lines).strip()


def without_triple_quotes(entry: str) -> str:
    """The text between the quotes, with its indentation, or else the entry as it is."""
    if len(entry) >= 2 * len(QUOTES) and entry.startswith(QUOTES) and entry.endswith(QUOTES):
        return entry[len(QUOTES) : -len(QUOTES)].strip("\n")
    return entry
