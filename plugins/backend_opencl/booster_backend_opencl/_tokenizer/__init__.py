"""Builds a Vocabulary from a GGUF file's tokenizer keys.

BPE and SentencePiece give the same ids as llama.cpp. WordPiece and Unigram, which encoders use,
give those of the model's original tokenizer.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from booster_core import InvalidModel, Vocabulary

from .base import TokenizerKeys, TokenizerModel, Tokens, read_tokens, show, unsupported
from .bpe import ByteLevel, Gemma4
from .encoders import Unigram, WordPiece
from .sentencepiece import SentencePiece
from .special_tokens import SpecialTokenSplitter, read_roles

_MODELS: dict[str, Callable[[TokenizerKeys, Tokens], TokenizerModel]] = {
    "bert": WordPiece,
    "gemma4": Gemma4,
    "gpt2": ByteLevel,
    "llama": SentencePiece,
    "t5": Unigram,
}


def read_vocabulary(keys: Mapping[str, Any], *, name: str = "") -> Vocabulary:
    """`keys` is `ModelFile.read_tokenizer()` and `name` is `general.name`. Raises InvalidModel."""
    checked = TokenizerKeys(keys)
    kind = checked.scalar("model", "none")
    if kind in ("none", "no_vocab"):
        raise InvalidModel("this model's file has no tokenizer; convert it again with one")
    if kind not in _MODELS:
        raise unsupported(f"the tokenizer {show(kind)}", ", ".join(_MODELS))
    tokens = read_tokens(checked)
    count = len(tokens.texts)
    model = _MODELS[kind](checked, tokens)
    eos = checked.token("eos_token_id", count, model.default_eos)
    roles = read_roles(checked, tokens, eos)
    special_ids = {tokens.texts[token]: token for token in roles.control | roles.added}
    splitter = SpecialTokenSplitter(special_ids, _stripping(special_ids, name))

    def encode(text: str) -> list[int]:
        parts = list(splitter.split(text.encode()))
        encoded = iter(model.encode([part for part in parts if isinstance(part, bytes)]))
        ids: list[int] = []
        for part in parts:
            ids += (part,) if isinstance(part, int) else next(encoded)
        return ids

    pieces = tokens.pieces(model.piece)
    for token in roles.control | roles.added | roles.plain:
        pieces[token] = tokens.texts[token]
    return Vocabulary(
        pieces=pieces,
        encode=encode,
        end_tokens=roles.end,
        control_tokens=roles.control,
        added_tokens=roles.added,
        banned_tokens=checked.tokens("suppress_tokens", count),
        scores=tokens.scores if min(tokens.scores) < max(tokens.scores) else (),
        bos=checked.token("bos_token_id", count, model.default_bos),
        eos=eos,
        wants_bos=checked.scalar("add_bos_token", model.wants_bos) or model.always_wants_bos,
    )


def _stripping(special_ids: Mapping[bytes, int], name: str) -> set[int]:
    """Phi-3's special tokens swallow the white space after them, which GGUF has no key to say."""
    if not re.search("phi-?3", name.lower()):
        return set()
    exempt = (b"<unk>", b"<s>", b"<|endoftext|>")
    return {token for text, token in special_ids.items() if text not in exempt}
