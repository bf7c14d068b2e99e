"""Reads SentencePiece's tokenizer.model: a protocol buffer, of which a few fields matter."""

import struct
from collections.abc import Iterator
from pathlib import Path

from gguf import TokenType

from .._files import damaged, open_file
from .metaspace import MARK, Prefix, metaspace_vocabulary
from .settings import Settings
from .vocabulary import Token, Vocabulary, unsupported

# Field numbers, from sentencepiece_model.proto.
_PIECE, _TRAINER, _NORMALIZER = 1, 2, 3
_TEXT, _SCORE, _KIND = 1, 2, 3
_ALGORITHM, _SPACE_AS_SUFFIX, _BOS = 3, 24, 41
_CHARACTER_MAP, _DUMMY_PREFIX, _SQUEEZE_SPACES = 2, 3, 4
_BPE = 2


def read_tokenizer_model(path: Path, settings: Settings) -> Vocabulary:
    with open_file(path) as file:
        data = file.read()
    try:
        fields = list(_fields(data))
        tokens = [_token(_message(value)) for number, value in fields if number == _PIECE]
        trainer = _message(dict(fields)[_TRAINER])
        normalizer = _message(dict(fields)[_NORMALIZER])
        bos = int(trainer.get(_BOS, 1))
    except (LookupError, ValueError, struct.error):
        raise damaged(path.name, "is truncated or not a SentencePiece model") from None
    if trainer.get(_ALGORITHM) != _BPE or trainer.get(_SPACE_AS_SUFFIX):
        raise unsupported(path.name, "an algorithm other than plain BPE")
    if normalizer.get(_CHARACTER_MAP) or normalizer.get(_SQUEEZE_SPACES, True):
        raise unsupported(path.name, "a normalizer that changes the text")

    spaced = settings.add_prefix_space
    if spaced is None:
        spaced = bool(normalizer.get(_DUMMY_PREFIX, True))
    prefix: Prefix = "never" if not spaced else "first" if settings.legacy is False else "always"
    vocabulary = metaspace_vocabulary(path.name, dict(enumerate(tokens)), prefix)
    vocabulary.add_bos = settings.add_bos_token is not False
    vocabulary.bos = None if settings.bos_token else bos
    return vocabulary


def _token(piece: dict[int, int | bytes]) -> Token:
    text = _bytes(piece[_TEXT]).decode()
    kind = TokenType(int(piece.get(_KIND, TokenType.NORMAL)))  # GGUF has the same numbers
    if kind == TokenType.USER_DEFINED:
        text = text.replace(MARK, " ")  # llama.cpp matches these before it marks spaces
    (score,) = struct.unpack("<f", _bytes(piece.get(_SCORE, bytes(4))))
    return Token(text, kind, score)


def _bytes(value: int | bytes) -> bytes:
    if isinstance(value, int):
        raise ValueError("a number in place of bytes")
    return value


def _message(value: int | bytes) -> dict[int, int | bytes]:
    return dict(_fields(_bytes(value)))


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == 0:
            value, at = _varint(data, at)
            yield number, value
            continue
        size, at = _varint(data, at) if wire_type == 2 else ({1: 8, 5: 4}[wire_type], at)
        if at + size > len(data):
            raise ValueError("a field runs past the end")
        yield number, data[at : at + size]
        at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        byte = data[at + index]
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number of more than 64 bits")
