"""BERT's WordPiece, from tokenizer.json or vocab.txt."""

from pathlib import Path
from typing import Any

from gguf import TokenType
from pydantic import Field, NonNegativeInt

from booster_core import InvalidModel

from .._files import Document, damaged, parse, read_text
from .._metadata import Metadata
from .metaspace import MARK
from .settings import NumberedToken, Settings
from .steps import Step, flatten
from .vocabulary import Token, Vocabulary, unsupported

_NAME = "tokenizer.json"
_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")


class _Model(Document):
    vocab: dict[str, NonNegativeInt]
    continuing_subword_prefix: str = "##"


class _File(Document):
    model: _Model
    added_tokens: list[NumberedToken] = Field(default_factory=list)
    normalizer: Step | None = None
    pre_tokenizer: Step | None = None


def read_wordpiece(
    folder: Path, content: dict[str, Any], settings: Settings, lowercase: bool
) -> Vocabulary:
    """`content` is tokenizer.json's, if any. With `lowercase`, text comes in lower case."""
    file = _read_json(content) if content else _read_list(folder, settings)
    tokens = {token_id: Token(_spelling(text)) for text, token_id in file.model.vocab.items()}
    if len(tokens) < len(file.model.vocab):
        raise damaged(_NAME, "gives two tokens the same id")
    roles = {
        "bos": settings.cls_token or "[CLS]",
        "eos": settings.sep_token or "[SEP]",
        "seperator": settings.sep_token or "[SEP]",  # GGUF's spelling
        "unknown": settings.unk_token or "[UNK]",
        "padding": settings.pad_token or "[PAD]",
        "mask": settings.mask_token or "[MASK]",
    }
    keys: Metadata = {"model": "bert", **_normalizer_keys(file, settings, lowercase)}
    # So a pair of texts becomes [CLS] one [SEP] two [SEP].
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
    return text[2:] if text.startswith("##") and len(text) > 2 else MARK + text


def _read_json(content: dict[str, Any]) -> _File:
    model = content.get("model")
    if isinstance(model, dict) and model.get("type", "WordPiece") != "WordPiece":
        raise unsupported(_NAME, f"a {model['type']} model, not WordPiece or Unigram")
    file = parse(_File, content, _NAME)
    if file.model.continuing_subword_prefix != "##":
        raise unsupported(_NAME, "a mark other than ## for the rest of a word")
    for kind, step in (("Normalizer", file.normalizer), ("PreTokenizer", file.pre_tokenizer)):
        if [part.type for part in flatten(step)] != [f"Bert{kind}"]:
            raise unsupported(_NAME, f"{step or 'nothing'} in place of Bert{kind}")
    return file


def _read_list(folder: Path, settings: Settings) -> _File:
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


def _normalizer_keys(file: _File, settings: Settings, lowercase: bool) -> Metadata:
    [step] = flatten(file.normalizer)
    # transformers lets tokenizer_config.json overrule tokenizer.json.
    lower = step.lowercase if settings.do_lower_case is None else settings.do_lower_case
    stated = "strip_accents" in settings.model_fields_set
    strip = settings.strip_accents if stated else step.strip_accents
    splits = settings.tokenize_chinese_chars
    if not (step.handle_chinese_chars if splits is None else splits):
        raise unsupported("the tokenizer", "whole runs of Chinese characters as words")
    if not step.clean_text:
        raise unsupported(_NAME, "control characters as text (clean_text is false)")
    return {
        "normalizer.lowercase": lower or lowercase,
        "normalizer.strip_accents": lower if strip is None else strip,
    }
