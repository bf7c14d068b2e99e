"""Chooses the rows of a file's matrices that a device multiplies by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from .._model.model import Model
from .._model.tensors import Piece, Rows, Tensors
from .plan import Work
from .scratch import Region
from .steps import Matrix, Op, Step

Vector = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Projection:
    """`piece` times a row, then times `gain`, plus `bias`."""

    piece: Piece
    gain: Vector | None
    bias: Vector | None


def project(tensors: Tensors, name: str, shape: tuple[int, int], rows: range | Rows) -> Projection:
    """Rows past the matrix's end are zeros."""
    chosen = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
    chosen = np.where(chosen < shape[0], chosen, -1)
    gain = tensors.optional_vector(f"{name}.scale", 1)
    return Projection(
        Piece(tensors.info(f"{name}.weight", *shape), chosen),
        None if gain is None else gain.repeat(len(chosen)),
        take(tensors.optional_vector(f"{name}.bias", shape[0]), chosen),
    )


def take(vector: Vector | None, rows: Rows) -> Vector | None:
    return None if vector is None else np.where(rows < 0, np.float32(0), vector[rows])


def head_rows(model: Model, heads: range, *, turned: bool) -> Rows:
    """The rows of those heads, padded, and if `turned` in the order of `kernels/rope.cl`."""
    size, order = model.head_values, np.full(model.head, -1)
    if turned:
        values = np.arange(size)
        pairs = values.reshape(-1, 2).T if model.kind.rotates_neighbours else values.reshape(2, -1)
        order.reshape(2, -1)[:, : size // 2] = pairs
    else:
        order[:size] = range(size)
    return np.where(order < 0, -1, np.array(heads)[:, None] * size + order).ravel()


def project_heads(model: Model, prefix: str, kv_heads: range) -> list[Projection]:
    """The queries, keys and values of those KV heads, from three tensors or from one."""
    queries = range(kv_heads.start * model.group, kv_heads.stop * model.group)
    heights = [count * model.head_values for count in (model.heads, model.kv_heads, model.kv_heads)]
    projections = []
    for at, (name, heads) in enumerate(zip("qkv", (queries, kv_heads, kv_heads), strict=True)):
        rows, height = head_rows(model, heads, turned=name != "v"), heights[at]
        if f"{prefix}attn_qkv.weight" in model.tensors:
            name, height = "qkv", sum(heights)
            rows[rows >= 0] += sum(heights[:at])
        projections.append(
            project(model.tensors, f"{prefix}attn_{name}", (height, model.width), rows)
        )
    return projections


def product_steps(work: Work, projections: Sequence[Projection], target: Region) -> Iterator[Step]:
    """Steps that put the results side by side. Neighbours of one type become one matrix."""
    column = 0
    wanted = (projection for projection in projections if len(projection.piece.rows))
    for _, grouped in groupby(wanted, lambda projection: projection.piece.tensor.type):
        group = list(grouped)
        matrix = Matrix(tuple(projection.piece for projection in group))
        yield Step(
            Op.PRODUCT,
            weights=matrix,
            width=matrix.pieces[0].tensor.shape[1],
            height=matrix.height,
            target=target.at + column,
            target_stride=target.stride,
            gain=work.keep(_join(matrix, [projection.gain for projection in group], 1)),
            bias=work.keep(_join(matrix, [projection.bias for projection in group], 0)),
        )
        column += matrix.height


def _join(matrix: Matrix, vectors: Sequence[Vector | None], neutral: float) -> Vector | None:
    if all(vector is None for vector in vectors):
        return None
    return np.concatenate(
        [
            np.full(len(piece.rows), neutral, np.float32) if vector is None else vector
            for piece, vector in zip(matrix.pieces, vectors, strict=True)
        ]
    )
