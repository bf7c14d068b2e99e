"""The `tokenizer.ggml.*` keys of a GGUF file, each checked as it is read."""

import reprlib
from collections.abc import Mapping
from typing import Any, TypeVar

from booster_core import InvalidModel

T = TypeVar("T")

_PREFIX = "tokenizer.ggml."
_NOUNS = {bool: "boolean", int: "integer", float: "number", str: "string", bytes: "string"}


def damaged(key: str, problem: str) -> InvalidModel:
    return InvalidModel(
        f"this model's tokenizer is damaged: {_PREFIX}{key} {problem}; "
        "download or convert the model again"
    )


def unsupported(what: str, supported: str) -> InvalidModel:
    return InvalidModel(
        f"the opencl backend does not support {what} (supported: {supported}); "
        "run this model with the llamacpp backend"
    )


def show(value: object) -> str:
    """A value from the file, short enough for a message."""
    return reprlib.repr(value.decode(errors="replace") if isinstance(value, bytes) else value)


class Keys:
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
