"""Recognises the pre-tokenizer of a byte-level BPE, which GGUF can store only by name."""

from .._writer import Metadata
from .tokenizer_json import FILE_NAME, Step
from .vocabulary import unsupported

_DIGIT = r"\p{N}"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_WORDS = rf"{_CONTRACTION}|{_LEAD}\p{{L}}+"
_CASED_WORDS = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_LLAMA3 = _WORDS + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
_QWEN2 = _WORDS + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
_TEKKEN = _CASED_WORDS + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _SPACES
_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"

# llama.cpp's name for each pre-tokenizer, by its regular expressions in order and `ignore_merges`.
_NAMES: dict[tuple[tuple[str, ...], bool], str] = {
    ((_GPT2,), False): "gpt-2",
    ((_DIGIT, _GPT2), False): "smollm",
    ((_LLAMA3,), True): "llama-bpe",
    ((_LLAMA3,), False): "dbrx",
    ((_QWEN2,), False): "qwen2",
    ((_TEKKEN,), True): "tekken",
    ((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _CJK, _DIGIT), False): "deepseek-coder",
}


def byte_level_keys(
    normalizers: list[Step], pre_tokenizers: list[Step], merges: list[str], ignore_merges: bool
) -> Metadata:
    for step in normalizers:
        if step.type != "NFC":
            raise unsupported(FILE_NAME, f"the normalizer {step.type}")
    patterns = tuple(pattern for pattern in map(_pattern, pre_tokenizers) if pattern)
    name = _NAMES.get((patterns, ignore_merges))
    if name is None:
        skip = " with ignore_merges" if ignore_merges else ""
        raise unsupported(FILE_NAME, f"an unknown pre-tokenizer ({' '.join(patterns)}{skip})")
    keys: Metadata = {"model": "gpt2", "pre": name, "merges": merges, "add_space_prefix": False}
    # Some names make llama.cpp drop the space before punctuation when it decodes.
    keys["clean_spaces"] = False
    if normalizers:
        keys["normalizer.nfc"] = True
    return keys


def _pattern(step: Step) -> str | None:
    """The regular expression that `step` amounts to, if it splits at all."""
    if step.type == "ByteLevel" and not step.add_prefix_space:
        return _GPT2 if step.use_regex else None
    if step.type == "Digits" and step.individual_digits:
        return _DIGIT
    # Removing all but the matches isolates them too, as the known patterns match everything.
    isolates = (step.behavior, step.invert) in (("Isolated", False), ("Removed", True))
    if step.type == "Split" and isolates and "Regex" in step.pattern:
        return step.pattern["Regex"].replace("\r", r"\r").replace("\n", r"\n")
    raise unsupported(FILE_NAME, f"an unknown pre-tokenizer ({step})")
