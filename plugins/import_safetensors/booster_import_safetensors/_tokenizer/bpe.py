"""Reads a BPE tokenizer from tokenizer.json, either byte-level or in SentencePiece's style."""

from pathlib import Path

from gguf import TokenType
from pydantic import NonNegativeInt

from .._files import Schema, damaged, parse, read_json
from .._writer import Metadata
from .sentencepiece_bpe import BYTE_TOKENS, PrependScheme, sentencepiece_vocabulary
from .vocabulary import (
    FILE_NAME,
    SPACE_MARK,
    Step,
    Token,
    TokenizerJson,
    Vocabulary,
    flatten,
    tokenizer_kind,
    tokens_by_id,
    unsupported,
)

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


class _Model(Schema):
    """The `model` section of a BPE tokenizer."""

    vocab: dict[str, NonNegativeInt]
    merges: list[str] | list[tuple[str, str]]
    unk_token: str | None = None
    byte_fallback: bool = False
    ignore_merges: bool = False
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


def read_bpe(path: Path) -> Vocabulary:
    content = read_json(path)
    if (kind := tokenizer_kind(content, "BPE")) != "BPE":
        raise unsupported(FILE_NAME, f"a {kind} model, not BPE")
    file = parse(TokenizerJson[_Model], content, FILE_NAME)
    model = file.model
    if model.continuing_subword_prefix or model.end_of_word_suffix:
        raise unsupported(FILE_NAME, "marks for the start or end of a word")
    tokens = tokens_by_id(model.vocab)
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model.merges]
    if not merges:
        raise damaged(FILE_NAME, "has no merges")
    normalizers, pre_tokenizers = flatten(file.normalizer), flatten(file.pre_tokenizer)

    if any(step.type == "ByteLevel" for step in pre_tokenizers):
        keys = _byte_level_keys(normalizers, pre_tokenizers, merges, model.ignore_merges)
        vocabulary = Vocabulary(tokens, keys)
    elif model.byte_fallback:
        _recover_types_and_scores(model, tokens, merges)
        scheme = _prepend_scheme(normalizers + pre_tokenizers, model)
        vocabulary = sentencepiece_vocabulary(FILE_NAME, tokens, scheme, merges)
    else:
        raise unsupported(FILE_NAME, "a BPE that neither works on bytes nor falls back to them")
    normalizes_spaces = any(step.type == "Replace" for step in normalizers)
    for token in file.added_tokens:
        text = token.content
        if normalizes_spaces and token.normalized:
            # The original matches this token after it marks the spaces, and llama.cpp before.
            text = text.replace(SPACE_MARK, " ")
        vocabulary.add(token.id, text, token.special)
    _read_bos(flatten(file.post_processor), vocabulary)
    return vocabulary


def _recover_types_and_scores(model: _Model, tokens: dict[int, Token], merges: list[str]) -> None:
    """tokenizer.json lacks SentencePiece's types and scores. An earlier merge scores higher."""
    ranks: dict[str, int] = {}
    for rank, merge in enumerate(merges):
        ranks.setdefault(merge.replace(" ", "", 1), rank)
    for token in tokens.values():
        token.score = -float(ranks.get(token.text, len(merges)))
        if token.text in BYTE_TOKENS:
            token.kind = TokenType.BYTE
        elif token.text == model.unk_token:
            token.kind = TokenType.UNKNOWN


def _prepend_scheme(steps: list[Step], model: _Model) -> PrependScheme:
    scheme: PrependScheme = "never"
    marks_spaces = False
    for step in steps:
        on_spaces = step.pattern == {"String": " "}
        if step.type == "Prepend" and step.prepend == SPACE_MARK:
            scheme = "always"
        elif step.type == "Replace" and on_spaces and step.content == SPACE_MARK:
            marks_spaces = True
        elif step.type == "Split" and on_spaces and marks_spaces:
            pass  # Gemma splits at spaces after it has replaced them all
        elif step.type == "Metaspace" and step.replacement == SPACE_MARK:
            if step.split and any(SPACE_MARK in text[1:] for text in model.vocab):
                raise unsupported(FILE_NAME, "a split at every space, and tokens that span spaces")
            marks_spaces = True
            if step.add_prefix_space and step.prepend_scheme != "never":
                scheme = "first" if step.prepend_scheme == "first" else "always"
        else:
            raise unsupported(FILE_NAME, f"an unknown normalizer or pre-tokenizer ({step})")
    if not marks_spaces:
        raise unsupported(FILE_NAME, f"neither bytes nor {SPACE_MARK} for spaces")
    return scheme


def _read_bos(post_processors: list[Step], vocabulary: Vocabulary) -> None:
    for step in post_processors:
        if step.type != "TemplateProcessing":
            continue
        leading: list[int] = []
        for item in step.single:
            if "SpecialToken" not in item:
                break
            special = step.special_tokens.get(item["SpecialToken"].id)
            if special is None:
                raise damaged(FILE_NAME, "starts each text with a token that it does not define")
            leading += special.ids
        if len(leading) > 1:
            raise unsupported(FILE_NAME, "several tokens at the start of each text")
        vocabulary.add_bos = bool(leading)
        vocabulary.bos = leading[0] if leading else None


def _byte_level_keys(
    normalizers: list[Step], pre_tokenizers: list[Step], merges: list[str], ignore_merges: bool
) -> Metadata:
    """Recognise the pre-tokenizer of a byte-level BPE, which GGUF can store only by name."""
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
