"""Reads a BERT's WordPiece tokenizer from tokenizer.json or vocab.txt."""

from pathlib import Path
from typing import Any

from gguf import TokenType
from pydantic import NonNegativeInt

from booster_core import InvalidModel

from .._files import Schema, parse, read_text
from .._writer import Metadata
from .tokenizer_config import TokenizerConfig
from .tokenizer_json import FILE_NAME, Step, TokenizerJson, flatten, tokens_by_id
from .vocabulary import SPACE_MARK, Token, Vocabulary, unsupported

_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")


class _Model(Schema):
    """The `model` section of a WordPiece tokenizer."""

    vocab: dict[str, NonNegativeInt]
    continuing_subword_prefix: str = "##"


class _File(TokenizerJson):
    """The tokenizer.json of a WordPiece tokenizer."""

    model: _Model


def read_wordpiece(
    folder: Path, content: dict[str, Any], settings: TokenizerConfig, lowercase: bool
) -> Vocabulary:
    """`content` is empty without a tokenizer.json. `lowercase` forces text to lower case."""
    file = _read_json(content) if content else _read_vocab_txt(folder, settings)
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
    keys: Metadata = {"model": "bert", **_normalizer_keys(file, settings, lowercase)}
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


def _read_json(content: dict[str, Any]) -> _File:
    model = content.get("model")
    if isinstance(model, dict) and model.get("type", "WordPiece") != "WordPiece":
        raise unsupported(FILE_NAME, f"a {model['type']} model, not WordPiece or Unigram")
    file = parse(_File, content, FILE_NAME)
    if file.model.continuing_subword_prefix != "##":
        raise unsupported(FILE_NAME, "a mark other than ## for the rest of a word")
    for kind, step in (("Normalizer", file.normalizer), ("PreTokenizer", file.pre_tokenizer)):
        if [part.type for part in flatten(step)] != [f"Bert{kind}"]:
            raise unsupported(FILE_NAME, f"{step or 'nothing'} in place of Bert{kind}")
    return file


def _read_vocab_txt(folder: Path, settings: TokenizerConfig) -> _File:
    if not (folder / "vocab.txt").exists():
        raise InvalidModel(
            "the model has neither tokenizer.json nor vocab.txt; "
            "copy one from the model that it was trained from"
        )
    if (settings.tokenizer_class or _CLASSES[0]).removesuffix("Fast") not in _CLASSES:
        raise unsupported("tokenizer_config.json", f"a {settings.tokenizer_class}")
    # Not splitlines: some tokens are Unicode's other line separators.
    lines = read_text(folder / "vocab.txt").removesuffix("\n").split("\n")
    vocab = {text: token_id for token_id, text in enumerate(lines)}
    return _File(model=_Model(vocab=vocab), normalizer=Step(type="BertNormalizer"))


def _normalizer_keys(file: _File, settings: TokenizerConfig, lowercase: bool) -> Metadata:
    [step] = flatten(file.normalizer)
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
