"""Reads a model's vocabulary from its file, so that a suite needs no installed backend."""

import re
from functools import lru_cache
from pathlib import Path

import pytest
from gguf import TokenType, bytes_to_unicode

from .._contracts.backend import Vocabulary
from .._hooks.registry import Plugins
from .._models.files import read_model_file

# Byte-level BPE writes every byte as a visible character.
_BYTE_OF = {ord(character): byte for byte, character in bytes_to_unicode().items()}
_CONTROL_TYPES = (TokenType.UNKNOWN, TokenType.CONTROL)


@lru_cache(1)
def read_vocabulary(path: Path, plugins: Plugins) -> Vocabulary:
    """The result's `encode` takes the longest match. Its ids are valid, but not the model's own."""
    metadata = read_model_file(path, plugins).read_tokenizer()
    keys = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    if "tokens" not in keys:
        message = f"This suite reads the vocabulary from the header, and {path} has none there."
        pytest.fail(f"{message} Give it a GGUF file as its `model`.", pytrace=False)
    kinds = list(keys.get("token_type", [TokenType.NORMAL] * len(keys["tokens"])))
    is_byte_level = keys.get("model") == "gpt2"
    pieces = [_piece(*pair, is_byte_level) for pair in zip(keys["tokens"], kinds, strict=True)]
    controls = frozenset(at for at, kind in enumerate(kinds) if kind in _CONTROL_TYPES)
    added = frozenset(at for at, kind in enumerate(kinds) if kind == TokenType.USER_DEFINED)
    ids = {piece: token for token, piece in enumerate(pieces) if piece}
    specials = sorted({pieces[token] for token in controls | added} - {b""}, key=len, reverse=True)
    special = re.compile(b"(%s)" % (b"|".join(map(re.escape, specials)) or b"(?!)"))
    longest = max(map(len, pieces))

    def encode(text: str) -> list[int]:
        tokens = []
        for rest in special.split(text.encode()):
            while rest:
                piece = rest[:longest]
                while piece and piece not in ids:
                    piece = piece[:-1]
                if piece:
                    tokens.append(ids[piece])
                rest = rest[len(piece) or 1 :]
        return tokens

    is_sentencepiece = keys.get("model") == "llama"
    eos = keys.get("eos_token_id", 2 if is_sentencepiece else None)
    return Vocabulary(
        pieces=pieces,
        encode=encode,
        end_tokens=frozenset(end for end in (eos, keys.get("eot_token_id")) if end is not None),
        control_tokens=controls,
        added_tokens=added,
        scores=list(keys.get("scores", ())),
        bos=keys.get("bos_token_id", 1 if is_sentencepiece else None),
        eos=eos,
        wants_bos=keys.get("add_bos_token", is_sentencepiece),
    )


def _piece(written: bytes | str, kind: int, is_byte_level: bool) -> bytes:
    written = written.encode() if isinstance(written, str) else written
    if kind == TokenType.BYTE:
        return bytes([int(written[3:5], 16)])
    if kind in (*_CONTROL_TYPES, TokenType.USER_DEFINED):
        return written
    if is_byte_level:
        return written.decode(errors="replace").translate(_BYTE_OF).encode("latin-1", "replace")
    return written.replace("▁".encode(), b" ")
