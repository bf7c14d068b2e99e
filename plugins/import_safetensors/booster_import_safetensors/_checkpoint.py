"""Reads safetensors files a few rows at a time.

The safetensors package cannot do this job, as it has no BF16 for NumPy.
"""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt

from booster_core import InvalidModel

from ._files import Schema, damaged, open_file, parse, read_json

Rows = NDArray[np.float32]

INDEX = "model.safetensors.index.json"
_SINGLE = "model.safetensors"
_DTYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_CHUNK_VALUES = 1 << 17  # small enough for every step to run in the processor's cache


class _Index(Schema):
    """model.safetensors.index.json, which names the shard of each tensor."""

    weight_map: dict[str, str]


class _Entry(Schema):
    """One tensor in the header of a safetensors file."""

    dtype: str
    shape: tuple[NonNegativeInt, ...]
    data_offsets: tuple[NonNegativeInt, NonNegativeInt]


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor's data lies in a safetensors file."""

    name: str
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def rows(self, start: int, count: int) -> "StoredTensor":
        """Select rows as a matrix. In a stack of matrices, rows are counted across the stack."""
        width = self.shape[-1]
        skipped_bytes = start * width * np.dtype(_DTYPES[self.dtype]).itemsize
        return replace(self, offset=self.offset + skipped_bytes, shape=(count, width))

    def chunks(self, group: int = 1) -> Iterator[Rows]:
        """Read the values as fp32, cut along the first axis at multiples of `group`."""
        dtype = np.dtype(_DTYPES[self.dtype])
        width = math.prod(self.shape[1:])
        step = group * max(1, _CHUNK_VALUES // (width * group))
        # Reading, unlike mapping, keeps the pages already converted out of this process.
        with open_file(self.path) as file:
            file.seek(self.offset)
            for start in range(0, self.shape[0], step):
                size = min(step, self.shape[0] - start) * width * dtype.itemsize
                data = file.read(size)
                if len(data) < size:
                    raise damaged(self.path.name, "is truncated")
                values = np.frombuffer(data, dtype).reshape(-1, *self.shape[1:])
                if self.dtype == "BF16":  # the upper half of a float32
                    yield (values.astype(np.uint32) << 16).view(np.float32)
                else:
                    yield values.astype(np.float32)


def weight_files(files: Sequence[str]) -> list[str]:
    """Choose one copy of the weights and its index, in transformers' order of preference."""
    if _SINGLE in files:
        return [_SINGLE]
    candidates = sorted(
        name
        for name in files
        if name.endswith(".safetensors")
        and "/" not in name
        and not name.startswith(("consolidated", "adapter_", "."))
    )
    shards = [name for name in candidates if re.fullmatch(r"model-\d+-of-\d+\.safetensors", name)]
    return ([INDEX] if INDEX in files else []) + (shards or candidates)


def read_checkpoint(folder: Path) -> dict[str, StoredTensor]:
    """Find the tensors of all shards, by name, reading only the headers."""
    try:
        shards = weight_files([path.name for path in folder.iterdir()])
    except OSError as error:
        raise InvalidModel(f"cannot list {folder}: {error.strerror}") from None
    if INDEX in shards:
        shards = read_index(folder)
    tensors: dict[str, StoredTensor] = {}
    for shard in shards or [_SINGLE]:
        for tensor in _read_header(folder / shard):
            if tensor.name in tensors:
                raise InvalidModel(
                    f"{tensor.name} is in both {tensors[tensor.name].path.name} and {shard}; "
                    "keep one copy of the weights in the folder"
                )
            tensors[tensor.name] = tensor
    return tensors


def read_index(folder: Path) -> list[str]:
    """Return the file names of the shards."""
    shards = sorted(set(parse(_Index, read_json(folder / INDEX), INDEX).weight_map.values()))
    for shard in shards:
        # Windows' rules are the stricter ones: they know both separators, and drives.
        if PureWindowsPath(shard).name != shard or shard in ("", "..") or "\0" in shard:
            raise InvalidModel(
                f"{INDEX} names {shard!r}, which is not a file in the model's folder; "
                "shards must lie beside the index"
            )
    return shards


def _read_header(path: Path) -> Iterator[StoredTensor]:
    with open_file(path) as file:
        size = os.fstat(file.fileno()).st_size
        length = int.from_bytes(file.read(8), "little")
        if length > _MAX_HEADER_BYTES:
            raise damaged(path.name, "is not a safetensors file")
        start = 8 + length
        if start > size:
            raise damaged(path.name, f"is truncated: it has {size:,} bytes")
        try:
            header = json.loads(file.read(length))
        except (ValueError, RecursionError):
            header = None
    if not isinstance(header, dict):
        raise damaged(path.name, "is not a safetensors file")
    header.pop("__metadata__", None)
    entries = parse(dict[str, _Entry], header, path.name)
    end = start + max((entry.data_offsets[1] for entry in entries.values()), default=0)
    if end > size:
        raise damaged(path.name, f"is truncated: it has {size:,} of {end:,} bytes")
    for name, entry in entries.items():
        if name.endswith(".position_ids"):  # not weights: old checkpoints cached 0, 1, 2, ...
            continue
        first, last = entry.data_offsets
        if entry.dtype not in _DTYPES:
            raise InvalidModel(
                f"{name} in {path.name} has type {entry.dtype}, but only BF16, F16 and F32 "
                "convert; pull the original, unquantized repository"
            )
        if last - first != math.prod(entry.shape) * np.dtype(_DTYPES[entry.dtype]).itemsize:
            raise damaged(path.name, f"gives {name} a size that does not fit its shape")
        yield StoredTensor(name, path, start + first, entry.dtype, entry.shape)
