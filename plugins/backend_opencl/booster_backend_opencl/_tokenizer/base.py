"""What all tokenizer models share: the file's checked keys, its tokens, and their interface."""

import re
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any, TypeVar

from booster_core import InvalidModel

T = TypeVar("T")

_PREFIX = "tokenizer.ggml."
_NOUNS = {bool: "boolean", int: "integer", float: "number", str: "string", bytes: "string"}

# GGUF's token types. A token of any other type, such as an unused one, has no text to show.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6
SPACE = "▁"
"""How every tokenizer model but byte-level BPE spells a space in a token."""


def damaged(key: str, problem: str) -> InvalidModel:
    return InvalidModel(
        f"this model's tokenizer is damaged: {_PREFIX}{key} {problem}; "
        "download or convert the model again"
    )


def unsupported(what: str, supported: str) -> InvalidModel:
    return InvalidModel(
        f"the opencl backend does not support {what} (supported: {supported})",
        fix="run this model with the llamacpp backend",
    )


def show(value: object) -> str:
    """A value from the file, short enough for a message."""
    return reprlib.repr(value.decode(errors="replace") if isinstance(value, bytes) else value)


class TokenizerKeys:
    """The `tokenizer.ggml.*` keys of a GGUF file, each checked as it is read."""

    def __init__(self, keys: Mapping[str, Any]) -> None:
        self._keys = keys

    def __contains__(self, key: str) -> bool:
        return _PREFIX + key in self._keys

    def scalar(self, key: str, default: T) -> T:
        """A value of the same type as its default."""
        value: T = self._keys.get(_PREFIX + key, default)
        if type(value) is not type(default):
            raise damaged(key, f"must be one {_NOUNS[type(default)]}, not {show(value)}")
        return value

    def array(self, key: str, *kinds: type[T]) -> list[T]:
        if key not in self:
            raise damaged(key, "is missing")
        values = self._keys[_PREFIX + key]
        if not isinstance(values, list) or not set(map(type, values)) <= set(kinds):
            raise damaged(key, f"must be a list of {_NOUNS[kinds[0]]}s, not {show(values)}")
        return values

    def blob(self, key: str) -> bytes:
        """An array of bytes, which a file may store as signed."""
        value = self._keys.get(_PREFIX + key)
        if isinstance(value, bytes):
            return value
        return bytes(byte & 0xFF for byte in self.array(key, int))

    def per_token(self, key: str, count: int, default: T, *kinds: type[T]) -> list[T]:
        values = self.array(key, *kinds) if key in self else [default] * count
        if len(values) != count:
            raise damaged(key, f"has {len(values):,} entries for {count:,} tokens")
        return values

    def token(self, key: str, count: int, default: int | None = None) -> int | None:
        if key in self:
            return _in_range(key, self.scalar(key, 0), count)
        return default if default is not None and default < count else None

    def tokens(self, key: str, count: int) -> frozenset[int]:
        listed = self.array(key, int) if key in self else []
        return frozenset(_in_range(key, token, count) for token in listed)


def _in_range(key: str, token: int, count: int) -> int:
    if not 0 <= token < count:
        raise damaged(key, f"names token {token}, but the ids go from 0 to {count - 1}")
    return token


@dataclass(frozen=True)
class Tokens:
    """The table of tokens, as the file spells them."""

    texts: list[bytes]
    """Distinct, valid UTF-8, never empty and free of NUL."""
    ids: dict[bytes, int]
    types: list[int]
    scores: list[float]

    def pieces(self, normal_piece: Callable[[bytes], bytes]) -> list[bytes]:
        """The text that each normal token and each byte token stands for. Others have none."""
        pieces = [b""] * len(self.texts)
        for token, (text, kind) in enumerate(zip(self.texts, self.types, strict=True)):
            if kind == NORMAL:
                pieces[token] = normal_piece(text)
            elif kind == BYTE and re.fullmatch(rb"<0x[0-9A-Fa-f]{2}>", text):
                pieces[token] = bytes([int(text[3:5], 16)])
            elif kind == BYTE:
                problem = f"calls {show(text)} a byte, but bytes look like <0x0A>"
                raise damaged("token_type", problem)
        return pieces

    def byte_tokens(self, *, allows_plain: bool = False) -> list[int]:
        """The id of each byte's token. With `allows_plain`, the byte itself may stand in for it."""
        tokens = []
        for byte in range(256):
            name = f"<0x{byte:02X}>"
            token = self.ids.get(name.encode())
            if token is None and allows_plain:
                token = self.ids.get(bytes([byte]))
            if token is None:
                raise damaged("tokens", f"lacks {name}, so it cannot spell every text")
            tokens.append(token)
        return tokens


def read_tokens(keys: TokenizerKeys) -> Tokens:
    texts = keys.array("tokens", bytes)
    count = len(texts)
    if not count:
        raise damaged("tokens", "is empty")
    if not all(texts) or b"\0" in b"".join(texts):
        # llama.cpp ends a token at its first NUL, and makes up a name for an empty one.
        texts = [text.partition(b"\0")[0] or b"[EMPTY_%d]" % i for i, text in enumerate(texts)]
    try:
        b"\0".join(texts).decode()
    except UnicodeDecodeError as error:
        token = error.object.count(b"\0", 0, error.start)
        raise damaged("tokens", f"is not UTF-8 at token {token}") from None
    ids = dict(zip(texts, range(count), strict=True))
    if len(ids) < count:
        repeated = next(text for token, text in enumerate(texts) if ids[text] != token)
        raise damaged("tokens", f"holds {show(repeated)} twice")
    scores = list(map(float, keys.per_token("scores", count, 0.0, float, int)))
    if any(map(isnan, scores)):
        raise damaged("scores", "holds a NaN")
    return Tokens(texts, ids, keys.per_token("token_type", count, NORMAL, int), scores)


class TokenizerModel(ABC):
    """One value of `tokenizer.ggml.model`. Its attributes are defaults for missing keys."""

    default_bos: int | None = None
    default_eos: int | None = None
    wants_bos = True
    always_wants_bos = False
    """Whether a prompt starts with BOS even if the file says that it does not."""

    def piece(self, text: bytes) -> bytes:
        """The text that a normal token stands for."""
        return text.replace(SPACE.encode(), b" ")

    @abstractmethod
    def encode(self, texts: Sequence[bytes]) -> Iterable[Iterable[int]]:
        """The ids of each stretch of text between special tokens. Thread-safe."""
