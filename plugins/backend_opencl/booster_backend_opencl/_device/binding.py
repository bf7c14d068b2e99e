"""Chooses the buffers that each step's kernel gets as its first arguments."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._graph import operations as ops
from .._plan.plan import DevicePlan, Step
from .._plan.pools import PageLayout, Pool
from .buffers import Buffer, MatrixLocations, PoolBuffers


@dataclass(frozen=True)
class BoundStep:
    """A step, with its buffers."""

    step: Step
    op_index: int
    """The index of the step's first operation in the device's table of operations."""
    buffers: tuple[Buffer, ...]
    """The `BUFFERS` of `kernels/batch.cl`."""
    matrices: tuple[Buffer, ...]
    """The buffer of each of the step's matrices. A fused matmul may have several."""


def bind_steps(
    plan: DevicePlan,
    layout: PageLayout,
    locations: MatrixLocations,
    pools: Mapping[Pool, PoolBuffers],
    *,
    vectors: Buffer,
    scratch: Buffer,
    batch: Buffer,
    operations: Buffer,
    empty: Buffer,
) -> list[BoundStep]:
    """A step that needs no matrix, or no page of a pool, keeps the buffer of the step before."""
    last_matrices = next((buffer for buffer, _ in locations.values()), empty)
    pool_buffers = {
        pool: next((page_slice.buffer for page_slice in buffers.slices.values()), empty)
        for pool, buffers in pools.items()
    }
    steps, op_index = [], 0
    for step in plan.steps:
        matrices = []
        for operation in step.operations:
            if isinstance(operation, ops.Embed | ops.Matmul):
                last_matrices = locations[operation.matrix.identity][0]
                matrices.append(last_matrices)
            elif isinstance(operation, ops.KvStore | ops.Attention):
                pool = layout.pool_of(operation.cache)
                pool_buffers[pool] = pools[pool].slices[operation.cache].buffer
            elif isinstance(operation, ops.Convolve | ops.DeltaRule):
                pool = Pool.STATE_POOL
                pool_buffers[pool] = pools[pool].slices[operation.state].buffer
        buffers = (last_matrices, vectors, *pool_buffers.values(), scratch, batch, operations)
        steps.append(BoundStep(step, op_index, buffers, tuple(matrices)))
        op_index += len(step.operations)
    return steps
