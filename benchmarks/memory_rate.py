"""How fast some threads can read main memory. One stream reads all its model for each token.

python benchmarks/memory_rate.py [THREADS]
"""

import mmap
import statistics
import sys
import time

import numpy as np
import pyopencl as cl

SIZE = 512 << 20
SOURCE = """
kernel void add_up(global const int16 *memory, int count, global int16 *sums) {
    int16 sum = 0;
    memory += get_global_id(0) * (size_t)count;
    for (int i = 0; i < count / STREAMS; i++)
        for (int n = 0; n < STREAMS; n++) sum += memory[n * (count / STREAMS) + i];
    sums[get_global_id(0)] = sum;
}
"""

if __name__ == "__main__":
    threads = int(sys.argv[1]) if sys.argv[1:] else 2
    context = cl.Context(dev_type=cl.device_type.CPU)
    queue = cl.CommandQueue(context)
    memory = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    np.frombuffer(memory, np.uint8)[:] = 1
    buffer = cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)
    sums = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 64 * threads)
    count = SIZE // 64 // threads - 4000  # streams a power of two apart would evict each other
    kernels = {
        n: cl.Program(context, SOURCE).build(f"-DSTREAMS={n}").add_up for n in (1, 2, 4, 8, 16)
    }
    rates: dict[int, list[float]] = {streams: [] for streams in kernels}
    for _ in range(41):
        for streams, kernel in kernels.items():
            began = time.perf_counter()
            kernel(queue, (threads,), (1,), buffer, np.int32(count), sums).wait()
            rates[streams].append(64 * count * threads / (time.perf_counter() - began))
    for streams, own in rates.items():
        print(f"{streams} streams for each thread: {statistics.median(own) / 1e9:.1f} GB/s")
