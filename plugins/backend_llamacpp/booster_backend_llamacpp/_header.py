"""The header of a projector or an adapter, as ggml reads it. A damaged one seems empty."""

import ctypes
import os
from pathlib import Path
from typing import Any, Self

from ._native import ggml

_UINT32, _STRING = 4, 8
_POINTER, _INDEX, _NAME = ctypes.c_void_p, ctypes.c_int64, ctypes.c_char_p


class _Params(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", _POINTER))


class NativeHeader:
    def __init__(self, path: Path) -> None:
        read = ggml("gguf_init_from_file", _POINTER, _NAME, _Params)
        self._handle = read(os.fsencode(path), _Params(no_alloc=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        ggml("gguf_free", None, _POINTER)(self._handle)

    def number(self, key: str) -> int:
        return self._value(key, _UINT32, "gguf_get_val_u32", ctypes.c_uint32) or 0

    def text(self, key: str) -> bytes:
        return self._value(key, _STRING, "gguf_get_val_str", _NAME) or b""

    def has_tensor(self, name: str) -> bool:
        return self._find("gguf_find_tensor", name) >= 0

    def _find(self, function: str, name: str) -> int:
        find = ggml(function, _INDEX, _POINTER, _NAME)
        return find(self._handle, name.encode()) if self._handle else -1

    def _value(self, key: str, kind: int, getter: str, result: Any) -> Any:
        at = self._find("gguf_find_key", key)
        # A getter aborts on a value of another type.
        if (
            at < 0
            or ggml("gguf_get_kv_type", ctypes.c_int, _POINTER, _INDEX)(self._handle, at) != kind
        ):
            return None
        return ggml(getter, result, _POINTER, _INDEX)(self._handle, at)
