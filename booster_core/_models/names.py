"""Model names and their short forms, and the file names of a split model."""

import re
from collections.abc import Collection, Iterable

from .._errors import InvalidRequest, ModelNotFound

_LATEST = ":latest"


def match_name(wanted: str, known: Iterable[str]) -> list[str]:
    """The known names that fit `wanted` best. More than one means that it is ambiguous.

    The order is: exact, any letter case, with or without `:latest`, with or without `.gguf`, then
    the short forms of `OWNER/REPO:QUANT`, which leave out the owner, the type or both.
    """
    names, bare = list(dict.fromkeys(known)), _bare(wanted)
    tagged = wanted.casefold().endswith(_LATEST)  # so it is not short for another tag
    hub_name = re.fullmatch(r"(?i)(?:hf|huggingface)\.co/([^/]+/[^/]+)", wanted)
    return (
        [name for name in names if name == wanted]
        or [name for name in names if name.casefold() == wanted.casefold()]
        or [name for name in names if fold_name(name) == fold_name(wanted)]
        or [name for name in names if _bare(name) == bare]
        or [name for name in names if bare and not tagged and bare in _short_forms(_bare(name))]
        or (match_name(hub_name[1], names) if hub_name else [])
    )


def fold_name(name: str) -> str:
    """What all spellings of one full name have in common."""
    return name.casefold().removesuffix(_LATEST)


def spellings(name: str) -> list[str]:
    """A name without `:latest` and with it, case-folded, and the given way first."""
    return list(dict.fromkeys([name.casefold(), fold_name(name), fold_name(name) + _LATEST]))


def one_name(wanted: str, known: Collection[str]) -> str:
    """The single best match, or ModelNotFound with the candidates."""
    matches = match_name(wanted, known)
    if len(matches) > 1:
        raise ModelNotFound(
            f"model {wanted!r} not found; it is short for several models: "
            + ", ".join(sorted(matches))
        )
    if not matches:
        raise not_found(wanted, known)
    return matches[0]


def not_found(wanted: str, known: Collection[str]) -> ModelNotFound:
    stored = f"stored: {', '.join(sorted(known))}" if known else "none is stored yet"
    return ModelNotFound(f"model {wanted!r} not found; {stored}")  # clients look for these words


def check_name(name: str) -> None:
    if not (0 < len(name) <= 255 and name.isprintable() and name == name.strip().lstrip("-")):
        raise InvalidRequest(
            f"{name!r} cannot be a model's name: choose 1 to 255 printable characters "
            "that start with neither a space nor a dash"
        )
    if fold_name(name) == "default":
        raise InvalidRequest(f"{name!r} means whichever model is the default; choose another name")
    if not fold_name(name) or fold_name(name).endswith(_LATEST):
        raise InvalidRequest(f"{name!r} cannot be a model's name: put a name before one {_LATEST}")


# On Windows: a separator, a drive or a stream, and a device.
_NOT_A_FILE = re.compile(r"(?i)[\\:]|^(con|prn|aux|nul|com\d|lpt\d|conin\$|conout\$) *(\.|$)")


def stays_inside(path: str) -> bool:
    """Whether a stranger's name for a file is safe to join to a folder, on any system."""
    return path.isprintable() and all(
        part.strip(". ") and not _NOT_A_FILE.search(part) for part in path.split("/")
    )


def split_part(filename: str) -> tuple[str, int]:
    """A model file's stem, without any `-00001-of-00003`, and how many parts the name claims."""
    if found := re.fullmatch(r"(.+)-[0-9]{5}-of-([0-9]{5})\.gguf", filename):
        return found[1], max(int(found[2]), 1)
    return re.sub(r"(?i)(?<=.)\.(gguf|bin)$", "", filename), 1


def part_names(stem: str, count: int) -> list[str]:
    """The file names under which llama.cpp looks for a model's parts."""
    if count == 1:
        return [f"{stem}.gguf"]
    return [f"{stem}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]


def _bare(name: str) -> str:
    return fold_name(name).removesuffix(".gguf").removesuffix(".bin")


def _short_forms(name: str) -> set[str]:
    repository, colon, quant = name.partition(":")
    if not quant or quant[0].isdigit():  # `OWNER/NAME` and `NAME:8b` are other models than `NAME`
        return set()
    short = repository.rpartition("/")[2]
    return {repository, short, short + colon + quant}
