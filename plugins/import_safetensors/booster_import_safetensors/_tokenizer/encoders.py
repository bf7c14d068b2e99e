"""Reads a BERT's tokenizer: WordPiece, or the Unigram that multilingual BERTs borrow from XLM-R."""

import base64
from pathlib import Path
from typing import Any

from gguf import TokenType
from pydantic import NonNegativeInt

from booster_core import InvalidModel

from .._files import Schema, damaged, parse, read_optional_json, read_text_file
from .._writer import Metadata
from .tokenizer_config import TokenizerConfig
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

_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")


class _Unigram(Schema):
    """The `model` section of a Unigram tokenizer."""

    vocab: list[tuple[str, float]]
    unk_id: NonNegativeInt
    byte_fallback: bool = False


class _WordPiece(Schema):
    """The `model` section of a WordPiece tokenizer."""

    vocab: dict[str, NonNegativeInt]
    continuing_subword_prefix: str = "##"


_WordPieceJson = TokenizerJson[_WordPiece]


def read_bert_vocabulary(folder: Path, settings: TokenizerConfig, lowercase: bool) -> Vocabulary:
    """`lowercase` forces text to lower case."""
    content = read_optional_json(folder / FILE_NAME)
    kind = tokenizer_kind(content, "WordPiece")
    if kind == "WordPiece":
        file = _read_wordpiece_json(content) if content else _read_vocab_txt(folder, settings)
        return _read_wordpiece(file, settings, lowercase)
    if kind != "Unigram":
        raise unsupported(FILE_NAME, f"a {kind} model, not WordPiece or Unigram")
    if lowercase:
        raise unsupported("sentence_bert_config.json", "do_lower_case with a Unigram tokenizer")
    return _read_unigram(content)


def _read_wordpiece(file: _WordPieceJson, settings: TokenizerConfig, lowercase: bool) -> Vocabulary:
    tokens = tokens_by_id(file.model.vocab)
    for entry in tokens.values():
        entry.text = _spelling(entry.text)
    roles = {
        "bos": settings.cls_token or "[CLS]",
        "eos": settings.sep_token or "[SEP]",
        "seperator": settings.sep_token or "[SEP]",  # GGUF's spelling
        "unknown": settings.unk_token or "[UNK]",
        "padding": settings.pad_token or "[PAD]",
        "mask": settings.mask_token or "[MASK]",
    }
    [normalizer] = flatten(file.normalizer)
    keys: Metadata = {"model": "bert", **_bert_normalizer_keys(normalizer, settings, lowercase)}
    # With these flags, a pair of texts becomes [CLS] one [SEP] two [SEP].
    keys |= {"add_bos_token": True, "add_eos_token": True, "add_sep_token": False}
    vocabulary = Vocabulary(tokens, keys)
    for token in file.added_tokens:
        vocabulary.add(token.id, token.content, token.special)
    ids = file.model.vocab | {token.content: token.id for token in file.added_tokens}
    for role, text in roles.items():
        if text in ids:
            keys[f"{role}_token_id"] = ids[text]
            tokens[ids[text]] = Token(text, TokenType.CONTROL)
        elif role not in ("padding", "mask"):
            raise InvalidModel(
                f"the tokenizer lacks the token {text}; "
                "use the tokenizer that the model was trained with"
            )
    return vocabulary


def _spelling(text: str) -> str:
    """WordPiece marks the pieces that continue a word, and llama.cpp those that start one."""
    return text[2:] if text.startswith("##") and len(text) > 2 else SPACE_MARK + text


def _read_wordpiece_json(content: dict[str, Any]) -> _WordPieceJson:
    file = parse(_WordPieceJson, content, FILE_NAME)
    if file.model.continuing_subword_prefix != "##":
        raise unsupported(FILE_NAME, "a mark other than ## for the rest of a word")
    for kind, step in (("Normalizer", file.normalizer), ("PreTokenizer", file.pre_tokenizer)):
        if [part.type for part in flatten(step)] != [f"Bert{kind}"]:
            raise unsupported(FILE_NAME, f"{step or 'nothing'} in place of Bert{kind}")
    return file


