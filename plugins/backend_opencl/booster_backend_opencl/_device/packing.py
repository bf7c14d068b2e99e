"""Serializes operations for the kernels, and generates the C structures that they are read as."""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, fields
from typing import Any

import numpy as np

from .._graph.operations import OPERATIONS, Operation
from .._graph.values import KvCache, Matrix, State, Value
from .._model.reader import Vector
from .._plan.plan import DevicePlan, Step

OPERATION_WORDS = 32

# The C type for each annotation of a field. Any other field is a `uint`.
_STRUCTURES: dict[object, str] = {
    Value: "Value",
    Value | None: "Value",
    Vector: "Vector",
    Vector | None: "Vector",
    Matrix: "Matrix",
    KvCache: "PageSlice",
    State: "PageSlice",
    float: "float",
}


def declarations() -> Iterator[str]:
    for number, kind in enumerate(OPERATIONS):
        members = " ".join(f"{_structure(field)} {field.name};" for field in fields(kind))
        opcode_name = re.sub(r"\B([A-Z])", r"_\1", kind.__name__).upper()
        yield f"#define {opcode_name} {number}"
        yield f"typedef struct {{ Header header; {members} }} {kind.__name__};"


def _structure(field: Field[Any]) -> str:
    return _STRUCTURES.get(field.type, "uint")


class Packer:
    """Replaces the operands of one device's operations with offsets into its buffers."""

    def __init__(
        self,
        plan: DevicePlan,
        types: Sequence[str],
        matrix_offsets: Mapping[object, int],
        page_slices: Mapping[KvCache | State, tuple[int, int, int]],
    ) -> None:
        """Offsets are in bytes. A page slice is a pool, an offset in a page, and a page's size."""
        self._plan, self._types = plan, types
        self._matrix_offsets, self._page_slices = matrix_offsets, page_slices
        self._vectors = [np.zeros(16, np.float32)]  # the kernels read an offset of 0 as None
        self._vector_floats = 16

    def pack(self) -> tuple[bytes, Vector]:
        """The table of operations, and the vectors that they point into."""
        table = b"".join(
            self._pack(operation, step)
            for step in self._plan.steps
            for operation in step.operations
        )
        return table, np.concatenate(self._vectors)

    def _pack(self, operation: Operation, step: Step) -> bytes:
        opcode = OPERATIONS.index(type(operation))
        words = [opcode, step.rows, step.rows_per_token, len(step.operations)]  # the `Header`
        for field in fields(operation):
            words += self._words(_structure(field), getattr(operation, field.name))
        return struct.pack(f"<{OPERATION_WORDS}I", *words, *[0] * (OPERATION_WORDS - len(words)))

    def _words(self, structure: str, value: Any) -> Sequence[int]:
        if value is None:
            return [0, 0, 0] if structure == "Value" else [0]
        match structure:
            case "Value":
                offset = self._plan.offsets[value.activation] + value.start
                return [offset, value.activation.stride, value.width]
            case "Vector":
                return [self._add_vector(value)]
            case "Matrix":
                kind = self._types.index(value.type)
                offset = self._matrix_offsets[value.identity]
                return [kind, value.weights[0].width, value.height, offset // 64]
            case "PageSlice":
                pool, offset, page_bytes = self._page_slices[value]
                return [pool, offset // 64, page_bytes // 64]
            case "float":
                return struct.unpack("<I", np.float32(value).tobytes())
            case _:
                return [int(value)]

    def _add_vector(self, vector: Vector) -> int:
        offset = self._vector_floats
        self._vectors += [vector.astype(np.float32), np.zeros(-len(vector) % 16, np.float32)]
        self._vector_floats += len(vector) + len(self._vectors[-1])
        return offset
