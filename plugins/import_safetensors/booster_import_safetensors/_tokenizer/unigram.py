"""Reads a Unigram tokenizer from tokenizer.json, as multilingual BERTs borrow it from XLM-R."""

import base64
from typing import Any

from gguf import TokenType
from pydantic import NonNegativeInt

from .._files import Schema, damaged, parse
from .._writer import Metadata
from .tokenizer_json import FILE_NAME, Step, TokenizerJson, flatten
from .vocabulary import SPACE_MARK, Token, Vocabulary, unsupported


class _Model(Schema):
    """The `model` section of a Unigram tokenizer."""

    vocab: list[tuple[str, float]]
    unk_id: NonNegativeInt
    byte_fallback: bool = False


class _File(TokenizerJson):
    """The tokenizer.json of a Unigram tokenizer."""

    model: _Model
    post_processor: Step


def read_unigram(content: dict[str, Any]) -> Vocabulary:
    file = parse(_File, content, FILE_NAME)
    model = file.model
    if model.byte_fallback:
        raise unsupported(FILE_NAME, "a Unigram that falls back to bytes")
    if model.unk_id >= len(model.vocab):
        raise damaged(FILE_NAME, "has an unk_id past its tokens")
    tokens = {index: Token(text, score=score) for index, (text, score) in enumerate(model.vocab)}
    tokens[model.unk_id].kind = TokenType.UNKNOWN
    keys: Metadata = {
        "model": "t5",
        "unknown_token_id": model.unk_id,
        **_normalizer_keys(flatten(file.normalizer) + flatten(file.pre_tokenizer)),
        **_special_token_keys(file.post_processor),
    }
    vocabulary = Vocabulary(tokens, keys)
    for token in file.added_tokens:
        vocabulary.add(token.id, token.content, token.special)
    return vocabulary


def _normalizer_keys(steps: list[Step]) -> Metadata:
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


def _special_token_keys(step: Step) -> Metadata:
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
