"""Converts SentencePiece's BPE, which marks spaces and spells unknown characters as bytes.

This module also reads SentencePiece's own file, tokenizer.model.
"""

from pathlib import Path
from typing import Any, Literal

from gguf import TokenType
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from sentencepiece import sentencepiece_model_pb2

from .._files import damaged, open_file
from .._writer import Metadata
from .tokenizer_config import TokenizerConfig
from .vocabulary import SPACE_MARK, Token, Vocabulary, unsupported

BYTE_TOKENS = frozenset(f"<0x{byte:02X}>" for byte in range(256))

PrependScheme = Literal["never", "first", "always"]
"""Where a space is prepended: nowhere, at the start of a text, or also after each special token."""


def read_tokenizer_model(path: Path, settings: TokenizerConfig) -> Vocabulary:
    with open_file(path) as file:
        data = file.read()
    model = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    try:
        model.ParseFromString(data)
        # Both sections follow the pieces, so a file that is cut between two pieces lacks them.
        if not (model.HasField("trainer_spec") and model.HasField("normalizer_spec")):
            raise DecodeError
        tokens = dict(enumerate(map(_token, model.pieces)))
    except (DecodeError, UnicodeDecodeError):
        raise damaged(path.name, "is truncated or not a SentencePiece model") from None
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    if trainer.model_type != trainer.BPE or trainer.treat_whitespace_as_suffix:
        raise unsupported(path.name, "an algorithm other than plain BPE")
    if normalizer.precompiled_charsmap or normalizer.remove_extra_whitespaces:
        raise unsupported(path.name, "a normalizer that changes the text")

    prepends_space = settings.add_prefix_space
    if prepends_space is None:
        prepends_space = normalizer.add_dummy_prefix
    scheme: PrependScheme = "never"
    if prepends_space:
        scheme = "first" if settings.legacy is False else "always"
    vocabulary = sentencepiece_vocabulary(path.name, tokens, scheme)
    vocabulary.add_bos = settings.add_bos_token is not False
    vocabulary.bos = None if settings.bos_token else trainer.bos_id
    return vocabulary


def _token(piece: Any) -> Token:
    # protobuf sets aside a field whose value is invalid, and returns invalid UTF-8 as bytes.
    set_aside: Any = UnknownFieldSet(piece)
    known_fields = piece.DESCRIPTOR.fields_by_number
    has_invalid_field = any(field.field_number in known_fields for field in set_aside)
    if has_invalid_field or not piece.HasField("piece") or isinstance(piece.piece, bytes):
        raise DecodeError
    token = Token(piece.piece, TokenType(piece.type), piece.score)  # GGUF has the same type numbers
    if token.kind == TokenType.USER_DEFINED:  # llama.cpp matches these before it marks spaces
        token.text = token.text.replace(SPACE_MARK, " ")
    return token


def sentencepiece_vocabulary(
    name: str, tokens: dict[int, Token], scheme: PrependScheme, merges: list[str] | None = None
) -> Vocabulary:
    texts = {token.text for token in tokens.values()}
    if not texts >= BYTE_TOKENS:
        raise unsupported(name, "a vocabulary without a token for every byte")
    if scheme != "first":
        return Vocabulary(tokens, {"model": "llama", "add_space_prefix": scheme == "always"})

    # llama.cpp's SentencePiece tokenizer would put a space after every special token, and so into
    # each turn of a chat. Its BPE tokenizer has the right rule, and as "sarvam-moe" it handles
    # marks and bytes as SentencePiece does. It also splits at line ends.
    if any("\n" in text and text.strip("\n") for text in texts):
        raise unsupported(name, "a space before the first word only, and tokens that span lines")
    keys: Metadata = {"model": "gpt2", "pre": "sarvam-moe", "metaspace.prepend_scheme": "first"}
    return Vocabulary(tokens, keys | {"merges": merges or _merges(tokens)})


def _merges(tokens: dict[int, Token]) -> list[str]:
    """SentencePiece joins any two neighbours that make a token, the best-scored first."""
    normal = [token for token in tokens.values() if token.kind == TokenType.NORMAL]
    texts = {token.text for token in normal}
    return [
        f"{token.text[:cut]} {token.text[cut:]}"
        for token in sorted(normal, key=lambda token: -token.score)
        for cut in range(len(token.text) - 1, 0, -1)
        if token.text[:cut] in texts and token.text[cut:] in texts
    ]
