"""Selects rows of a file's matrices, and reads them in the layout that the kernels need.

Selecting rows is how matrices are divided among devices, padded, and reordered for RoPE.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from booster_core import TensorInfo

from .reader import Tensors, Vector, read_bytes, unsupported
from .types import TYPES

Rows = NDArray[np.int64]
"""Indexes of a tensor's rows. -1 stands for a row of zeros."""

_CHUNK_BYTES = 1 << 20


def padded(count: int) -> int:
    """The kernels work on 32 rows or columns at a time."""
    return -(-count // 32) * 32


@dataclass(frozen=True, eq=False)
class Weight:
    """A selection of a matrix's rows, a multiple of 32. All experts have the same selection."""

    name: str
    tensor: TensorInfo
    """The shape is (experts, rows, columns), with one expert for a dense matrix."""
    rows: Rows
    gain: Vector | None = None
    """A matmul multiplies its result by `gain`, and then adds `bias`. Both are (experts, rows)."""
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
        """The size of a row on a device, which may be larger than in the file."""
        return TYPES[self.tensor.type].row_bytes(self.width)

    def take(self, chosen: Rows | range) -> "Weight":
        """Select among this weight's rows. An index of -1, and any padding, is a row of zeros."""
        indexes = np.arange(chosen.start, chosen.stop) if isinstance(chosen, range) else chosen
        indexes = np.pad(indexes, (0, -len(indexes) % 32), constant_values=-1)
        gain = None if self.gain is None else take(self.gain, indexes)
        bias = None if self.bias is None else take(self.bias, indexes)
        rows = np.where(indexes < 0, -1, self.rows[indexes])
        return replace(self, rows=rows, gain=gain, bias=bias)

    def row_chunks(self) -> Iterator[Rows]:
        """The rows, in chunks that take little memory to repack."""
        step = max(_CHUNK_BYTES // self.row_bytes // 32, 1) * 32
        return (self.rows[start : start + step] for start in range(0, len(self.rows), step))

    def repack(self, expert: int, rows: Rows, tile: int) -> NDArray[np.uint8]:
        return TYPES[self.tensor.type].repack(self.read(expert, rows), tile)

    def read(self, expert: int, rows: Rows) -> NDArray[np.uint8]:
        """Some rows of the tensor as the file has them. They should lie close together."""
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
        if width < self.width:  # only float rows need this: a quantized row is whole blocks
            data = np.pad(data, ((0, 0), (0, self.row_bytes - stored_bytes)))
        return data


def take(vector: Vector, indexes: Rows) -> Vector:
    """Index the last axis. An index of -1 gives 0."""
    return np.where(indexes < 0, np.float32(0), vector[..., indexes])


def whole_weight(name: str, tensor: TensorInfo) -> Weight:
    height = tensor.shape[1]
    rows = np.arange(padded(height))
    return Weight(name, tensor, np.where(rows < height, rows, -1))


def read_weight(tensors: Tensors, name: str, width: int, experts: int, scaled: bool) -> Weight:
    """The tensor `name`.weight with any bias that the file has, and if `scaled` with any scale."""
    height, columns = tensors.height(f"{name}.weight"), tensors.shape(f"{name}.weight")[-1]
    if columns % 32:
        raise unsupported(f"a model with rows of {columns} values, only multiples of 32")
    weight = whole_weight(name, tensors.info(f"{name}.weight", experts, height, width))
    if (bias := tensors.optional_floats(f"{name}.bias", experts, height)) is not None:
        weight = replace(weight, bias=take(bias, weight.rows))
    # BitNet's matrices and Gemma 4's experts each have a number that scales their result.
    scales = tensors.optional_floats(f"{name}.scale", experts, 1) if scaled else None
    return weight if scales is None else replace(weight, gain=scales.repeat(len(weight.rows), 1))
