"""Hands llama.cpp a model with corrected metadata, without changing or copying its weights.

llama.cpp takes all metadata from the first file that it is given, and tensors from every file. So
the corrected metadata goes into a temporary file with no tensors, ahead of the model's own. Its
`kv_overrides` would not do, since they cannot hold arrays.
"""

import ctypes
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from booster_core import InvalidSettings, ModelFile

from ._header import NativeHeader
from ._native import ggml

_POINTER, _TEXT, _SIZE = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
_SPLIT_KEYS = (b"split.no", b"split.count", b"split.tensors.count")
# By Python's type: the setter of one value, and GGUF's number and the C type of an array's items.
_SCALARS: dict[type, tuple[str, Any]] = {
    bool: ("gguf_set_val_bool", ctypes.c_bool),
    int: ("gguf_set_val_u32", ctypes.c_uint32),
    float: ("gguf_set_val_f32", ctypes.c_float),
}
_ARRAY_ITEMS: dict[type, tuple[int, Any]] = {
    bool: (7, ctypes.c_bool),
    int: (5, ctypes.c_int32),
    float: (6, ctypes.c_float),
}
_UINT8 = 0


@contextmanager
def corrected_parts(file: ModelFile) -> Iterator[Sequence[Path]]:
    """The files to give llama.cpp. They need to exist only while it loads them."""
    if not (corrections := file.read_corrections()):
        yield file.parts
        return
    with _temporary_file() as first, NativeHeader(file.path) as original:
        with _corrected_metadata(original, corrections) as metadata:
            for key in _SPLIT_KEYS:  # the model's own parts now all follow as extra files
                ggml("gguf_remove_key", ctypes.c_int64, _POINTER, _TEXT)(metadata, key)
            first.write_bytes(_serialize(metadata))
        yield [first, *file.parts]


@contextmanager
def corrected_projector(file: ModelFile) -> Iterator[Path]:
    """llama.cpp reads a projector from one file, into memory, so this one is a whole copy."""
    if not (corrections := file.read_corrections()):
        yield file.path
        return
    with _temporary_file() as copy, NativeHeader(file.path) as original:
        with _corrected_metadata(original, corrections) as metadata:
            for tensor in original.tensors():
                ggml("gguf_add_tensor", None, _POINTER, _POINTER)(metadata, tensor)
            header = _serialize(metadata)
        with file.path.open("rb") as reader, copy.open("wb") as writer:
            alignment = file.metadata.get("general.alignment", 32)
            writer.write(header + bytes(-len(header) % alignment))
            reader.seek(original.data_offset())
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
def _corrected_metadata(original: NativeHeader, corrections: Mapping[str, Any]) -> Iterator[int]:
    metadata: int = ggml("gguf_init_empty", _POINTER)()
    try:
        original.copy_metadata(metadata)
        for key, value in corrections.items():
            _set(metadata, key.encode(), value)
        yield metadata
    finally:
        ggml("gguf_free", None, _POINTER)(metadata)


def _set(metadata: int, key: bytes, value: Any) -> None:
    set_array = ggml("gguf_set_arr_data", None, _POINTER, _TEXT, ctypes.c_int, _POINTER, _SIZE)
    if isinstance(value, str):
        ggml("gguf_set_val_str", None, _POINTER, _TEXT, _TEXT)(metadata, key, value.encode())
    elif isinstance(value, bytes):
        set_array(metadata, key, _UINT8, value, len(value))
    elif not isinstance(value, list):
        setter, c_type = _SCALARS[type(value)]
        ggml(setter, None, _POINTER, _TEXT, c_type)(metadata, key, value)
    elif value and isinstance(value[0], str | bytes):
        texts = [text.encode() if isinstance(text, str) else text for text in value]
        set_texts = ggml("gguf_set_arr_str", None, _POINTER, _TEXT, _POINTER, _SIZE)
        set_texts(metadata, key, (_TEXT * len(texts))(*texts), len(texts))
    else:
        kind, c_type = _ARRAY_ITEMS[type(value[0]) if value else int]
        set_array(metadata, key, kind, (c_type * len(value))(*value), len(value))


def _serialize(metadata: int) -> bytes:
    data = ctypes.create_string_buffer(ggml("gguf_get_meta_size", _SIZE, _POINTER)(metadata))
    ggml("gguf_get_meta_data", None, _POINTER, _POINTER)(metadata, data)
    return data.raw
