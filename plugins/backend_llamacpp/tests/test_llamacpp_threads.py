"""The thread count follows the free cores. The clock and the load are simulated."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from booster_backend_llamacpp import _threads
from booster_backend_llamacpp._native import llama
from booster_backend_llamacpp._threads import CpuUsage, ThreadCount, read_cpu_usage
from booster_core import Span


@pytest.fixture
def machine(monkeypatch):
    """Two CPUs, of which other programs take `taken` while `wait` lets time pass."""
    state = SimpleNamespace(cpus=2, taken=0, now_s=0, others_s=0)

    def wait(seconds):
        state.now_s += seconds
        state.others_s += seconds * state.taken

    def read():
        return CpuUsage(state.now_s, state.cpus, state.others_s)

    state.wait = wait
    monkeypatch.setattr(_threads, "time", SimpleNamespace(monotonic=lambda: state.now_s))
    monkeypatch.setattr(_threads, "read_cpu_usage", read)
    return state


def run_passes(machine, threads, passes, each_s=0.25):
    counts = []
    for _ in range(passes):
        with threads.forward_pass() as count:
            machine.wait(each_s)
        counts.append(count)
    return counts


@pytest.mark.parametrize(
    ("cpus", "most", "taken", "expected"),
    [
        (2, 2, 0.3, 2),  # the server's own process and a client
        (2, 2, 0.5, 1),
        (2, 2, 2, 1),
        (8, 8, 3, 5),
        (16, 8, 3, 8),
        (64, 64, 1, 56),
        (2, 4, 0, 2),
    ],
)
def test_a_pass_uses_the_cores_that_others_leave(machine, cpus, most, taken, expected):
    machine.cpus, machine.taken = cpus, taken
    assert run_passes(machine, ThreadCount(most), 3) == [most, expected, expected]


def test_threads_return_when_the_other_program_ends(machine):
    threads, machine.taken = ThreadCount(2), 1
    run_passes(machine, threads, 1)
    machine.taken = 0
    assert run_passes(machine, threads, 2) == [1, 2]


def test_a_short_burst_costs_no_thread(machine):
    threads, machine.taken = ThreadCount(2), 1
    run_passes(machine, threads, 3, each_s=0.01)
    machine.taken = 0
    assert set(run_passes(machine, threads, 50, each_s=0.01)) == {2}


@pytest.mark.parametrize(("working", "idle", "expected"), [(0, 1, 2), (1, 0, 2), (1, 1, 1)])
def test_a_request_starts_with_fewer_threads_only_if_the_load_has_lasted(
    machine, working, idle, expected
):
    threads, machine.taken = ThreadCount(2), working
    run_passes(machine, threads, 1)
    machine.taken = idle
    machine.wait(5)
    assert run_passes(machine, threads, 1) == [expected]


def test_all_threads_run_where_the_load_cannot_be_read(machine, monkeypatch):
    def refuse():
        raise PermissionError("/proc/stat")

    monkeypatch.setattr(_threads, "read_cpu_usage", refuse)
    machine.taken = 1
    assert run_passes(machine, ThreadCount(2), 2) == [2, 2]


def test_only_other_processes_on_the_allowed_cpus_count(monkeypatch):
    cpus = [SimpleNamespace(user=10**n, system=10**n, nice=10**n, idle=7) for n in range(3)]
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: cpus)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: [0, 2], raising=False)
    monkeypatch.setattr(_threads.time, "process_time", lambda: 50)
    assert read_cpu_usage()[1:] == (2, 303 - 50)


@pytest.fixture
def native_counts(monkeypatch):
    """The thread counts that llama.cpp has for each forward pass: to decode, and to prefill."""
    counts, decode = [], llama.llama_decode

    def record(context, batch):
        counts.append((llama.llama_n_threads(context), llama.llama_n_threads_batch(context)))
        return decode(context, batch)

    monkeypatch.setattr(llama, "llama_decode", record)
    return counts


def take_a_core_while_running(machine, step):
    machine.taken = 1
    for _ in range(3):
        machine.wait(0.15)
        step()


@pytest.mark.parametrize(("fixed", "expected"), [(False, 1), (True, 2)])
def test_a_model_gives_up_a_thread_and_keeps_its_logits(
    load, write_decoder, tmp_path, machine, native_counts, fixed, expected
):
    write_decoder(path := tmp_path / "model.gguf", "qwen3")
    backend = load(path, {"fixed_threads": fixed}, threads=2)
    # Seeded answers need equal logits even at depth, where attention might be split by thread.
    backend.forward([Span(seq=0, start=0, tokens=list(range(200)) * 2, logits=0)])
    rows = []

    def step():
        backend.truncate(0, 400)
        rows.append(backend.forward([Span(seq=0, start=400, tokens=[5], logits=1)]).copy())

    take_a_core_while_running(machine, step)
    assert native_counts[-3:] == [(2, 2), (2, 2), (expected, expected)]
    np.testing.assert_array_equal(rows[0], rows[2])


def test_an_encoder_gives_up_a_thread(load, write_decoder, tmp_path, machine, native_counts):
    write_decoder(path := tmp_path / "model.gguf", "qwen3", {"pooling_type": 3})
    encoder = load(path, threads=2)
    take_a_core_while_running(machine, lambda: encoder.encode([encoder.frame([5, 6])]))
    assert native_counts == [(2, 2), (2, 2), (1, 1)]
