"""Reads one GGUF file's header, trusting none of its counts, and says what is wrong with it."""

import mmap
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from booster_core._contracts.errors import InvalidModel, ModelNotFound
from booster_core._contracts.model_file import TensorInfo

from .ggml_types import TENSOR_TYPES

_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_SHORT_ARRAY = 1024  # room for one value a layer
_VOCABULARY = {f"tokenizer.ggml.{key}" for key in ("tokens", "scores", "token_type", "merges")}
AGAIN = "download or copy it again"
LEGACY_MAGICS = (b"lmgg", b"fmgg", b"tjgg")  # ggml, ggmf and ggjt, as little-endian numbers


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    parameters: Counter[int]  # by tensor type
    size_bytes: int
    tensors: dict[str, TensorInfo]

    @property
    def is_split(self) -> bool:
        """Whether the file is one of several parts of a model."""
        return self.metadata.get("split.count") not in (None, 0, 1)


def read_header(path: Path, *, vocabulary: bool = False) -> Header:
    with mapped(path) as data:
        if problem := _not_gguf(data[:512]):
            raise InvalidModel(f"{path} {problem}")
        return _Reader(path, data).header(vocabulary=vocabulary)


def read_header_so_far(path: Path) -> Header | None:
    """The header of a file that is still growing, or None if it has no whole and sound one yet."""
    try:
        with mapped(path) as data:
            if _not_gguf(data[:512]):
                return None
            return _Reader(path, data).header(vocabulary=False, has_weights=False)
    except (InvalidModel, ModelNotFound):
        return None


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    try:
        if path.is_dir():
            raise InvalidModel(f"{path} is a folder, not a GGUF file")
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise InvalidModel(f"{path} is not a regular file")
        with path.open("rb") as file:
            if not file.read(1):
                raise InvalidModel(f"{path} is empty; {AGAIN}")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield data
    except (FileNotFoundError, NotADirectoryError):
        raise ModelNotFound(f"{path} does not exist") from None
    except OSError as error:
        raise InvalidModel(f"{path} cannot be read: {error.strerror or error}") from None


def _not_gguf(start: bytes) -> str | None:
    if b"GGUF".startswith(start[:4]):
        return None
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!", b"<html", b"<head", b"<?")):
        return "is a web page, not a model; give the page's URL to `booster pull` instead"
    if start.startswith(b"version https://git-lfs"):
        return "is a git-lfs pointer, not the model itself; run `git lfs pull` in its repository"
    if start[5:9] == b"\0\0\0{":
        return "is a safetensors file, not GGUF; give its folder to `booster pull` to convert it"
    if start[:4] in (*LEGACY_MAGICS, b"algg", b"ccgg"):  # also old adapters, and Falcon's own
        return "is in a legacy GGML format that cannot be used here; get a GGUF version of it"
    return f"is not a GGUF file: it starts with {start[:16]!r}"


class _Reader:
    def __init__(self, path: Path, data: mmap.mmap) -> None:
        self.path, self.data, self.at = path, data, 0

    def header(self, *, vocabulary: bool, has_weights: bool = True) -> Header:
        self.skip(4)
        version = self.number("I")
        if version and not version & 0xFFFF:
            raise InvalidModel(f"{self.path} is a big-endian GGUF file; get a little-endian one")
        if version not in (2, 3):
            raise InvalidModel(f"{self.path} is GGUF version {version}; Booster reads 2 and 3")
        tensors, keys = self.count("tensors", 1 << 20), self.count("metadata keys", 1 << 16)
        metadata = {}
        for _ in range(keys):
            if not (key := self.string()):
                raise self.damaged("an empty metadata key")
            whole = vocabulary and key.startswith("tokenizer.")
            if (value := self.value(whole=whole)) is not None and (whole or key not in _VOCABULARY):
                metadata[key] = value
        alignment = metadata.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment < 1 or alignment.bit_count() != 1:
            raise self.damaged("an alignment that is not a power of two")

        parameters: Counter[int] = Counter()
        found, end = {}, 0
        for _ in range(tensors):
            named, rank = self.string(), self.number("I")
            if not named or rank > 4:
                raise self.damaged("a tensor with no name or too many dimensions")
            values = prod(shape := self.numbers("Q", rank)[::-1])
            kind, offset = self.number("I"), self.number("Q")
            if values >> 63:
                raise self.damaged("a tensor of impossible size")
            # A type newer than our table is the backend's business; only its start is checked.
            name, block, block_bytes = TENSOR_TYPES.get(kind, (f"type {kind}", 1, 0))
            found[named] = TensorInfo(name, shape, self.path, offset, values // block * block_bytes)
            end = max(end, offset + found[named].size_bytes)
            parameters[kind] += values
        size, start = len(self.data), self.at + -self.at % alignment
        if has_weights and tensors and size < (needed := start + end):
            raise InvalidModel(f"{self.path} is truncated: {size:,} of {needed:,} bytes; {AGAIN}")
        found = {name: info._replace(offset=start + info.offset) for name, info in found.items()}
        return Header(metadata, parameters, size, found)

    def value(self, *, whole: bool) -> Any:
        """The next typed value, or None for a long array that is not wanted `whole`."""
        kind = self.number("I")
        if kind != _ARRAY:
            return self.string() if kind == _STRING else self.number(self.code(kind))
        kind = self.number("I")
        count = self.count("array items", 1 << (23 if kind == _STRING else 30))
        if count <= _SHORT_ARRAY or (whole and count <= 1 << 23):
            if kind == _STRING:
                return self.raw_strings(count) if whole else [self.string() for _ in range(count)]
            return list(self.numbers(self.code(kind), count))
        if kind == _STRING:
            self.skip_strings(count)
        else:
            self.skip(count * struct.calcsize("<" + self.code(kind)))
        return None

    def skip_strings(self, count: int) -> None:
        # Nearly all of the reader's time goes here, on vocabularies, hence the bare loop.
        length_at, data, at = struct.Struct("<Q").unpack_from, self.data, self.at
        last = len(data) - 8
        for _ in range(count):
            if at > last:
                at += 8
                break
            at += 8 + length_at(data, at)[0]
        self.skip(at - self.at)

    def raw_strings(self, count: int) -> list[bytes]:
        at = self.at
        self.skip_strings(count)
        length_at, data = struct.Struct("<Q").unpack_from, self.data
        strings = []
        for _ in range(count):
            start = at + 8
            at = start + length_at(data, at)[0]
            strings.append(data[start:at])
        return strings

    def skip(self, size: int) -> int:
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            raise InvalidModel(f"{self.path} is truncated: it ends inside its header; {AGAIN}")
        return start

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
        return InvalidModel(f"{self.path} is damaged: its header has {what}; {AGAIN}")
