"""Compares rendered texts by atoms, so that no tag or word is cut in two.

An atom is a word, a single other character, or a tag. A word in small letters right after a tag
is part of it, as in `<|channel|>final`.
"""

import re
from itertools import takewhile

TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z][A-Z_ ]*\]")
_ATOM = re.compile(rf"(?:{TAG.pattern})[a-z]*|\w+|.", re.DOTALL)


def atoms(text: str) -> list[str]:
    return _ATOM.findall(text)


def common_prefix(*texts: str) -> str:
    return "".join(_shared([atoms(text) for text in texts]))


def common_suffix(*texts: str) -> str:
    return "".join(reversed(_shared([atoms(text)[::-1] for text in texts])))


def after(word: str, text: str) -> str:
    """What follows the last `word`. Nothing, if there is none."""
    _, found, rest = text.rpartition(word)
    return rest if found else ""


def before(word: str, text: str) -> str | None:
    """What comes before the first `word`, if there is one."""
    lead, found, _ = text.partition(word)
    return lead if found else None


def leading_space(text: str) -> str:
    return text.removesuffix(text.lstrip())


def _shared(sequences: list[list[str]]) -> list[str]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
