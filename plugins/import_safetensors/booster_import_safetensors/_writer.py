"""Chooses each tensor's type, and streams a GGUF file to disk.

The gguf package writes the header and quantizes the values. Only the tensor data is appended here,
chunk by chunk: GGUFWriter takes each tensor as one whole array, which can be gigabytes.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as GGMLType
from gguf import GGUFValueType

from booster_core import InvalidModel, Progress

from ._checkpoint import Rows

# GGUF metadata as plain values. An int is written unsigned, unless it is in a list.
_List = list[str] | list[bool] | list[int] | list[float]
Metadata = dict[str, str | bytes | bool | int | np.int32 | float | _List]

EMBEDDING = "token_embd.weight"
OUTPUT = "output.weight"
QUANTS = ("F16", "Q8_0", "Q4_0")
_F16_MAX = float(np.finfo(np.float16).max)
_VALUES_BETWEEN_REPORTS = 1 << 22
_VALUE_TYPES = {
    str: GGUFValueType.STRING,
    bool: GGUFValueType.BOOL,
    int: GGUFValueType.UINT32,
    np.int32: GGUFValueType.INT32,
    float: GGUFValueType.FLOAT32,
    bytes: GGUFValueType.ARRAY,
    list: GGUFValueType.ARRAY,
}


@dataclass(frozen=True)
class Tensor:
    """One tensor of a GGUF file. Nothing is read until `chunks` is called."""

    name: str
    shape: tuple[int, ...]
    chunks: Callable[[], Iterable[Rows]]
    fixed_type: str | None = None
    """If set, the tensor has this type whatever the file's quantization is."""


@dataclass(frozen=True)
class OutputFile:
    """A GGUF file to write."""

    target: Path
    architecture: str
    metadata: Metadata
    tensors: list[Tensor]
    quant: str
    is_projector: bool = False


class _Overflow(Exception):
    """A value is too large for fp16, in which the quantized types also keep their scales."""


class _ProgressReader:
    """Reads tensors for one stage of the conversion, and reports the values read as progress."""

    def __init__(self, stage: str, tensors: list[Tensor], report: Callable[[Progress], None]):
        self._stage, self._report = stage, report
        self._total = sum(math.prod(tensor.shape) for tensor in tensors)
        self._done = self._reported = 0
        report(Progress(stage=stage, total=self._total))

    def read(self, tensor: Tensor) -> Iterator[Rows]:
        for rows in tensor.chunks():
            yield rows
            self._done += rows.size
            if self._done == self._total or self._done >= self._reported + _VALUES_BETWEEN_REPORTS:
                self._reported = self._done
                self._report(Progress(stage=self._stage, done=self._done, total=self._total))


def write_gguf(file: OutputFile, report: Callable[[Progress], None]) -> None:
    tensors, wanted = file.tensors, GGMLType[file.quant]
    output = OUTPUT if any(tensor.name == OUTPUT for tensor in tensors) else EMBEDDING
    types = {tensor.name: _choose_type(tensor, wanted, tensor.name == output) for tensor in tensors}
    try:
        _write(file, types, report)
    except _Overflow:
        # The header fixes every type before any data is read. Overflow is rare, so starting
        # again then costs less than reading every model twice.
        reader = _ProgressReader("finding values too large for F16", tensors, report)
        for tensor in tensors:
            if max(_max_magnitude(tensor, rows) for rows in reader.read(tensor)) > _F16_MAX:
                types[tensor.name] = GGMLType.F32
        _write(file, types, report)


def _choose_type(tensor: Tensor, wanted: GGMLType, is_output: bool) -> GGMLType:
    if tensor.fixed_type:
        return GGMLType[tensor.fixed_type]
    if len(tensor.shape) == 1:
        return GGMLType.F32
    block_size, _ = gguf.GGML_QUANT_SIZES[wanted]
    if tensor.shape[-1] % block_size:
        return GGMLType.F16
    # The output layer's rounding reaches the logits with no later layer to average it out.
    return GGMLType.Q8_0 if is_output and wanted == GGMLType.Q4_0 else wanted


def _max_magnitude(tensor: Tensor, rows: Rows) -> float:
    magnitude = float(np.abs(rows).max())
    if not math.isfinite(magnitude):
        raise InvalidModel(
            f"the weights for {tensor.name} hold NaN or infinity; "
            "download them again, or use an earlier checkpoint"
        )
    return magnitude


def _write(
    file: OutputFile, types: dict[str, GGMLType], report: Callable[[Progress], None]
) -> None:
    _write_header(file, types)
    stage = "converting the projector" if file.is_projector else "converting"
    reader = _ProgressReader(f"{stage} to {file.quant}", file.tensors, report)
    with file.target.open("ab") as stream:
        stream.write(bytes(-stream.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))
        for tensor in file.tensors:
            kind = types[tensor.name]
            for rows in reader.read(tensor):
                if _max_magnitude(tensor, rows) > _F16_MAX and kind != GGMLType.F32:
                    raise _Overflow
                # Unused rows can be so small that the inverse of their scale overflows. The scale
                # is then stored as zero, so the block is zero whatever the cast makes of it.
                with np.errstate(over="ignore", invalid="ignore"):
                    stream.write(gguf.quantize(rows, kind).tobytes())
            stream.write(bytes(-stream.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))


def _write_header(file: OutputFile, types: dict[str, GGMLType]) -> None:
    with closing(gguf.GGUFWriter(file.target, file.architecture)) as writer:
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{file.quant}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        for key, value in file.metadata.items():
            writer.add_key_value(key, value, _VALUE_TYPES[type(value)])
        for tensor in file.tensors:
            kind = types[tensor.name]
            size_bytes = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
            writer.add_tensor_info(tensor.name, tensor.shape, np.dtype("f4"), size_bytes, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
