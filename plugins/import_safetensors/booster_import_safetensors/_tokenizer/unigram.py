"""SentencePiece's Unigram from tokenizer.json, which multilingual BERTs borrow from XLM-R."""

import base64
from typing import Any

from gguf import TokenType
from pydantic import Field, NonNegativeInt

from .._files import Document, damaged, parse
from .._metadata import Metadata
from .metaspace import MARK
from .settings import NumberedToken
from .steps import Step, flatten
from .vocabulary import Token, Vocabulary, unsupported

_NAME = "tokenizer.json"


class _Model(Document):
    vocab: list[tuple[str, float]]
    unk_id: NonNegativeInt
    byte_fallback: bool = False


class _File(Document):
    model: _Model
    added_tokens: list[NumberedToken] = Field(default_factory=list)
    normalizer: Step | None = None
    pre_tokenizer: Step | None = None
    post_processor: Step


def read_unigram(content: dict[str, Any]) -> Vocabulary:
    file = parse(_File, content, _NAME)
    model = file.model
    if model.byte_fallback:
        raise unsupported(_NAME, "a Unigram that falls back to bytes")
    if model.unk_id >= len(model.vocab):
        raise damaged(_NAME, "has an unk_id past its tokens")
    tokens = {at: Token(text, score=score) for at, (text, score) in enumerate(model.vocab)}
    tokens[model.unk_id].kind = TokenType.UNKNOWN
    keys: Metadata = {
        "model": "t5",
        "unknown_token_id": model.unk_id,
        **_text_keys(flatten(file.normalizer) + flatten(file.pre_tokenizer)),
        **_frame_keys(file.post_processor),
    }
    vocabulary = Vocabulary(tokens, keys)
    for token in file.added_tokens:
        vocabulary.add(token.id, token.content, token.special)
    return vocabulary


def _text_keys(steps: list[Step]) -> Metadata:
    keys: Metadata = {"remove_extra_whitespaces": False}
    for step in steps:
        squeezes = step.pattern == {"Regex": " {2,}"} and step.content in (" ", MARK)
        if step.type == "Precompiled":
            try:
                keys["precompiled_charsmap"] = base64.b64decode(step.precompiled_charsmap)
            except ValueError:
                raise damaged(_NAME, "has a precompiled_charsmap that is not base64") from None
        elif step.type == "WhitespaceSplit" or (step.type == "Replace" and squeezes):
            keys["remove_extra_whitespaces"] = True
        elif step.type == "Metaspace" and step.replacement == MARK:
            keys["add_space_prefix"] = step.add_prefix_space and step.prepend_scheme != "never"
        else:
            raise unsupported(_NAME, f"an unknown normalizer or pre-tokenizer ({step})")
    if not keys.get("add_space_prefix"):
        raise unsupported(_NAME, f"a Unigram without {MARK} before each word")
    return {key: value for key, value in keys.items() if value != b""}


def _frame_keys(step: Step) -> Metadata:
    marks = [item["SpecialToken"].id if "SpecialToken" in item else "" for item in step.single]
    ids = [step.special_tokens[mark].ids if mark in step.special_tokens else [] for mark in marks]
    if list(map(len, ids)) != [1, 0, 1]:
        raise unsupported(_NAME, "other than one token before a text and one after it")
    [start], _, [end] = ids
    return {
        "bos_token_id": start,
        "eos_token_id": end,
        "seperator_token_id": end,  # GGUF's spelling
        "add_bos_token": True,
        "add_eos_token": True,
        "add_sep_token": len(step.pair) > 5,  # XLM-R doubles the token between two texts
    }
