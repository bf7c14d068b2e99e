"""Repacks a device's matrices into as few buffers as its limits allow."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyopencl as cl

from .._graph.values import Matrix
from .._model.weights import Rows, Weight
from .session import Session

Places = dict[object, tuple[cl.Buffer, int]]

_MOST_THREADS = 4  # each holds a few megabytes, and the disk is the limit soon


def upload(session: Session, matrices: Sequence[Matrix], tile: int, threads: int) -> Places:
    """By each matrix's contents: its buffer, and its offset there in bytes."""
    groups: list[dict[Matrix, int]] = [{}]
    sizes = [0]
    for matrix in matrices:
        if sizes[-1] and sizes[-1] + matrix.size_bytes > session.device.buffer_bytes:
            groups.append({})
            sizes.append(0)
        groups[-1][matrix] = sizes[-1]
        sizes[-1] += matrix.size_bytes  # 32 rows of any type are a multiple of 64 bytes
    places: Places = {}
    for group, size in zip(groups, sizes, strict=True):
        buffer = session.allocate(size)
        places |= {matrix.contents: (buffer, at) for matrix, at in group.items()}

    one_at_a_time = threading.Lock()  # PoCL can crash when two threads write through one queue

    def write(buffer: cl.Buffer, at: int, weight: Weight, expert: int, rows: Rows) -> None:
        repacked = weight.repack(expert, rows, tile)
        with one_at_a_time:
            session.write(buffer, at, repacked)

    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        jobs = []
        for matrix in matrices:
            buffer, at = places[matrix.contents]
            for weight, expert, rows in _slabs(matrix):
                jobs.append(pool.submit(write, buffer, at, weight, expert, rows))
                at += len(rows) * weight.row_bytes
        try:
            for job in jobs:
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
    return places


def _slabs(matrix: Matrix) -> Iterator[tuple[Weight, int, Rows]]:
    for expert in range(matrix.weights[0].experts):
        for weight in matrix.weights:
            for rows in weight.slabs():
                yield weight, expert, rows
