"""Chosen rows of a file's matrices, and how they are read for a device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from booster_core import TensorInfo

from .keys import unsupported
from .tensors import Tensors, Vector, read_bytes
from .types import TYPES

Rows = NDArray[np.int64]
"""Numbers of a tensor's rows. -1 stands for a row of zeros."""

_SLAB_BYTES = 1 << 20


def padded(count: int) -> int:
    """The kernels work on 32 rows or columns at a time."""
    return -(-count // 32) * 32


@dataclass(frozen=True, eq=False)
class Weight:
    """Some rows of a matrix, a multiple of 32. With experts, the same rows of each one's."""

    name: str
    tensor: TensorInfo
    """Its shape is (experts, rows, columns), with one expert for a dense matrix."""
    rows: Rows
    gain: Vector | None = None
    """What a matmul multiplies its result by before it adds `bias`. Both are (experts, rows)."""
    bias: Vector | None = None
    kv_heads: int = 0
    """For queries, keys and values: the rows are this many equal blocks, one for each KV head."""

    @property
    def experts(self) -> int:
        return self.tensor.shape[0]

    @property
    def width(self) -> int:
        return padded(self.tensor.shape[2])

    @property
    def row_bytes(self) -> int:
        """On a device."""
        return TYPES[self.tensor.type].row_bytes(self.width)

    def take(self, chosen: Rows | range) -> "Weight":
        """Those of its rows, with rows of zeros for -1 and as padding."""
        places = np.arange(chosen.start, chosen.stop) if isinstance(chosen, range) else chosen
        places = np.pad(places, (0, -len(places) % 32), constant_values=-1)
        gain, bias = (None if v is None else take(v, places) for v in (self.gain, self.bias))
        rows = np.where(places < 0, -1, self.rows[places])
        return replace(self, rows=rows, gain=gain, bias=bias)

    def slabs(self) -> Iterator[Rows]:
        """Its rows, in runs that take little memory to repack."""
        step = max(_SLAB_BYTES // self.row_bytes // 32, 1) * 32
        return (self.rows[at : at + step] for at in range(0, len(self.rows), step))

    def repack(self, expert: int, rows: Rows, tile: int) -> NDArray[np.uint8]:
        experts, height, width = self.tensor.shape
        stored_bytes = self.tensor.size_bytes // (experts * height)
        real = rows[rows >= 0]
        first, end = (int(real.min()), int(real.max()) + 1) if len(real) else (0, 1)
        start = (expert * height + first) * stored_bytes
        data = read_bytes(self.tensor, start, (end - first) * stored_bytes)
        data = data.reshape(-1, stored_bytes)
        if not np.array_equal(rows, np.arange(first, end)):
            data = data[np.maximum(rows - first, 0)]
            data[rows < 0] = 0
        if width < self.width:  # only floats can be so, as a quantized row is whole blocks
            data = np.pad(data, ((0, 0), (0, self.row_bytes - stored_bytes)))
        return TYPES[self.tensor.type].repack(data, tile)


def take(vector: Vector, places: Rows) -> Vector:
    """Along the last axis, with 0 for -1."""
    return np.where(places < 0, np.float32(0), vector[..., places])


def whole_weight(name: str, tensor: TensorInfo) -> Weight:
    height = tensor.shape[1]
    rows = np.arange(padded(height))
    return Weight(name, tensor, np.where(rows < height, rows, -1))


def read_weight(tensors: Tensors, name: str, width: int, experts: int = 1) -> Weight:
    """The tensor `name`.weight, with the bias that the file has for it."""
    height, columns = tensors.height(f"{name}.weight"), tensors.shape(f"{name}.weight")[-1]
    if columns % 32:
        raise unsupported(f"a model with rows of {columns} values, only multiples of 32")
    weight = whole_weight(name, tensors.info(f"{name}.weight", experts, height, width))
    if (bias := tensors.optional_floats(f"{name}.bias", experts, height)) is not None:
        weight = replace(weight, bias=take(bias, weight.rows))
    return weight


def with_scale(tensors: Tensors, weight: Weight) -> Weight:
    """BitNet's matrices and Gemma 4's experts each have a number that scales their result."""
    scales = tensors.optional_floats(f"{weight.name}.scale", weight.experts, 1)
    return weight if scales is None else replace(weight, gain=scales.repeat(len(weight.rows), 1))
