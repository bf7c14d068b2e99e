"""Model names and their short forms, and the file names of a split model."""

import re
from collections.abc import Collection, Iterable

from .._errors import InvalidRequest, ModelNotFound


def match_name(wanted: str, known: Iterable[str]) -> list[str]:
    """The known names that fit `wanted` best. More than one means that it is ambiguous.

    The order is: exact, any letter case, with or without `.gguf`, then the short forms of
    `OWNER/REPO:QUANT`, which leave out the owner, the type or both.
    """
    names, bare = list(dict.fromkeys(known)), _bare(wanted)
    return (
        [name for name in names if name == wanted]
        or [name for name in names if name.casefold() == wanted.casefold()]
        or [name for name in names if _bare(name) == bare]
        or [name for name in names if bare and bare in _short_forms(_bare(name))]
    )


def one_name(wanted: str, known: Collection[str]) -> str:
    """The single best match, or ModelNotFound with the candidates."""
    matches = match_name(wanted, known)
    if len(matches) > 1:
        raise ModelNotFound(f"{wanted!r} fits several models: {', '.join(sorted(matches))}")
    if not matches:
        stored = f"stored: {', '.join(sorted(known))}" if known else "none is stored yet"
        raise ModelNotFound(f"no model is named {wanted!r}; {stored}")
    return matches[0]


def check_name(name: str) -> None:
    if not (0 < len(name) <= 255 and name.isprintable() and name == name.strip().lstrip("-")):
        raise InvalidRequest(
            f"{name!r} cannot be a model's name: choose 1 to 255 printable characters "
            "that start with neither a space nor a dash, with --name"
        )


def split_part(filename: str) -> tuple[str, int]:
    """A GGUF file's stem, without any `-00001-of-00003`, and how many parts the name claims."""
    if found := re.fullmatch(r"(.+)-[0-9]{5}-of-([0-9]{5})\.gguf", filename):
        return found[1], max(int(found[2]), 1)
    return re.sub(r"(?i)(?<=.)\.gguf$", "", filename), 1


def part_names(stem: str, count: int) -> list[str]:
    """The file names under which llama.cpp looks for a model's parts."""
    if count == 1:
        return [f"{stem}.gguf"]
    return [f"{stem}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]


def _bare(name: str) -> str:
    return name.casefold().removesuffix(".gguf")


def _short_forms(name: str) -> set[str]:
    repository, colon, quant = name.partition(":")
    short = repository.rpartition("/")[2]
    return {repository, short, short + colon + quant}
