"""Maps a checkpoint's tensors to those of a GGUF file, and checks that none is left over."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from booster_core import InvalidModel

from ._checkpoint import Rows, StoredTensor
from ._writer import Tensor


@dataclass(frozen=True)
class TensorMapping:
    """How the checkpoint's tensor `source` becomes the GGUF tensor `name` of this `shape`."""

    source: str
    name: str
    shape: tuple[int, ...]
    offset: float = 0.0
    scale: float = 1.0
    """Each value becomes `(value + offset) * scale`."""
    head_size: int | None = None
    """If set, the two halves of each head's rows are interleaved, for llama.cpp's RoPE."""
    fixed_type: str | None = None
    half: Literal[0, 1] | None = None
    """If set, only the first or the second half of the rows of each stored matrix is taken."""

    @property
    def stored_shape(self) -> tuple[int, ...]:
        if self.half is None:
            return self.shape
        *stack, rows, width = self.shape
        return (*stack, 2 * rows, width)


def weight_and_bias(
    source: str, name: str, *shape: int, fixed_type: str | None = None
) -> list[TensorMapping]:
    """Map a linear layer or a layer norm."""
    return [
        TensorMapping(f"{source}.weight", f"{name}.weight", shape, fixed_type=fixed_type),
        TensorMapping(f"{source}.bias", f"{name}.bias", shape[:1]),
    ]


def map_tensors(mappings: list[TensorMapping], stored: dict[str, StoredTensor]) -> list[Tensor]:
    """Raises InvalidModel unless the mappings use exactly the stored tensors."""
    fix = "check that config.json and the weights come from the same model"
    sources = dict.fromkeys(mapping.source for mapping in mappings)  # mappings may share a source
    if missing := [source for source in sources if source not in stored]:
        raise InvalidModel(
            f"the weights lack {_summarize(missing)}; {fix}, and that no shard is absent"
        )
    if unknown := sorted(stored.keys() - sources.keys()):
        raise InvalidModel(
            f"the weights hold {_summarize(unknown)}, for which config.json has no place; {fix}"
        )
    tensors = []
    for mapping in mappings:
        if (shape := stored[mapping.source].shape) != mapping.stored_shape:
            raise InvalidModel(
                f"{mapping.source} has shape {list(shape)}, but config.json implies "
                f"{list(mapping.stored_shape)}; {fix}"
            )
        chunks = partial(_transform, mapping, stored[mapping.source])
        tensors.append(Tensor(mapping.name, mapping.shape, chunks, mapping.fixed_type))
    return tensors


def _summarize(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def _read(mapping: TensorMapping, stored: StoredTensor) -> Iterator[Rows]:
    if mapping.half is None:
        yield from stored.chunks(mapping.head_size or 1)
        return
    *stack, rows, _ = mapping.shape
    for matrix in range(math.prod(stack)):
        yield from stored.rows((2 * matrix + mapping.half) * rows, rows).chunks()


def _transform(mapping: TensorMapping, stored: StoredTensor) -> Iterator[Rows]:
    for rows in _read(mapping, stored):
        if mapping.offset:
            rows += mapping.offset
        if mapping.scale != 1:
            rows *= mapping.scale
        if mapping.head_size:
            halves = rows.reshape(-1, 2, mapping.head_size // 2, *rows.shape[1:])
            rows = halves.swapaxes(1, 2).reshape(rows.shape)
        yield rows
