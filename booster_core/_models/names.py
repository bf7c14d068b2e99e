"""Model names: which are allowed, which spellings are the same name, and their short forms.

A pulled model's full name is `OWNER/REPO:TAG`, where the tag is mostly a quantization type.
"""

import re
from collections.abc import Collection, Iterable

from .._contracts.errors import InvalidRequest, ModelNotFound
from .quants import as_quant, quant_in, quant_rank

_LATEST = ":latest"
_HUB_ADDRESS = re.compile(
    r"(?i)(?:https?://)?(?:www\.)?(?:hf|huggingface)\.co/"
    r"(?P<repository>[^/:]+/[^/:?#]+?)(?:\.git|/tree/main|(?P<tag>:[^?#]+?))?/?(?:[?#].*)?"
)


def match_name(wanted: str, known: Iterable[str]) -> list[str]:
    """The known names that fit `wanted` best. More than one means that it is ambiguous.

    The order is: exact, any letter case, with or without `:latest`, with or without `.gguf`, then
    the short forms of `OWNER/REPO:TAG`, which leave out the owner, the tag or both, and then those
    that keep only the type of a longer tag. A repository's address on the hub stands for its name.
    """
    names = list(dict.fromkeys(known))
    bare = bare_name(wanted)
    # `NAME:latest` is not short for another tag, but `OWNER/REPO:latest` pulls the default type.
    may_be_short = bool(bare) and ("/" in bare or not wanted.casefold().endswith(_LATEST))
    shortened = names if may_be_short else []
    matches = (
        [name for name in names if name == wanted]
        or [name for name in names if name.casefold() == wanted.casefold()]
        or [name for name in names if fold_name(name) == fold_name(wanted)]
        or [name for name in names if bare_name(name) == bare]
        or [name for name in shortened if bare in _short_forms(bare_name(name))]
        or [name for name in shortened if bare in _forms_by_type(bare_name(name))]
    )
    address = _HUB_ADDRESS.fullmatch(wanted)
    if address and not matches:
        return match_name(address["repository"] + (address["tag"] or ""), names)
    return matches


def prefer_default_type(wanted: str, matches: list[str]) -> list[str]:
    """As in a pull, `OWNER/REPO` with no tag means the default among that repository's types."""

    def rank(name: str) -> tuple[float, bool]:
        tag = name.partition(":")[2]
        # A pull with no tag stores the plain type, so that wins over a longer tag of that type.
        return quant_rank(quant_in(tag)), as_quant(tag) is None

    repositories = {bare_name(name).partition(":")[0] for name in matches}
    if "/" not in wanted or len(repositories) != 1:
        return matches
    best = min(map(rank, matches))
    return [name for name in matches if rank(name) == best]


def names_for(name: str) -> list[str]:
    """The ways to ask for a model that `match_name` knows, apart from case and `:latest`."""
    bare = bare_name(name)
    forms = [bare, *sorted(_short_forms(bare) | _forms_by_type(bare))]
    hosts = ("hf.co", "huggingface.co")
    forms += [f"{host}/{form}" for form in forms if form.count("/") == 1 for host in hosts]
    return [form + suffix for suffix in ("", ".gguf", ".bin") for form in forms]


def fold_name(name: str) -> str:
    """What all spellings of one full name have in common."""
    return name.casefold().removesuffix(_LATEST)


def bare_name(name: str) -> str:
    """A folded name without a file's suffix."""
    return fold_name(name).removesuffix(".gguf").removesuffix(".bin")


def spellings(name: str) -> list[str]:
    """A name without `:latest` and with it, case-folded. The given spelling comes first."""
    return list(dict.fromkeys([name.casefold(), fold_name(name), fold_name(name) + _LATEST]))


def one_name(wanted: str, known: Collection[str], *, default_type: bool = True) -> str:
    """The single best match, or ModelNotFound with the candidates.

    Without `default_type`, a repository that is stored in several types is ambiguous.
    """
    matches = match_name(wanted, known)
    if default_type:
        matches = prefer_default_type(wanted, matches)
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
    return ModelNotFound(f"model {wanted!r} not found; {stored}")  # clients look for "not found"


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


def split_part(filename: str) -> tuple[str, int]:
    """The name of the model in a file, without any `-00001-of-00003`, and its count of parts."""
    if found := re.fullmatch(r"(.+)-[0-9]{5}-of-([0-9]{5})\.gguf", filename):
        return found[1], max(int(found[2]), 1)
    return re.sub(r"(?i)(?<=.)\.(gguf|bin)$", "", filename), 1


def _short_forms(name: str) -> set[str]:
    """For `OWNER/REPO:Q8_0`, these are `OWNER/REPO`, `REPO` and `REPO:Q8_0`."""
    repository, _, tag = name.partition(":")
    if not tag or tag[0].isdigit():  # `OWNER/NAME` and `NAME:8b` are other models than `NAME`
        return set()
    short = repository.rpartition("/")[2]
    return {repository, short, f"{short}:{tag}"}


def _forms_by_type(name: str) -> set[str]:
    """For `OWNER/REPO:UD-Q4_K_XL`, these are `OWNER/REPO:Q4_K_XL` and `REPO:Q4_K_XL`."""
    repository, _, tag = name.partition(":")
    quant = quant_in(tag)
    if not quant or tag[0].isdigit():
        return set()
    short = repository.rpartition("/")[2]
    return {f"{repository}:{quant}".casefold(), f"{short}:{quant}".casefold()}
