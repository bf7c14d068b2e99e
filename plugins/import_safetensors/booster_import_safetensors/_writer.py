"""Chooses each tensor's type and streams the GGUF file."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType

from booster_core import InvalidModel, Progress

from ._checkpoint import Rows
from ._metadata import Metadata
from ._recipes import EMBEDDING, OUTPUT, Tensor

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
class Plan:
    """A file to write."""

    target: Path
    architecture: str
    metadata: Metadata
    tensors: list[Tensor]
    quant: str
    label: str = ""
    """How progress names it, if it is not the model itself."""


class _Overflow(Exception):
    """A value is too large for F16, which the quantized types also keep their scales in."""


class _Meter:
    """Counts the weights that one stage has read."""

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


def write_gguf(plan: Plan, report: Callable[[Progress], None]) -> None:
    target, tensors, quant = plan.target, plan.tensors, plan.quant
    metadata: Metadata = {
        "general.file_type": int(gguf.LlamaFileType[f"MOSTLY_{quant}"]),
        "general.quantization_version": gguf.GGML_QUANT_VERSION,
        **plan.metadata,
    }
    output = OUTPUT if any(tensor.name == OUTPUT for tensor in tensors) else EMBEDDING
    types = {tensor.name: _type(tensor, Type[quant], tensor.name == output) for tensor in tensors}

    def write() -> None:
        _write_header(target, plan.architecture, metadata, tensors, types)
        meter = _Meter(f"converting {plan.label}to {quant}", tensors, report)
        _append_data(target, tensors, types, meter)

    try:
        write()
    except _Overflow:
        # The header fixes every type before any data is read. Overflow is rare, so starting
        # again then costs less than reading every model twice.
        meter = _Meter("finding values too large for F16", tensors, report)
        for tensor in tensors:
            if max(_peak(tensor, rows) for rows in meter.read(tensor)) > _F16_MAX:
                types[tensor.name] = Type.F32
        write()


def _type(tensor: Tensor, wanted: Type, is_output: bool) -> Type:
    if tensor.fixed_type:
        return Type[tensor.fixed_type]
    if len(tensor.shape) == 1:
        return Type.F32
    block_size, _ = gguf.GGML_QUANT_SIZES[wanted]
    if tensor.shape[-1] % block_size:
        return Type.F16
    # Rounding here reaches the logits directly, with no later layer to average it out.
    return Type.Q8_0 if is_output and wanted == Type.Q4_0 else wanted


def _peak(tensor: Tensor, rows: Rows) -> float:
    peak = float(np.abs(rows).max())
    if not math.isfinite(peak):
        raise InvalidModel(
            f"the weights for {tensor.name} hold NaN or infinity; "
            "download them again, or use an earlier checkpoint"
        )
    return peak


def _write_header(
    target: Path,
    architecture: str,
    metadata: Metadata,
    tensors: list[Tensor],
    types: dict[str, Type],
) -> None:
    with closing(gguf.GGUFWriter(target, architecture)) as writer:
        for key, value in metadata.items():
            writer.add_key_value(key, value, _VALUE_TYPES[type(value)])
        for tensor in tensors:
            block_size, block_bytes = gguf.GGML_QUANT_SIZES[types[tensor.name]]
            size = math.prod(tensor.shape) // block_size * block_bytes
            writer.add_tensor_info(
                tensor.name, tensor.shape, np.dtype(np.float32), size, types[tensor.name]
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()


def _append_data(
    target: Path, tensors: list[Tensor], types: dict[str, Type], meter: _Meter
) -> None:
    # GGUFWriter takes only whole tensors, and an embedding table can be gigabytes.
    with target.open("ab") as file:
        file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))
        for tensor in tensors:
            kind = types[tensor.name]
            for rows in meter.read(tensor):
                if _peak(tensor, rows) > _F16_MAX and kind != Type.F32:
                    raise _Overflow
                # Unused rows can be so small that the inverse of their scale overflows. The scale
                # is then stored as zero, so the block is zero whatever the cast makes of it.
                with np.errstate(over="ignore", invalid="ignore"):
                    file.write(gguf.quantize(rows, kind).tobytes())
            file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))
