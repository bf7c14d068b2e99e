"""Writes operations as the kernels read them, and declares their structures for the kernels."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, fields
from typing import Any

import numpy as np

from .._graph.operations import OPERATIONS, Operation
from .._graph.values import KvCache, Matrix, State, Value
from .._model.tensors import Vector
from .._plan.plan import Step, Work

OPERATION_WORDS = 32

# By a field's annotation. Any other is a count or a choice.
_STRUCTURES: dict[object, str] = {
    Value: "Value",
    Value | None: "Value",
    Vector: "Vector",
    Vector | None: "Vector",
    Matrix: "Matrix",
    KvCache: "Place",
    State: "Place",
    float: "float",
}


def declarations() -> Iterator[str]:
    for number, kind in enumerate(OPERATIONS):
        members = " ".join(f"{_structure(field)} {field.name};" for field in fields(kind))
        yield f"#define {kind.__name__.upper()} {number}"
        yield f"typedef struct {{ Header header; {members} }} {kind.__name__};"


def _structure(field: Field[Any]) -> str:
    return _STRUCTURES.get(field.type, "uint")


class Packer:
    """Turns what operations refer to into places in one device's buffers."""

    def __init__(
        self,
        work: Work,
        types: Sequence[str],
        matrices: Mapping[object, int],
        kept: Mapping[KvCache | State, tuple[int, int, int]],
    ) -> None:
        """`matrices` has each one's offset in bytes, by its contents. `kept` has a pool, and the
        bytes of an offset and of a page."""
        self._work, self._types, self._matrices, self._kept = work, types, matrices, kept
        self._vectors = [np.zeros(16, np.float32)]  # 0 stands for no vector
        self._vector_floats = 16

    def pack(self) -> tuple[bytes, Vector]:
        """The table of operations, and the vectors that they point into."""
        table = b"".join(
            self._pack(operation, step)
            for step in self._work.steps
            for operation in step.operations
        )
        return table, np.concatenate(self._vectors)

    def _pack(self, operation: Operation, step: Step) -> bytes:
        words = [OPERATIONS.index(type(operation)), step.rows, step.copies, len(step.operations)]
        for field in fields(operation):
            words += self._words(_structure(field), getattr(operation, field.name))
        return struct.pack(f"<{OPERATION_WORDS}I", *words, *[0] * (OPERATION_WORDS - len(words)))

    def _words(self, structure: str, value: Any) -> Sequence[int]:
        if value is None:
            return [0, 0, 0] if structure == "Value" else [0]
        match structure:
            case "Value":
                at = self._work.places[value.activation] + value.start
                return [at, value.activation.stride, value.width]
            case "Vector":
                return [self._keep(value)]
            case "Matrix":
                kind, at = self._types.index(value.type), self._matrices[value.contents]
                return [kind, value.weights[0].width, value.height, at // 64]
            case "Place":
                pool, at, page_bytes = self._kept[value]
                return [pool, at // 64, page_bytes // 64]
            case "float":
                return struct.unpack("<I", np.float32(value).tobytes())
            case _:
                return [int(value)]

    def _keep(self, vector: Vector) -> int:
        at = self._vector_floats
        self._vectors += [vector.astype(np.float32), np.zeros(-len(vector) % 16, np.float32)]
        self._vector_floats += len(vector) + len(self._vectors[-1])
        return at
