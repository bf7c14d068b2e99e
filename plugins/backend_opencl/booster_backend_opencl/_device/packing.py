"""Serializes operations for the kernels, and generates the C structures that they are read as."""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, fields
from typing import Any

import numpy as np

from .._graph.operations import OPERATIONS
from .._graph.values import KvCache, Matrix, State, Value
from .._model.reader import Vector
from .._plan.plan import DevicePlan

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


def pack_operations(
    plan: DevicePlan,
    types: Sequence[str],
    matrix_offsets: Mapping[object, int],
    page_slices: Mapping[KvCache | State, tuple[int, int, int]],
) -> tuple[bytearray, bytearray]:
    """Return a device's table of operations, and the vectors that the table points into.

    Offsets are in bytes. A page slice is a pool, an offset in a page, and a page's size.
    """
    table = bytearray()
    vectors = bytearray(64)  # the kernels read an offset of 0 as None

    def to_words(structure: str, value: Any) -> Sequence[int]:
        if value is None:
            return [0, 0, 0] if structure == "Value" else [0]
        match structure:
            case "Value":
                offset = plan.offsets[value.activation] + value.start
                return [offset, value.activation.stride, value.width]
            case "Vector":
                offset = len(vectors) // 4
                vectors.extend(value.astype(np.float32).tobytes() + bytes(-len(value) % 16 * 4))
                return [offset]
            case "Matrix":
                offset = matrix_offsets[value.identity]
                return [types.index(value.type), value.weights[0].width, value.height, offset // 64]
            case "PageSlice":
                pool, offset, page_bytes = page_slices[value]
                return [pool, offset // 64, page_bytes // 64]
            case "float":
                return struct.unpack("<I", np.float32(value).tobytes())
            case _:
                return [int(value)]

    for step in plan.steps:
        for operation in step.operations:
            opcode = OPERATIONS.index(type(operation))
            words = [opcode, step.rows, step.rows_per_token, len(step.operations)]  # the `Header`
            for field in fields(operation):
                words += to_words(_structure(field), getattr(operation, field.name))
            words += [0] * (OPERATION_WORDS - len(words))
            table += struct.pack(f"<{OPERATION_WORDS}I", *words)
    return table, vectors
