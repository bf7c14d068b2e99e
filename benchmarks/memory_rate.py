"""How fast some threads can read main memory. One stream reads all its model for each token.

python benchmarks/memory_rate.py [THREADS]
"""

import ctypes
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from booster_backend_opencl._native.compiler import Source, build_library, host_macros, host_target
from booster_backend_opencl._native.instruction_sets import PORTABLE, supported_sets
from booster_backend_opencl._native.memory import map_pages

SIZE = 1 << 30
SOURCE = """
typedef int Line __attribute__((vector_size(64)));
__attribute__((visibility("default"))) int add_up(const Line *memory, long count, int streams) {
    Line sum = {0};
    long length = count / streams - 61;  // streams a power of two apart would evict each other
    for (long i = 0; i < length; i++) {
        for (const Line *line = memory + i; line < memory + streams * length; line += length) {
            __builtin_prefetch(line + 64 / streams);
            sum += *line;
        }
    }
    return __builtin_reduce_add(sum);
}
"""


def load(source: Source) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        return ctypes.CDLL(str(build_library([source], host_target(), Path(folder))))


def memory_rates(threads: int, rounds: int) -> dict[int, float]:
    """The median bytes a second, for each number of streams that a thread reads at once."""
    best = [*supported_sets(host_macros()), PORTABLE][0]
    add_up = load(Source(SOURCE, ".c", best.flags)).add_up
    add_up.argtypes = (ctypes.c_void_p, ctypes.c_long, ctypes.c_int)
    memory = np.frombuffer(map_pages(SIZE), np.uint8)
    memory[:] = 1
    lines = SIZE // 64 // threads
    starts = [memory.ctypes.data + 64 * lines * thread for thread in range(threads)]
    rates: dict[int, list[float]] = {1: [], 2: [], 4: [], 8: []}
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(rounds):
            for streams, own in rates.items():
                began = time.perf_counter()
                list(pool.map(add_up, starts, [lines] * threads, [streams] * threads))
                own.append(SIZE / (time.perf_counter() - began))
    return {streams: statistics.median(own) for streams, own in rates.items()}


if __name__ == "__main__":
    for streams, rate in memory_rates(int(sys.argv[1]) if sys.argv[1:] else 2, 15).items():
        print(f"{streams} streams for each thread: {rate / 1e9:.1f} GB/s")
