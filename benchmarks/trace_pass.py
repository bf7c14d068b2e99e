"""Times each task of one forward pass of the CPU's kernels, on one core.

    python benchmarks/trace_pass.py MODEL.gguf [--rows 1] [--depth 100] [--threads 16]

It sets each kind of step against the core's memory rate and its peak multiply rate. Then it deals
the tasks out as the thread pool would, to show for how much of the pass threads would work.
"""

import argparse
import ctypes
import heapq
import time
import timeit
from collections import defaultdict
from pathlib import Path

import numpy as np
from memory_rate import load, memory_rates

from booster_backend_opencl._device.source import cpu_sources
from booster_backend_opencl._graph import operations as ops
from booster_backend_opencl._native.compiler import Source
from booster_backend_opencl._native.memory import map_pages
from booster_core import ModelSettings, Span, load_backend

BARRIER_S = 2e-6  # assumed for each step
ROUNDS = 5
# Independent sums in registers. It returns their number.
PEAK = """
#define SUMS (REGISTER_TILES == 2 ? 16 : 5)
EXPORTED int multiply_bytes(int count, global int16 *results) {
    int16 sums[SUMS];
    uint16 codes = as_uint16(results[0]);
    UNROLLED_FOR (int i = 0; i < SUMS; i++) sums[i] = results[i];
    for (int n = 0; n < count; n++) {
        UNROLLED_FOR (int i = 0; i < SUMS; i++) {
            int input = ((global int *)results)[HAS_SHORT_SUMS ? n % 64 + i : n % 64];
            sums[i] = add_dot(sums[i], codes, input, 15);
        }
    }
    UNROLLED_FOR (int i = 0; i < SUMS; i++) results[i] = sums[i];
    return SUMS;
}
"""


def trace(backend, spans, threads):
    """Each step's tasks with their median seconds, the pass's rows, and the host's own seconds."""
    (shard,) = backend._model.shards
    kernels, context = shard.launcher.kernels, ctypes.byref(shard.launcher.context)
    shard.launcher.context.threads = threads
    samples, counts, inside_s = defaultdict(list), {}, []
    empty = shard.launcher.kernels.count_tasks  # a call from Python takes time of its own
    call_s = min(timeit.repeat(lambda: empty(context, 0), number=100, repeat=9)) / 100

    def run(batch, start, stop):
        entered = time.perf_counter()
        for bound in shard._steps[start:stop]:
            tasks, clock = kernels.count_tasks(context, bound.op_index), [time.perf_counter()]
            for task in range(tasks):
                kernels.run_task(context, bound.op_index, task)
                clock.append(time.perf_counter())
            samples[bound.step].append(np.maximum(np.diff(clock) - call_s, 0))
            counts[bound.step] = batch.count(bound.step.rows) * bound.step.rows_per_token
        inside_s.append(time.perf_counter() - entered)

    shard.run = run
    began = time.perf_counter()
    for _ in range(ROUNDS):
        backend.truncate(0, spans[0].start)
        backend.forward(spans)
    host_s = (time.perf_counter() - began - sum(inside_s)) / ROUNDS
    return {step: np.median(own, axis=0) for step, own in samples.items()}, counts, host_s


def step_seconds(tasks, threads):
    """Each thread runs its own share in order, and then steals from the share with most left."""
    shares = [list(share) for share in np.array_split(tasks, threads)]
    free = [(0.0, thread) for thread in range(threads)]
    for _ in tasks:
        at, thread = heapq.heappop(free)
        share = shares[thread] or max(shares, key=len)
        heapq.heappush(free, (at + share.pop(0), thread))
    return max(free)[0] + BARRIER_S


def work_of(step, rows, depth):
    """A step's name, the bytes of weights or cache that it reads, and its multiplications."""
    op = step.operations[0]
    if isinstance(op, ops.Matmul):
        weight = op.matrix.weights[0]
        size = op.matrix.size_bytes // weight.experts * min(rows, weight.experts)
        return f"matmul {op.matrix.type}", size, op.matrix.height * weight.width * rows
    if isinstance(op, ops.Attention):
        numbers = 2 * op.kv_heads * op.head_size
        seen = rows * (depth + (rows + 1) / 2)
        return "attention", 2 * numbers * (depth + rows), numbers * op.queries_per_kv * seen
    return "the rest", 0, 0


def peak_rate(shard):
    """The 8-bit multiplications a second that one core does on registers alone."""
    variant = shard.variant
    source = cpu_sources(variant, [], "f16")[-1].partition('#line 1 "cpu/types.cl"')[0] + PEAK
    library = load(Source(source, flags=variant.instruction_set.flags))
    results = np.frombuffer(map_pages(1024), np.int32)
    results[:] = np.random.default_rng(0).integers(1 << 31, size=256)
    began = time.perf_counter()
    sums = library.multiply_bytes(20_000_000, ctypes.c_void_p(results.ctypes.data))
    return 20_000_000 * sums * 64 / (time.perf_counter() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    for name, default in (("rows", 1), ("depth", 100), ("threads", 16)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    size = max(args.depth + args.rows, 512)
    settings = {"context": size, "cache_tokens": size, "sequences": 1, "gpus": [0]}
    backend = load_backend(ModelSettings(model=args.model, backend="opencl", **settings))
    tokens = np.random.default_rng(0).integers(200, size=size).tolist()
    for start in range(0, args.depth, 512):
        own = tokens[start : min(start + 512, args.depth)]
        backend.forward([Span(seq=0, start=start, tokens=own, logits=0)])
    span = Span(seq=0, start=args.depth, tokens=tokens[: args.rows], logits=1)

    steps, rows, host_s = trace(backend, [span], args.threads)
    memory, peak = max(memory_rates(1, 3).values()), peak_rate(backend._model.shards[0])
    print(f"One core reads {memory / 1e9:.1f} GB/s, and does {peak / 1e9:.0f} G products of bytes")
    totals = defaultdict(lambda: np.zeros(3))
    for step, tasks in steps.items():
        name, *work = work_of(step, rows[step], args.depth)
        totals[name] += [tasks.sum(), *work]
    work_s = sum(total[0] for total in totals.values())
    for name, (seconds, read, products) in sorted(totals.items(), key=lambda each: -each[1][0]):
        own_peak = peak / 4 if name == "attention" or name[-3:] in ("F16", "F32") else peak
        shares = f", {read / seconds / memory:4.0%} of the memory rate, "
        shares += f"{products / seconds / own_peak:4.0%} of the multiply rate"
        print(f"{name:15}{seconds / work_s:4.0%} of the time{shares if read else ''}")
    pass_s = host_s + sum(step_seconds(own, args.threads) for own in steps.values() if len(own))
    print(
        f"{args.threads} threads would each have work for {work_s / args.threads / pass_s:.0%} of "
        f"a pass of {1000 * pass_s:.1f} ms, of which Python takes {1000 * host_s:.2f}"
    )


if __name__ == "__main__":
    main()
