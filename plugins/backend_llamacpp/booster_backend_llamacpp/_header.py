"""The header of a GGUF file, as ggml reads it. A damaged one seems empty."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from booster_core import InvalidModel

from ._native import ggml, take_error

_UINT32, _STRING = 4, 8
_POINTER, _INDEX, _NAME = ctypes.c_void_p, ctypes.c_int64, ctypes.c_char_p


class _Params(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", _POINTER))


class NativeHeader:
    def __init__(self, path: Path) -> None:
        read = ggml("gguf_init_from_file", _POINTER, _NAME, _Params)
        self._path = path
        self._tensors = _POINTER()  # ggml's description of each tensor, without its data
        params = _Params(no_alloc=True, context=ctypes.addressof(self._tensors))
        self._handle = read(os.fsencode(path), params)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        ggml("gguf_free", None, _POINTER)(self._handle)
        if self._handle:
            ggml("ggml_free", None, _POINTER)(self._tensors)

    def copy_metadata(self, target: int) -> None:
        """Into another `gguf_context`. Raises InvalidModel if ggml could not read the file."""
        if not self._handle:
            raise InvalidModel(f"llama.cpp cannot load {self._path}: {take_error()}")
        ggml("gguf_set_kv", None, _POINTER, _POINTER)(target, self._handle)

    def tensors(self) -> Iterator[int]:
        """The address of each `ggml_tensor`, in the file's order."""
        tensor = ggml("ggml_get_first_tensor", _POINTER, _POINTER)(self._tensors)
        while tensor:
            yield tensor
            tensor = ggml("ggml_get_next_tensor", _POINTER, _POINTER, _POINTER)(
                self._tensors, tensor
            )

    def data_offset(self) -> int:
        return int(ggml("gguf_get_data_offset", ctypes.c_size_t, _POINTER)(self._handle))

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
