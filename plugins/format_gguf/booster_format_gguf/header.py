"""Reads one GGUF file's header, trusting none of its counts, and says what is wrong with it."""

import mmap
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from booster_core import InvalidModel, TensorInfo
from booster_core._models.files import DOWNLOAD_AGAIN, describe_other_file, file_errors, read_start

from .ggml_types import TENSOR_TYPES

# GGUF's value types. The scalars are given with their codes in the `struct` module.
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_SHORT_ARRAY_ITEMS = 1024  # enough for an array with one value for each layer
_VOCABULARY = {f"tokenizer.ggml.{key}" for key in ("tokens", "scores", "token_type", "merges")}


@dataclass(frozen=True)
class Header:
    """What one file says, with no corrections. `size_bytes` is the size of the whole file."""

    metadata: dict[str, Any]
    tensors: dict[str, TensorInfo]
    size_bytes: int

    @property
    def is_split(self) -> bool:
        """Whether the file is one of several parts of a model."""
        return self.metadata.get("split.count") not in (None, 0, 1)


def is_gguf(start: bytes) -> bool:
    """A file that ends inside the magic number counts too, so that it is called truncated."""
    return b"GGUF".startswith(start[:4])


def count_parameters(tensors: Mapping[str, TensorInfo]) -> int:
    return sum(prod(tensor.shape) for tensor in tensors.values())


def read_header(path: Path, *, vocabulary: bool = False, has_weights: bool = True) -> Header:
    """Long arrays are skipped, except for the tokenizer's if `vocabulary` is set.

    Without `has_weights`, the file may end after its header, as one does while it is downloaded.
    """
    start = read_start(path)
    if not is_gguf(start):
        raise InvalidModel(f"{path} {describe_other_file(start)}")
    with (
        file_errors(path),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return _Reader(path, data).header(vocabulary, has_weights)


class _Reader:
    """A cursor over a memory-mapped file. Each method reads one item and moves past it."""

    def __init__(self, path: Path, data: mmap.mmap) -> None:
        self.path = path
        self.data = data
        self.at = 0

    def header(self, vocabulary: bool, has_weights: bool) -> Header:
        self.skip(len(b"GGUF"))
        version = self.number("I")
        if version and not version & 0xFFFF:
            raise InvalidModel(f"{self.path} is a big-endian GGUF file; get a little-endian one")
        if version not in (2, 3):
            raise InvalidModel(f"{self.path} is GGUF version {version}; Booster reads 2 and 3")
        tensor_count = self.count("tensors", 1 << 20)
        metadata = self.metadata(self.count("metadata keys", 1 << 16), vocabulary)
        alignment = metadata.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment < 1 or alignment.bit_count() != 1:
            raise self.damaged("an alignment that is not a power of two")

        listed = [self.tensor() for _ in range(tensor_count)]
        # The header's offsets count from the first aligned byte after it.
        start = self.at + -self.at % alignment
        end = max((start + info.offset + info.size_bytes for _, info in listed), default=0)
        if has_weights and len(self.data) < end:
            raise self.truncated(f"{len(self.data):,} of {end:,} bytes")
        tensors = {name: info._replace(offset=start + info.offset) for name, info in listed}
        return Header(metadata, tensors, len(self.data))

    def metadata(self, count: int, vocabulary: bool) -> dict[str, Any]:
        metadata = {}
        for _ in range(count):
            key = self.string()
            if not key:
                raise self.damaged("an empty metadata key")
            is_wanted_whole = vocabulary and key.startswith("tokenizer.")
            value = self.value(whole=is_wanted_whole)
            if value is not None and (is_wanted_whole or key not in _VOCABULARY):
                metadata[key] = value
        return metadata

    def tensor(self) -> tuple[str, TensorInfo]:
        name = self.string()
        rank = self.number("I")
        if not name or rank > 4:
            raise self.damaged("a tensor with no name or too many dimensions")
        shape = self.numbers("Q", rank)[::-1]
        kind = self.number("I")
        offset = self.number("Q")
        values = prod(shape)
        if values >= 1 << 63:
            raise self.damaged("a tensor of impossible size")
        # A backend may know a type that is newer than our table, so only its offset is checked.
        type_name, block_values, block_bytes = TENSOR_TYPES.get(kind, (f"type {kind}", 1, 0))
        size_bytes = values // block_values * block_bytes
        return name, TensorInfo(type_name, shape, self.path, offset, size_bytes)

    def value(self, *, whole: bool) -> Any:
        """The next typed value, or None for a long array that is not wanted `whole`."""
        kind = self.number("I")
        if kind != _ARRAY:
            return self.string() if kind == _STRING else self.number(self.code(kind))
        kind = self.number("I")
        count = self.count("array items", 1 << (23 if kind == _STRING else 30))
        if count <= _SHORT_ARRAY_ITEMS or (whole and count <= 1 << 23):
            if kind == _STRING:
                return self.raw_strings(count) if whole else [self.string() for _ in range(count)]
            return list(self.numbers(self.code(kind), count))
        if kind == _STRING:
            self.skip_strings(count)
        else:
            self.skip(count * struct.calcsize("<" + self.code(kind)))
        return None

    def skip_strings(self, count: int) -> None:
        # Nearly all of the reader's time goes to vocabularies, so this loop uses only locals.
        length_at = struct.Struct("<Q").unpack_from
        data, at = self.data, self.at
        last = len(data) - 8
        for _ in range(count):
            if at > last:
                at += 8  # past the end, which `skip` reports
                break
            at += 8 + length_at(data, at)[0]
        self.skip(at - self.at)

    def raw_strings(self, count: int) -> list[bytes]:
        length_at = struct.Struct("<Q").unpack_from
        data, at = self.data, self.at
        self.skip_strings(count)  # which checks that all of them lie inside the file
        strings = []
        for _ in range(count):
            start = at + 8
            at = start + length_at(data, at)[0]
            strings.append(data[start:at])
        return strings

    def skip(self, size_bytes: int) -> int:
        """Move the cursor on, and return where it was."""
        self.at += size_bytes
        if self.at > len(self.data):
            raise self.truncated("it ends inside its header")
        return self.at - size_bytes

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        layout = f"<{count}{code}"
        return struct.unpack_from(layout, self.data, self.skip(struct.calcsize(layout)))

    def number(self, code: str) -> Any:
        return self.numbers(code, 1)[0]

    def count(self, what: str, limit: int) -> int:
        count: int = self.number("Q")
        if count > limit:
            raise self.damaged(f"a count of {count:,} {what}")
        return count

    def string(self) -> str:
        start = self.skip(self.count("bytes in one string", 1 << 27))
        return self.data[start : self.at].decode(errors="replace")

    def code(self, kind: int) -> str:
        if kind not in _SCALARS:
            raise self.damaged(f"a value of unknown type {kind}")
        return _SCALARS[kind]

    def damaged(self, what: str) -> InvalidModel:
        return InvalidModel(f"{self.path} is damaged: its header has {what}; {DOWNLOAD_AGAIN}")

    def truncated(self, how: str) -> InvalidModel:
        return InvalidModel(f"{self.path} is truncated: {how}; {DOWNLOAD_AGAIN}")
