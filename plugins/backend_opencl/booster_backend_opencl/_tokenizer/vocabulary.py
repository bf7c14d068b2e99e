"""Builds a Vocabulary from a GGUF file's tokenizer keys."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from booster_core import InvalidModel, Vocabulary

from .byte_level import ByteLevel
from .gemma4 import Gemma4
from .keys import Keys, damaged, show, unsupported
from .markers import Markers
from .roles import Roles, read_roles
from .scheme import Scheme
from .sentencepiece import SentencePiece
from .tokens import BYTE, NORMAL, Tokens, read_tokens
from .unigram import Unigram
from .wordpiece import WordPiece

_KINDS: dict[str, Callable[[Keys, Tokens], Scheme]] = {
    "bert": WordPiece,
    "gemma4": Gemma4,
    "gpt2": ByteLevel,
    "llama": SentencePiece,
    "t5": Unigram,
}


def read_vocabulary(keys: Mapping[str, Any], *, name: str = "") -> Vocabulary:
    """`keys` is `ModelFile.read_tokenizer()` and `name` is `general.name`. Raises InvalidModel."""
    checked = Keys(keys)
    kind = checked.scalar("model", "none")
    if kind in ("none", "no_vocab"):
        raise InvalidModel("this model's file has no tokenizer; convert it again with one")
    if kind not in _KINDS:
        raise unsupported(f"the tokenizer {show(kind)}", ", ".join(_KINDS))
    tokens = read_tokens(checked)
    count = len(tokens.texts)
    scheme = _KINDS[kind](checked, tokens)
    eos = checked.token("eos_token_id", count, scheme.default_eos)
    roles = read_roles(checked, tokens, eos)
    marker_ids = {tokens.texts[token]: token for token in roles.control | roles.added}
    markers = Markers(marker_ids, _stripping(marker_ids, name))

    def encode(text: str) -> list[int]:
        parts = list(markers.split(text.encode()))
        encoded = iter(scheme.encode([part for part in parts if isinstance(part, bytes)]))
        ids: list[int] = []
        for part in parts:
            ids += (part,) if isinstance(part, int) else next(encoded)
        return ids

    return Vocabulary(
        pieces=_pieces(tokens, roles, scheme.piece),
        encode=encode,
        end_tokens=roles.end,
        control_tokens=roles.control,
        added_tokens=roles.added,
        banned_tokens=checked.tokens("suppress_tokens", count),
        scores=tokens.scores if min(tokens.scores) < max(tokens.scores) else (),
        bos=checked.token("bos_token_id", count, scheme.default_bos),
        eos=eos,
        wants_bos=checked.scalar("add_bos_token", scheme.wants_bos) or scheme.always_wants_bos,
    )


def _stripping(marker_ids: Mapping[bytes, int], name: str) -> set[int]:
    """Phi-3's markers swallow the white space after them, which GGUF has no key to say."""
    if not re.search("phi-?3", name.lower()):
        return set()
    exempt = (b"<unk>", b"<s>", b"<|endoftext|>")
    return {token for text, token in marker_ids.items() if text not in exempt}


def _pieces(tokens: Tokens, roles: Roles, piece: Callable[[bytes], bytes]) -> list[bytes]:
    pieces = [
        piece(text) if kind == NORMAL else _byte(text) if kind == BYTE else b""
        for text, kind in zip(tokens.texts, tokens.types, strict=True)
    ]
    for token in roles.control | roles.added | roles.plain:
        pieces[token] = tokens.texts[token]
    return pieces


def _byte(text: bytes) -> bytes:
    if not re.fullmatch(rb"<0x[0-9A-Fa-f]{2}>", text):
        raise damaged("token_type", f"calls {show(text)} a byte, but bytes look like <0x0A>")
    return bytes([int(text[3:5], 16)])
