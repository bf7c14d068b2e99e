"""The CPU's thread pool, its slices of rows, and its placement on NUMA nodes."""

import ctypes
import mmap
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from booster_backend_opencl._native import numa
from booster_backend_opencl._native.compiler import Source, build_library, host_target
from booster_backend_opencl._native.threads import Job, ThreadPool
from support.logits import opencl, read_through
from support.random_transformers import write_transformer

# A step's index is its number of tasks. Each task counts itself, and notes whether all the tasks of
# the step before it had ended. The task `held_task` waits until all the others of its step end.
COUNTING_KERNELS = """
#include <stdatomic.h>
#define EXPORTED __attribute__((visibility("default")))
typedef struct { atomic_int done, early, held_task, tasks[64], before[64], runs[64][512]; } Counts;
EXPORTED int count_tasks(Counts *c, int step) { return c->tasks[step]; }
EXPORTED void run_task(Counts *c, int step, int task) {
    if (c->done < c->before[step]) c->early++;
    if (task == c->held_task) while (c->done < c->before[step] + c->tasks[step] - 1) {}
    c->runs[step][task]++;
    c->done++;
}
"""
COUNTS = np.dtype(
    [(name, "i4") for name in ("done", "early", "held_task")]
    + [("tasks", "i4", 64), ("before", "i4", 64), ("runs", "i4", (64, 512))]
)


def run_counting(pool, tasks, held_task=-1):
    folder = Path(os.environ["BOOSTER_KERNEL_CACHE"], "cpu")
    kernels = ctypes.CDLL(build_library([Source(COUNTING_KERNELS, ".c")], host_target(), folder))
    counts, steps = np.zeros((), COUNTS), np.arange(64, dtype=np.int32)
    counts["tasks"], counts["before"] = tasks, np.cumsum(tasks) - tasks
    counts["held_task"] = held_task
    functions = (ctypes.cast(f, ctypes.c_void_p) for f in (kernels.count_tasks, kernels.run_task))
    pool.run(Job(counts.ctypes.data, *functions, steps.ctypes.data), 0, 64)
    assert not counts["early"]
    assert np.array_equal(counts["runs"], np.arange(512) < np.array(tasks)[:, None])


def new_pool(threads):
    return ThreadPool(threads, Path(os.environ["BOOSTER_KERNEL_CACHE"], "cpu"))


@pytest.mark.parametrize("threads", [1, 2, 5, 70])
def test_every_task_runs_once_and_after_the_step_before(threads):
    pool, rng = new_pool(threads), np.random.default_rng(threads)
    for _ in range(30 if threads > 8 else 300):
        run_counting(pool, rng.choice([0, 1, 2, 3, 17, 71, 512], 64))


def test_the_share_of_a_thread_that_is_held_up_is_stolen():
    """A step would never end if the rest of the held task's share waited for its thread."""
    for held_task in (0, 20, 39):
        run_counting(new_pool(2), [40] * 4 + [0] * 60, held_task)


def test_the_threads_sleep_between_jobs():
    before = set(threading.enumerate())
    run_counting(new_pool(3), [9] * 64)
    workers = set(threading.enumerate()) - before
    assert len(workers) == 2
    stats = [Path(f"/proc/self/task/{worker.native_id}/stat") for worker in workers]
    while not all(stat.read_text().rpartition(")")[2].split()[0] == "S" for stat in stats):
        time.sleep(0.01)  # the test's own time limit fails it


@pytest.mark.parametrize("arch", ["llama", "qwen35moe", "gemma4", "gpt-oss"])
def test_slices_of_rows_give_the_same_bits_as_whole_rows(tmp_path, arch):
    path = write_transformer(tmp_path / "m.gguf", arch, kind="Q8_0", steady=False)
    many, sizes = opencl(path, threads=7), (40, 3, 2, 1, 1)
    assert any(step.slices > 1 for step in many._model.shards[0].plan.steps)
    assert np.array_equal(read_through(many, sizes), read_through(opencl(path, threads=1), sizes))


def test_no_step_of_a_llama_layer_is_a_single_task(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", kind="Q8_0", layers=4)
    steps = opencl(path)._model.shards[0].plan.steps
    layers = steps[len(steps) // 3 : 2 * len(steps) // 3]
    assert all(step.slices > 1 for step in layers if step.operations[0].row_wise)


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    """Two nodes, with the first two of this process's CPUs."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    for number, cpu in enumerate(cpus):
        for name in (f"cpu{cpu}", "cpulist", "cpumap"):
            (tmp_path / f"node{number}" / name).mkdir(parents=True)
    (tmp_path / "node2").mkdir()  # memory with no CPU
    monkeypatch.setattr(numa, "NODES", tmp_path)
    return [{cpu} for cpu in cpus]


def test_threads_are_dealt_out_to_the_nodes_in_order(nodes):
    assert numa.cpus_of_threads(4) == [nodes[0], nodes[0], nodes[1], nodes[1]]
    assert numa.cpus_of_threads(1) == [None]
    before = set(threading.enumerate())
    run_counting(new_pool(2), [40] + [0] * 63, held_task=0)
    (worker,) = set(threading.enumerate()) - before
    assert os.sched_getaffinity(worker.native_id) == nodes[1]


def test_each_share_of_a_matrix_is_first_touched_on_its_node(nodes):
    touches = []

    class Watched(np.ndarray):
        def __setitem__(self, index, value):
            touches.append((os.sched_getaffinity(0), int(self[0]), len(self[index])))

    pages = np.arange(8, dtype=np.uint8).repeat(mmap.PAGESIZE).view(Watched)
    numa.place_pages([pages], 4)
    assert touches == [(nodes[0], 0, 4), (nodes[1], 4, 4)]


def test_a_model_gives_the_same_on_two_nodes(tmp_path, request):
    path = write_transformer(tmp_path / "m.gguf", "granitemoe", kind="Q8_0")
    expected = read_through(opencl(path))
    request.getfixturevalue("nodes")
    assert np.array_equal(read_through(opencl(path)), expected)
