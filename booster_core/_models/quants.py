"""Quantization types as file names spell them, and which type a pull takes by default."""

import re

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
