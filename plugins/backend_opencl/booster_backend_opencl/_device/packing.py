"""Serializes operations for the kernels, and generates the C structures that they are read as."""

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import cache
from typing import Any, get_args

import numpy as np

from .._graph.operations import OPERATIONS
from .._graph.values import KvCache, Matrix, State, Value
from .._model.reader import Vector
from .._model.types import TYPES
from .._plan.fused import STRUCTURES
from .._plan.plan import DevicePlan

OPERATION_WORDS = 32
TYPE_NUMBERS = {name: number for number, name in enumerate(TYPES)}

# The C type for each annotation of a field, which may also allow None. Any other is a `uint`.
_C_TYPES: dict[object, str] = {
    Value: "Value",
    Vector: "Vector",
    Matrix: "Matrix",
    KvCache: "PageSlice",
    State: "PageSlice",
    float: "float",
    **{kind: kind.__name__ for kind in STRUCTURES},
}
_NESTED = {kind.__name__: kind for kind in STRUCTURES}
_WORDS = {"Value": 3, "Matrix": 5, "PageSlice": 3}


def operation_declarations() -> Iterator[str]:
    for number, kind in enumerate(OPERATIONS):
        opcode_name = re.sub(r"\B([A-Z])", r"_\1", kind.__name__).upper()
        yield f"#define {opcode_name} {number}"
        yield f"typedef struct {{ Header header; {_declare_members(kind)} }} {kind.__name__};"


def fused_declarations() -> Iterator[str]:
    return (
        f"typedef struct {{ {_declare_members(kind)} }} {kind.__name__};" for kind in STRUCTURES
    )


def _declare_members(kind: type) -> str:
    return " ".join(f"{c_type} {name};" for name, c_type in _members(kind).items())


@cache
def _members(kind: type) -> dict[str, str]:
    """The C type of each field."""
    members = {}
    for field in fields(kind):
        is_optional = type(None) in get_args(field.type)
        annotation = get_args(field.type)[0] if is_optional else field.type
        members[field.name] = _C_TYPES.get(annotation, "uint")
    return members


class Packer:
    """Serializes one device's operations, and collects the vectors that they point to."""

    def __init__(
        self,
        plan: DevicePlan,
        matrix_offsets: Mapping[object, int],
        page_slices: Mapping[KvCache | State, tuple[int, int, int]],
    ) -> None:
        """Offsets are in bytes. A page slice is a pool, an offset in a page, and a page's size."""
        self._plan, self._matrix_offsets, self._page_slices = plan, matrix_offsets, page_slices
        self.vectors = bytearray(64)  # the kernels read an offset of 0 as None
        self._vector_offsets: dict[int, int] = {}
        self.table = bytearray()
        for step in plan.steps:
            for operation in step.operations:
                opcode = OPERATIONS.index(type(operation))
                sizes = (step.rows_per_token, len(step.operations), step.slices)
                header = struct.pack("<5I", opcode, step.rows, *sizes)
                self.table += (header + self.pack(operation)).ljust(4 * OPERATION_WORDS, b"\0")
            if step.fused:
                self.pack(step.fused)  # to collect its vectors

    def pack(self, structure: Any) -> bytes:
        """An operation's fields, or a kernel's argument. Its vectors must be those of the plan."""
        words = self._words(type(structure).__name__, structure)
        return struct.pack(f"<{len(words)}I", *words)

    def _words(self, c_type: str, value: Any) -> list[int]:
        if value is None:
            if c_type in _NESTED:
                members = _members(_NESTED[c_type]).values()
                return [word for member in members for word in self._words(member, None)]
            return [0] * _WORDS.get(c_type, 1)
        match c_type:
            case "Value":
                # A value within a fused kernel has no memory, and no kernel reads its offset.
                offset = self._plan.offsets.get(value.activation, 0) + value.start
                return [offset, value.activation.stride, value.width]
            case "Vector":
                return [self._vector_offset(value)]
            case "Matrix":
                offset = self._matrix_offsets[value.identity]
                return [
                    TYPE_NUMBERS[value.type],
                    value.weights[0].width,
                    value.height,
                    value.pairing,
                    offset // 64,
                ]
            case "PageSlice":
                pool, offset, page_bytes = self._page_slices[value]
                return [pool, offset // 64, page_bytes // 64]
            case "float":
                return list(struct.unpack("<I", np.float32(value).tobytes()))
            case "uint":
                return [int(value)]
            case _:
                kind: type = type(value)
                words = []
                for name, member in _members(kind).items():
                    words += self._words(member, getattr(value, name))
                return words

    def _vector_offset(self, vector: Vector) -> int:
        if id(vector) not in self._vector_offsets:
            self._vector_offsets[id(vector)] = len(self.vectors) // 4
            self.vectors += vector.astype(np.float32).tobytes() + bytes(-len(vector) % 16 * 4)
        return self._vector_offsets[id(vector)]
