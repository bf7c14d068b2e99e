"""Reads a model's hyperparameters and tensors. The kernels trust them, so all are checked here."""

from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import InvalidModel, ModelFile, TensorInfo

from .types import TYPES


def unsupported(what: str) -> InvalidModel:
    return InvalidModel(f"the OpenCL backend cannot run {what}", fix="use --backend llamacpp")


def damaged(what: str) -> InvalidModel:
    return InvalidModel(f"this model's file is damaged: {what}; download or convert it again")


class Hparams:
    """The metadata keys that begin with the architecture's name, such as `llama.block_count`."""

    def __init__(self, file: ModelFile) -> None:
        self._metadata, self._prefix = file.metadata, f"{file.architecture}."

    def get(self, key: str, default: object = None) -> Any:
        return self._metadata.get(self._prefix + key, default)

    def count(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        value = self.get(key, default)
        if isinstance(value, list) and value:
            if any(other != value[0] for other in value):
                raise unsupported(f"a model whose layers differ in {key}")
            value = value[0]
        if type(value) is not int or not least <= value < 2**31:
            raise self._invalid(key, value)
        return value

    def counts(self, key: str, layers: int, *, least: int = 1) -> list[int]:
        """A count for each layer. A file may give a list, or one value for all layers."""
        values = self.get(key)
        if not isinstance(values, list):
            values = [values] * layers
        if len(values) < layers:
            raise damaged(f"{self._prefix}{key} does not have one entry for each layer")
        for value in values:
            if not isinstance(value, int) or not least <= value < 2**31:
                raise self._invalid(key, value)
        return values[:layers]

    def number(self, key: str, default: float | None = None, *, above: float = -1) -> float:
        value = self.get(key, default)
        if not isinstance(value, int | float) or not (value >= 0 and above < value < inf):
            raise self._invalid(key, value)
        return float(value)

    def _invalid(self, key: str, value: object) -> InvalidModel:
        shown = "missing" if value is None else repr(value)[:40]
        return damaged(f"{self._prefix}{key} is {shown}")


Vector = NDArray[np.float32]

_BITNET_CPP_TYPES = ("type 36", "type 37", "type 38")


class Tensors:
    """A file's tensors. One left in `unused` at the end reveals an unknown variant of a model."""

    def __init__(self, file: ModelFile) -> None:
        self._all = file.read_tensors()
        self.unused = set(self._all)
        for name, tensor in self._all.items():
            if tensor.type in _BITNET_CPP_TYPES:
                raise InvalidModel(
                    f"{name} has {tensor.type}, one of bitnet.cpp's own (I2_S, TL1, TL2); get a "
                    "file that llama.cpp converted, of type TQ1_0 or TQ2_0"
                )
            if tensor.type not in TYPES:
                raise unsupported(f"{tensor.type} weights ({name})")
            kind = TYPES[tensor.type]
            row_length = tensor.shape[-1] if tensor.shape else 1
            if kind.is_quantized and row_length % kind.block_size:
                raise damaged(f"the rows of {name} are not whole blocks of {tensor.type}")

    def __contains__(self, name: str) -> bool:
        return name in self._all

    def size_bytes(self, prefix: str) -> int:
        return sum(info.size_bytes for name, info in self._all.items() if name.startswith(prefix))

    @property
    def widened_bytes(self) -> int:
        """How much larger the matrices are on a device than in the file."""
        widened = (info for info in self._all.values() if TYPES[info.type].widen)
        return sum(TYPES[i.type].row_bytes(prod(i.shape)) - i.size_bytes for i in widened)

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self._all or not self._all[name].size_bytes or not self._all[name].shape:
            raise damaged(f"it lacks the tensor {name}")
        return self._all[name].shape

    def height(self, name: str) -> int:
        """The rows of a matrix, or of each expert's. A matrix of one row may be a vector."""
        shape = self.shape(name)
        return shape[-2] if len(shape) > 1 else 1

    def info(self, name: str, *shape: int) -> TensorInfo:
        """Files differ in whether they write dimensions of 1, so those are not compared."""
        found, tensor = self.shape(name), self._all[name]
        if [size for size in found if size != 1] != [size for size in shape if size != 1]:
            raise damaged(f"the {tensor.type} tensor {name} has shape {found}, not {shape}")
        self.unused.discard(name)
        return tensor._replace(shape=shape)

    def floats(self, name: str, *shape: int) -> Vector:
        tensor = self.info(name, *shape)
        if tensor.type not in ("F32", "F16", "BF16"):
            raise unsupported(f"a quantized vector ({name})")
        data = read_bytes(tensor, 0, tensor.size_bytes)
        if tensor.type == "BF16":
            values = (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        else:
            values = data.view(np.float16 if tensor.type == "F16" else np.float32)
        return values[: prod(shape)].astype(np.float32).reshape(shape)

    def optional_floats(self, name: str, *shape: int) -> Vector | None:
        return self.floats(name, *shape) if name in self._all else None

    def ignore_all_but(self, prefix: str) -> None:
        self.unused = {name for name in self.unused if name.startswith(prefix)}

    def ignore(self, prefix: str) -> None:
        self.unused -= {name for name in self.unused if name.startswith(prefix)}


def read_bytes(tensor: TensorInfo, start: int, size: int) -> NDArray[np.uint8]:
    # The file is read and not mapped, so that it does not stay in memory beside the device's copy.
    data = np.empty(size, np.uint8)
    with tensor.path.open("rb") as file:
        file.seek(tensor.offset + start)
        if file.readinto(data.data) != size:
            raise damaged("it became shorter while it was read")
    return data
