"""Hands llama.cpp a model with corrected metadata, without changing or copying its weights.

llama.cpp takes all metadata from the first file that it is given, and tensors from every file. So
the corrected metadata goes into a temporary file with no tensors, ahead of the model's own.
llama.cpp's `kv_overrides` would not do, since they cannot hold arrays.
"""

import ctypes
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_bool, c_char_p, c_float, c_int, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from booster_core import InvalidModel, InvalidSettings, ModelFile

from ._native import ggml, take_error

_SPLIT_KEYS = (b"split.no", b"split.count", b"split.tensors.count")
_SCALAR_SETTERS: dict[type, tuple[str, Any]] = {
    bool: ("gguf_set_val_bool", c_bool),
    int: ("gguf_set_val_u32", c_uint32),
    float: ("gguf_set_val_f32", c_float),
}
# The numbers are members of gguf.h's `enum gguf_type`.
_ARRAY_ITEM_TYPES: dict[type, tuple[int, Any]] = {
    bool: (7, c_bool),
    int: (5, c_int32),
    float: (6, c_float),
}
_UINT8 = 0


class _InitParams(ctypes.Structure):
    """gguf.h's `struct gguf_init_params`."""

    _fields_ = (("no_alloc", c_bool), ("context", c_void_p))


@contextmanager
def corrected_parts(file: ModelFile) -> Iterator[Sequence[Path]]:
    """Yield the files to give llama.cpp. They need to exist only while it loads them."""
    corrections = file.read_corrections()
    if not corrections:
        yield file.parts
        return
    with _temporary_file() as first:
        with _corrected_header(file.path, corrections) as header:
            metadata = ggml("gguf_init_empty", c_void_p)()
            ggml("gguf_set_kv", None, c_void_p, c_void_p)(metadata, header)  # but no tensors
        for key in _SPLIT_KEYS:  # the model's own parts now all follow as extra files
            ggml("gguf_remove_key", ctypes.c_int64, c_void_p, c_char_p)(metadata, key)
        data = _serialize(metadata)
        ggml("gguf_free", None, c_void_p)(metadata)
        first.write_bytes(data)
        yield [first, *file.parts]


@contextmanager
def corrected_projector(file: ModelFile) -> Iterator[Path]:
    """Yield the projector's path. mtmd reads only one file, so a correction needs a whole copy."""
    corrections = file.read_corrections()
    if not corrections:
        yield file.path
        return
    with _temporary_file() as copy, _corrected_header(file.path, corrections) as header:
        with file.path.open("rb") as reader, copy.open("wb") as writer:
            writer.write(_serialize(header))  # which ends with padding to the file's alignment
            reader.seek(ggml("gguf_get_data_offset", c_size_t, c_void_p)(header))
            shutil.copyfileobj(reader, writer)
        yield copy


@contextmanager
def _temporary_file() -> Iterator[Path]:
    try:
        # Windows cannot delete a file that llama.cpp has mapped.
        with tempfile.TemporaryDirectory(prefix="booster-", ignore_cleanup_errors=True) as folder:
            yield Path(folder) / "corrected.gguf"
    except OSError as error:
        raise InvalidSettings(
            f"this model's corrected metadata cannot be written to a temporary file: {error}; "
            "free some disk space, or set TMPDIR to another folder"
        ) from None


@contextmanager
def _corrected_header(path: Path, corrections: Mapping[str, Any]) -> Iterator[int]:
    """Yield a file's `gguf_context`, which has its keys and lists its tensors, with corrections."""
    read = ggml("gguf_init_from_file", c_void_p, c_char_p, _InitParams)
    header = read(os.fsencode(path), _InitParams(no_alloc=True))
    if not header:
        raise InvalidModel(f"llama.cpp cannot load {path}: {take_error()}")
    try:
        for key, value in corrections.items():
            _set_value(header, key.encode(), value)
        yield header
    finally:
        ggml("gguf_free", None, c_void_p)(header)


def _set_value(metadata: int, key: bytes, value: Any) -> None:
    set_array = ggml("gguf_set_arr_data", None, c_void_p, c_char_p, c_int, c_void_p, c_size_t)
    if isinstance(value, str):
        ggml("gguf_set_val_str", None, c_void_p, c_char_p, c_char_p)(metadata, key, value.encode())
    elif isinstance(value, bytes):
        set_array(metadata, key, _UINT8, value, len(value))
    elif not isinstance(value, list):
        setter, c_type = _SCALAR_SETTERS[type(value)]
        ggml(setter, None, c_void_p, c_char_p, c_type)(metadata, key, value)
    elif value and isinstance(value[0], str | bytes):
        texts = [text.encode() if isinstance(text, str) else text for text in value]
        set_texts = ggml("gguf_set_arr_str", None, c_void_p, c_char_p, c_void_p, c_size_t)
        set_texts(metadata, key, (c_char_p * len(texts))(*texts), len(texts))
    else:
        gguf_type, c_type = _ARRAY_ITEM_TYPES[type(value[0]) if value else int]
        set_array(metadata, key, gguf_type, (c_type * len(value))(*value), len(value))


def _serialize(metadata: int) -> bytes:
    data = ctypes.create_string_buffer(ggml("gguf_get_meta_size", c_size_t, c_void_p)(metadata))
    ggml("gguf_get_meta_data", None, c_void_p, c_void_p)(metadata, data)
    return data.raw
