"""Which kernels a GPU launches, and how its logits come back. They run on a CPU's driver here."""

import numpy as np
import pytest

from booster_backend_opencl._architectures import build_graph
from booster_backend_opencl._device.context import DeviceContext
from booster_backend_opencl._device.gpu_choices import KernelChooser
from booster_backend_opencl._device.gpu_launcher import GpuLauncher
from booster_backend_opencl._device.source import KernelVariant
from booster_backend_opencl._plan.fused import FusedMatmul
from booster_backend_opencl._plan.planner import make_plan
from booster_backend_opencl._plan.pools import Pool
from booster_backend_opencl._plan.split import split_model
from booster_core import Shortlisting, Span
from support.core import read_model_file
from support.logits import EXACT, TOKENS, error, feed, opencl, read_through
from support.random_transformers import write_transformer

GPU = {"kernels": "gpu"}


def q4_k_m(name):
    return "Q6_K" if "attn_v" in name or "ffn_down" in name else "Q4_K"


def gpu_steps(path):
    graph = build_graph(read_model_file(path))
    return make_plan(graph, split_model(graph, [1], "layer"), ["gpu"], 512).device_plans[0].steps


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_transformer(tmp_path_factory.mktemp("model") / "m.gguf", "qwen3", layers=3)


@pytest.fixture(scope="module")
def backend(model):
    return opencl(model, GPU)


@pytest.fixture(autouse=True)
def _empty(request):
    if "backend" in request.fixturenames:
        for seq in range(4):
            request.getfixturevalue("backend").truncate(seq, 0)


@pytest.mark.parametrize(
    ("arch", "count"),
    [*((arch, 5) for arch in ("llama", "qwen3", "granite", "phi3", "gemma")), ("gemma2", 7)],
)
def test_a_dense_layer_is_five_steps_and_two_more_for_norms_of_outputs(tmp_path, arch, count):
    two, three = (
        gpu_steps(write_transformer(tmp_path / f"{n}.gguf", arch, kind=q4_k_m, layers=n))
        for n in (2, 3)
    )
    assert len(three) - len(two) == count


@pytest.mark.parametrize("kind", ["Q4_K", "F16"])
def test_a_gpu_needs_no_more_scratch_than_the_memory_estimate_allows(tmp_path, kind):
    shape = {"hidden": 1024, "kind": kind}
    graph = build_graph(read_model_file(write_transformer(tmp_path / "m.gguf", **shape)))
    gpu, estimated = (
        make_plan(graph, split_model(graph, [1], "layer"), [kernels], 512).device_plans[0]
        for kernels in ("gpu", "x86")
    )
    assert gpu.scratch_bytes <= estimated.scratch_bytes


def test_a_decode_has_a_launch_for_each_step_and_makes_none_anew(backend, monkeypatch):
    def decode(start):
        backend.forward([Span(seq=n, start=start, tokens=[5], logits=1) for n in range(3)])

    decode(0)
    (shard,), used = backend._model.shards, []
    planned = shard.launcher.launches
    monkeypatch.setattr(shard.launcher, "launches", lambda *a: used.extend(planned(*a)) or used)
    monkeypatch.setattr(GpuLauncher, "_launch", None)
    decode(1)
    assert len(used) == len(shard.plan.steps) == 3 * 5 + 5


@pytest.mark.parametrize("arch", ["llama", "qwen3moe"])
@pytest.mark.parametrize("units", [1, 20, 132])
@pytest.mark.parametrize("tensor_rows", [0, 5, 33])
def test_no_batch_needs_a_kernel_that_was_not_compiled_at_load(tmp_path, arch, units, tensor_rows):
    steps = gpu_steps(write_transformer(tmp_path / "m.gguf", arch, kind=q4_k_m))
    chooser = KernelChooser(steps, KernelVariant("gpu", min_tensor_rows=tensor_rows), "f16", units)
    compiled = chooser.all_kernels(512)
    for fused in (step.fused for step in steps if isinstance(step.fused, FusedMatmul)):
        for rows in range(1, 513):
            for outputs in {1, min(rows, 7), rows}:
                assert chooser.matmul(fused, (rows, outputs, min(outputs, 32))) in compiled


def test_slots_that_a_sequence_has_not_written_may_hold_anything(backend):
    expected = read_through(backend, (40, 3, 1))
    model = backend._model
    nans = np.full(model.layout.page_bytes[Pool.FULL_POOL], 255, np.uint8)
    for page in range(model.pages[Pool.FULL_POOL]):
        model.write_page(Pool.FULL_POOL, page, nans)
    assert np.array_equal(read_through(backend, (40, 3, 1)), expected)


def test_shortlists_and_whole_rows_agree_with_forward_beyond_one_group_of_rows(backend):
    spans = [
        Span(seq=0, start=0, tokens=TOKENS[:40], logits=35),
        Span(seq=1, start=0, tokens=TOKENS[:3], logits=0),
        Span(seq=2, start=0, tokens=TOKENS[5:9], logits=2),
    ]
    expected = backend.forward(spans).copy()
    for span in spans:
        backend.truncate(span.seq, 0)
    assert isinstance(backend, Shortlisting)
    shortlists = backend.forward_shortlists(spans, [0.5, 9, 2])
    assert [each.temperature for each in shortlists] == [0.5] * 35 + [2] * 2
    for row in (36, 0, 33, 31):
        logits, shortlist = expected[row], shortlists[row]
        assert np.array_equal(backend.whole_logits(row), logits)
        assert 16 < len(shortlist.tokens) < len(logits)
        assert sorted(shortlist.tokens) == list(np.flatnonzero(logits >= shortlist.logits.min()))
        assert np.array_equal(shortlist.logits, logits[shortlist.tokens])
        weights = np.exp((logits - logits.max()) / shortlist.temperature)
        assert shortlist.total_weight == pytest.approx(weights.sum(), rel=1e-4)


def test_a_cpu_hands_over_whole_rows(model):
    assert not isinstance(opencl(model), Shortlisting)


@pytest.mark.long
def test_a_kernel_that_allows_less_than_its_device_gets_smaller_work_groups(model, monkeypatch):
    limits = {"matmul_many": 100, "attend_row": 128}
    monkeypatch.setattr(
        DeviceContext, "work_group_limit", lambda _, __, name: limits.get(name, 4096)
    )
    backend = opencl(model, GPU)
    compiled = backend._model.shards[0].launcher.kernels.compiled
    sizes = {spec.name: each.constants["WORK_GROUP_SIZE"] for spec, each in compiled.items()}
    assert (sizes["matmul_many"], sizes["attend_row"], sizes["attend_tile"]) == (64, 128, 256)
    assert error(read_through(backend), read_through(opencl(model))) < EXACT


@pytest.mark.long
def test_a_real_model_gives_what_it_does_on_the_cpu(smollm2):
    # Only the portable kernels leave their inputs unrounded, so they add no error of their own.
    ours, cpus = opencl(smollm2, GPU), opencl(smollm2, {"kernels": "portable"})
    tokens = ours.vocabulary.encode("The tide rises twice a day, because the Moon pulls. " * 4)
    for start, end in ((0, 40), (40, 43), (43, 44)):
        logits, truth = (feed(each, 0, start, tokens[start:end]) for each in (ours, cpus))
        assert np.abs(logits - truth).mean() < 0.06 * truth.std()
