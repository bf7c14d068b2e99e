"""Model names: which are allowed, which spellings are the same name, and their short forms.

A pulled model's full name is `OWNER/REPO:TAG`, where the tag is mostly a quantization type. So the
spellings of those types are here too, with the order in which a pull prefers them.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from .._contracts.errors import InvalidRequest, ModelNotFound

_LATEST = ":latest"
_NAMES_SHOWN = 5
_HUB_ADDRESS = re.compile(
    r"(?i)(?:https?://)?(?:www\.)?(?:hf|huggingface)\.co/"
    r"(?P<repository>[^/:]+/[^/:?#]+?)(?:\.git|/tree/main|(?P<tag>:[^?#]+?))?/?(?:[?#].*)?"
)
_QUANT = re.compile(
    r"(?<![A-Z0-9])([IT]?Q\d(?:_[A-Z0-9]{1,3})+|B?FP?(?:16|32)|(?:MX|NV)FP4)(?![A-Z0-9])"
)
# The first two are what GGUF tools take by default. Of the rest, four bits lose little quality for
# their size. Types under three bits lose much, and come even after the unquantized ones.
_PREFERRED = (
    *("Q4_K_M", "Q8_0"),
    *("Q4_K", "Q4_K_XL", "Q4_K_S", "IQ4_XS", "IQ4_NL", "Q4_0", "Q4_1", "MXFP4", "NVFP4"),
    *("Q5_K_M", "Q5_K", "Q5_K_S", "Q5_0", "Q5_1", "Q6_K", "Q8_K"),
    *("Q3_K_L", "Q3_K_M", "Q3_K", "IQ3_M", "IQ3_S", "Q3_K_S", "IQ3_XS", "IQ3_XXS"),
    *("F16", "BF16", "F32"),
    *("Q2_K", "IQ2_M", "IQ2_S", "IQ2_XS", "IQ2_XXS", "Q2_0", "TQ2_0"),
    *("IQ1_M", "IQ1_S", "TQ1_0", "Q1_0"),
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
    stored = f"stored: {nearest_names(wanted, sorted(known))}" if known else "none is stored yet"
    return ModelNotFound(f"model {wanted!r} not found; {stored}")  # clients look for "not found"


def nearest_names(wanted: str, known: Sequence[str]) -> str:
    """The known names for an error message. Of many, it has only the few most like `wanted`."""
    if len(known) <= _NAMES_SHOWN:
        return ", ".join(known)
    nearest = sorted(known, key=lambda name: -likeness(wanted, name))[:_NAMES_SHOWN]
    return f"{', '.join(nearest)} and {len(known) - _NAMES_SHOWN} more"


def likeness(wanted: str, name: str) -> float:
    """From 0 to 1, how like `wanted` is to a name or to the nearest of its short forms."""
    typed, bare = bare_name(wanted[:255]), bare_name(name)
    return max(SequenceMatcher(None, form, typed).ratio() for form in {bare, *_short_forms(bare)})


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


def name_from_path(path: Path) -> str:
    """The name of the model in a file or a folder."""
    if not path.is_dir():
        return split_part(path.name)[0]
    folder = Path(os.path.abspath(path))  # noqa: PTH100 (pathlib would keep a final `..`)
    if folder.parent.name == "snapshots":  # the hub's cache: models--OWNER--REPO/snapshots/ID
        return folder.parent.parent.name.rpartition("--")[2]
    return folder.name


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


def quant_in(name: str) -> str | None:
    """The type that a file's name or a tag states, in its usual spelling."""
    found: list[str] = _QUANT.findall(name.upper())
    # In `model-F16.Q4_0` and `model-Q4_0-F16-output` alike, the weights are not 16-bit.
    found = [quant for quant in found if "Q" in quant] or found
    return re.sub(r"FP(16|32)", r"F\1", found[-1]) if found else None


def as_quant(tag: str) -> str | None:
    """The type in its usual spelling, if the tag is a type and nothing more."""
    return quant_in(tag) if _QUANT.fullmatch(tag.upper()) else None


def quant_rank(quant: str | None) -> float:
    """A type's place in the default order. The lowest is taken, and unknown types come last."""
    if quant in _PREFERRED:
        return _PREFERRED.index(quant)
    # Publishers name their own mixes after a K-quant, as in Q6_K_XL. A mix follows its K-quant.
    family = (quant or "").rpartition("_")[0]
    if family.endswith("_K") and family in _PREFERRED:
        return _PREFERRED.index(family) + 0.5
    return len(_PREFERRED)


def nominal_bits(quant: str | None) -> int | None:
    """The bits for each weight that the type's name states. Real files take somewhat more."""
    number = re.search(r"[1-9]\d*", quant or "")
    return int(number[0]) if number else None
