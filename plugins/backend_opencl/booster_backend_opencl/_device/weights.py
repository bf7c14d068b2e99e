"""Repacks a device's matrices into as few buffers as its limits allow."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import pyopencl as cl

from .._graph.steps import Matrix
from .._model.tensors import Piece
from .session import Session

Places = dict[Matrix, tuple[cl.Buffer, int]]

_MOST_THREADS = 4  # each holds a few megabytes, and the disk is the limit soon


def upload(session: Session, matrices: Sequence[Matrix], tile: int, threads: int) -> Places:
    """Each matrix's buffer, and its offset there in bytes."""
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
        places |= {matrix: (buffer, at) for matrix, at in group.items()}

    one_at_a_time = threading.Lock()  # PoCL can crash when two threads write through one queue

    def write(buffer: cl.Buffer, at: int, band: Piece) -> None:
        repacked = band.repack(tile)
        with one_at_a_time:
            session.write(buffer, at, repacked)

    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        jobs = []
        for matrix, (buffer, first) in places.items():
            bands = [band for piece in matrix.pieces for band in piece.bands()]
            starts = accumulate((band.size_bytes for band in bands), initial=first)
            jobs += [pool.submit(write, buffer, *pair) for pair in zip(starts, bands, strict=False)]
        try:
            for job in jobs:
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
    return places