def _read_vocab_txt(folder: Path, settings: TokenizerConfig) -> _WordPieceJson:
    if not (folder / "vocab.txt").exists():
        raise InvalidModel(
            "the model has neither tokenizer.json nor vocab.txt; "
            "copy one from the model that it was trained from"
        )
    if (settings.tokenizer_class or _CLASSES[0]).removesuffix("Fast") not in _CLASSES:
        raise unsupported("tokenizer_config.json", f"a {settings.tokenizer_class}")
    # Not splitlines: some tokens are Unicode's other line separators.
    lines = read_text_file(folder / "vocab.txt").removesuffix("\n").split("\n")
    vocab = {text: token_id for token_id, text in enumerate(lines)}
    return _WordPieceJson(model=_WordPiece(vocab=vocab), normalizer=Step(type="BertNormalizer"))


def _bert_normalizer_keys(step: Step, settings: TokenizerConfig, lowercase: bool) -> Metadata:
    # transformers lets tokenizer_config.json overrule tokenizer.json.
    lower = step.lowercase if settings.do_lower_case is None else settings.do_lower_case
    stated = "strip_accents" in settings.model_fields_set
    strip = settings.strip_accents if stated else step.strip_accents
    splits_chinese = settings.tokenize_chinese_chars
    if splits_chinese is None:
        splits_chinese = step.handle_chinese_chars
    if not splits_chinese:
        raise unsupported("the tokenizer", "whole runs of Chinese characters as words")
    if not step.clean_text:
        raise unsupported(FILE_NAME, "control characters as text (clean_text is false)")
    return {
        "normalizer.lowercase": lower or lowercase,
        "normalizer.strip_accents": lower if strip is None else strip,
    }


def _read_unigram(content: dict[str, Any]) -> Vocabulary:
    file = parse(TokenizerJson[_Unigram], content, FILE_NAME)
    model = file.model
    if not file.post_processor:
        raise damaged(FILE_NAME, "lacks post_processor")
    if model.byte_fallback:
        raise unsupported(FILE_NAME, "a Unigram that falls back to bytes")
    if model.unk_id >= len(model.vocab):
        raise damaged(FILE_NAME, "has an unk_id past its tokens")
    tokens = {index: Token(text, score=score) for index, (text, score) in enumerate(model.vocab)}
    tokens[model.unk_id].kind = TokenType.UNKNOWN
    keys: Metadata = {
        "model": "t5",
        "unknown_token_id": model.unk_id,
        **_unigram_normalizer_keys(flatten(file.normalizer) + flatten(file.pre_tokenizer)),
        **_unigram_special_keys(file.post_processor),
    }
    vocabulary = Vocabulary(tokens, keys)
    for token in file.added_tokens:
        vocabulary.add(token.id, token.content, token.special)
    return vocabulary


def _unigram_normalizer_keys(steps: list[Step]) -> Metadata:
    keys: Metadata = {"remove_extra_whitespaces": False}
    for step in steps:
        merges_spaces = step.pattern == {"Regex": " {2,}"} and step.content in (" ", SPACE_MARK)
        if step.type == "Precompiled":
            try:
                keys["precompiled_charsmap"] = base64.b64decode(step.precompiled_charsmap)
            except ValueError:
                raise damaged(FILE_NAME, "has a precompiled_charsmap that is not base64") from None
        elif step.type == "WhitespaceSplit" or (step.type == "Replace" and merges_spaces):
            keys["remove_extra_whitespaces"] = True
        elif step.type == "Metaspace" and step.replacement == SPACE_MARK:
            keys["add_space_prefix"] = step.add_prefix_space and step.prepend_scheme != "never"
        else:
            raise unsupported(FILE_NAME, f"an unknown normalizer or pre-tokenizer ({step})")
    if not keys.get("add_space_prefix"):
        raise unsupported(FILE_NAME, f"a Unigram without {SPACE_MARK} before each word")
    return {key: value for key, value in keys.items() if value != b""}


def _unigram_special_keys(step: Step) -> Metadata:
    names = [item["SpecialToken"].id if "SpecialToken" in item else "" for item in step.single]
    ids = [step.special_tokens[name].ids if name in step.special_tokens else [] for name in names]
    if list(map(len, ids)) != [1, 0, 1]:  # a start token, the text, an end token
        raise unsupported(FILE_NAME, "other than one token before a text and one after it")
    [start], _, [end] = ids
    return {
        "bos_token_id": start,
        "eos_token_id": end,
        "seperator_token_id": end,  # GGUF's spelling
        "add_bos_token": True,
        "add_eos_token": True,
        "add_sep_token": len(step.pair) > 5,  # XLM-R doubles the token between two texts
    }
