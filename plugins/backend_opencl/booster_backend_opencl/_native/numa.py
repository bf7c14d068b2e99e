"""Keeps threads beside the weights that they read, on a Linux machine with several NUMA nodes.

The threads are dealt out to the nodes in order, and so are their shares of a matmul. Linux puts a
page on the node of the thread that first writes it, so a thread on each node touches that node's
part of every matrix before the weights are loaded.
"""

import mmap
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

NODES = Path("/sys/devices/system/node")


def cpus_of_threads(threads: int) -> list[set[int] | None]:
    """The CPUs that each thread should run on, or None for all if there is nothing to gain."""
    if not hasattr(os, "sched_getaffinity"):
        return [None] * threads
    allowed = os.sched_getaffinity(0)
    nodes = [
        allowed & {int(cpu.name[3:]) for cpu in node.glob("cpu[0-9]*")}
        for node in sorted(NODES.glob("node[0-9]*"))
    ]
    node_of_cpus = [node for node in nodes for _ in node]
    if sum(map(bool, nodes)) < 2 or threads < 2:
        return [None] * threads
    return [node_of_cpus[number * len(node_of_cpus) // threads] for number in range(threads)]


def place_pages(streams: Sequence[NDArray[np.uint8]], threads: int) -> None:
    """Place new memory. In each of the streams, the threads will read equal shares in order."""

    def touch(cpus: set[int], first: int, end: int) -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, cpus)
        for stream in streams:
            own = stream[len(stream) * first // threads : len(stream) * end // threads]
            own[:: mmap.PAGESIZE] = 0

    first = 0
    for cpus, same in groupby(cpus_of_threads(threads)):
        end = first + len(list(same))
        if cpus:
            with ThreadPoolExecutor(1) as mover:
                mover.submit(touch, cpus, first, end).result()
        first = end
