"""Hands out a file's tensors, checked, and notices any that nothing asked for."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from booster_core import InvalidModel, ModelFile, TensorInfo

from .keys import damaged, unsupported
from .types import TYPES

Rows = NDArray[np.int64]
"""Numbers of a tensor's rows. -1 stands for a row of zeros."""

_BITNET_CPP_TYPES = ("type 36", "type 37", "type 38")
_BAND_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of a matrix, a multiple of 32."""

    tensor: TensorInfo
    rows: Rows

    @property
    def row_bytes(self) -> int:
        return TYPES[self.tensor.type].row_bytes(self.tensor.shape[1])

    @property
    def size_bytes(self) -> int:
        return len(self.rows) * self.row_bytes

    def bands(self) -> Iterator["Piece"]:
        """The same rows, in pieces that take little memory to repack."""
        step = max(_BAND_BYTES // self.row_bytes // 32, 1) * 32
        for at in range(0, len(self.rows), step):
            yield Piece(self.tensor, self.rows[at : at + step])

    def repack(self, tile: int) -> NDArray[np.uint8]:
        real = self.rows[self.rows >= 0]
        first, end = (int(real.min()), int(real.max()) + 1) if len(real) else (0, 1)
        data = _read(self.tensor, first * self.row_bytes, (end - first) * self.row_bytes)
        data = data.reshape(-1, self.row_bytes)
        if not np.array_equal(self.rows, np.arange(first, end)):
            data = data[np.maximum(self.rows - first, 0)]
            data[self.rows < 0] = 0
        return TYPES[self.tensor.type].repack(data, tile)


class Tensors:
    def __init__(self, file: ModelFile) -> None:
        self._all = file.read_tensors()
        self._unused = set(self._all)
        for name, tensor in self._all.items():
            if tensor.type in _BITNET_CPP_TYPES:
                raise InvalidModel(
                    f"{name} has {tensor.type}, one of bitnet.cpp's own (I2_S, TL1, TL2); get a "
                    "file that llama.cpp converted, of type TQ1_0 or TQ2_0"
                )
            if tensor.type not in TYPES:
                raise unsupported(f"{tensor.type} weights ({name}), only {', '.join(TYPES)}")

    def __contains__(self, name: str) -> bool:
        return name in self._all

    def size_bytes(self, prefix: str) -> int:
        return sum(info.size_bytes for name, info in self._all.items() if name.startswith(prefix))

    def height(self, name: str) -> int:
        if name not in self._all or not self._all[name].size_bytes or not self._all[name].shape:
            raise damaged(f"it lacks the tensor {name}")
        return self._all[name].shape[0]

    def info(self, name: str, *shape: int) -> TensorInfo:
        self.height(name)
        tensor = self._all[name]
        if tensor.shape != shape or (len(shape) > 1 and shape[1] % TYPES[tensor.type].values):
            raise damaged(f"the {tensor.type} tensor {name} has shape {tensor.shape}, not {shape}")
        self._unused.discard(name)
        return tensor

    def vector(self, name: str, length: int) -> NDArray[np.float32]:
        tensor = self.info(name, length)
        data = _read(tensor, 0, tensor.size_bytes)
        if tensor.type == "BF16":
            return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        if tensor.type not in ("F32", "F16"):
            raise unsupported(f"a quantized vector ({name})")
        return data.view(np.float16 if tensor.type == "F16" else np.float32).astype(np.float32)

    def optional_vector(self, name: str, length: int) -> NDArray[np.float32] | None:
        return self.vector(name, length) if name in self._all else None

    def check_all_used(self) -> None:
        if self._unused:
            raise unsupported(f"a variant of this architecture with {min(self._unused)}")


def _read(tensor: TensorInfo, start: int, size: int) -> NDArray[np.uint8]:
    # Read and not mapped, so that the file does not stay in memory beside the device's copy.
    data = np.empty(size, np.uint8)
    with tensor.path.open("rb") as file:
        file.seek(tensor.offset + start)
        if file.readinto(data.data) != size:
            raise damaged("it became shorter while it was read")
    return data
