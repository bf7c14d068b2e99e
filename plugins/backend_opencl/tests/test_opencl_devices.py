"""Choosing devices, and one model over several."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from booster_backend_opencl import _loading
from booster_backend_opencl._device.discovery import Device, choose_devices, find_devices
from booster_backend_opencl._device.source import choose_variants
from booster_backend_opencl._native.instruction_sets import ARM, X86
from booster_backend_opencl._options import Options
from booster_backend_opencl._plan.pools import Pool
from booster_core import InvalidSettings
from booster_core._models.backends import PlannedSetup
from support.logits import TOKENS, error, feed, opencl, read_through
from support.random_transformers import write_transformer
from support.server import Server

GPU = Device(
    name="big",
    driver="a",
    is_gpu=True,
    memory_bytes=8 << 30,
    max_work_group_size=256,
    local_bytes=32768,
)
SMALL = replace(GPU, name="small")
CPU = Device(name="cpu", driver="b", is_gpu=False, memory_bytes=8 << 30, instruction_sets=X86[-2:])
TWIN, OTHER = replace(CPU, name="twin"), replace(CPU, name="other", driver="c")


def kv_buffers(shard):
    """The first slice of each buffer of a shard's KV cache."""
    return [each for each in shard.pools[Pool.FULL_POOL].slices.values() if not each.offset_bytes]


@pytest.mark.parametrize(
    ("devices", "percents", "numbers", "expected"),
    [
        ([GPU, SMALL, CPU], None, None, {GPU: 100}),
        ([GPU, SMALL, CPU], [0], None, {CPU: 100}),
        ([GPU, SMALL, CPU], [0, 100], None, {SMALL: 100}),
        ([GPU, SMALL, CPU], [60], None, {GPU: 60, CPU: 40}),
        ([GPU, SMALL], [66, 33], None, {GPU: 66, SMALL: 33}),
        ([GPU, SMALL, CPU], None, [1, 2], {SMALL: 50, CPU: 50}),
        ([GPU, SMALL, CPU], [30, 70], [2, 0], {CPU: 30, GPU: 70}),
        ([GPU, CPU, OTHER], [0], [2], {OTHER: 100}),
        ([CPU, TWIN], [25, 75], None, {CPU: 25, TWIN: 75}),
        ([CPU, OTHER], [50, 50], None, {CPU: 100}),
        ([CPU], [100], None, {CPU: 100}),
    ],
)
def test_shares_go_to_devices(devices, percents, numbers, expected):
    assert choose_devices(devices, percents, numbers) == expected


@pytest.mark.parametrize(("percents", "warns"), [([100], True), ([0], False), (None, False)])
def test_asking_for_a_gpu_that_is_not_there_warns(caplog, percents, warns):
    choose_devices([CPU], percents, None)
    assert ("running on the CPU" in caplog.text) == warns


@pytest.mark.parametrize(
    ("devices", "percents", "numbers", "message"),
    [
        ([GPU, CPU], [50, 50], None, "2 shares, for 1 device.*0: big; 1: cpu"),
        ([GPU], [60], None, "leaves 40% .* --backend llamacpp"),
        ([GPU], [0], None, "leaves 100%"),
        ([GPU, CPU], None, [2], "from this list: 0: big; 1: cpu"),
        ([GPU, CPU], None, [1, 1], "different numbers"),
        ([GPU, CPU], [0], [0], "gpus gives none a share"),
    ],
)
def test_shares_that_cannot_work_are_refused(devices, percents, numbers, message):
    with pytest.raises(InvalidSettings, match=message):
        choose_devices(devices, percents, numbers)


GPU_KERNELS = ["gpu kernels", "gpu kernels without intrinsics"]


@pytest.mark.parametrize(
    ("device", "options", "expected"),
    [
        (GPU, {}, GPU_KERNELS),
        (GPU, {"intrinsics": "false"}, ["gpu kernels without intrinsics"]),
        (replace(GPU, nvidia_sm=75), {}, GPU_KERNELS),
        (replace(GPU, nvidia_sm=80), {}, ["gpu kernels with tensor cores", *GPU_KERNELS]),
        (replace(GPU, nvidia_sm=80), {"tensor_cores": "false"}, GPU_KERNELS),
        (GPU, {"kernels": "portable"}, GPU_KERNELS),
        (CPU, {}, ["avx_vnni kernels", "avx2 kernels"]),
        (CPU, {"kernels": "x86"}, ["avx_vnni kernels", "avx2 kernels"]),
        (CPU, {"kernels": "AVX2"}, ["avx2 kernels"]),
        (replace(CPU, instruction_sets=()), {}, ["portable kernels"]),
    ],
)
def test_the_device_and_the_options_choose_the_kernels(device, options, expected):
    assert list(map(str, choose_variants(device, Options(**options)))) == expected


@pytest.mark.parametrize("has_library", [True, False])
def test_nvidias_driver_is_found_without_an_icd_file(tmp_path, has_library):
    """Oclgrind's library stands in for it."""
    if has_library:
        oclgrind = next(Path("/usr").glob("lib*/**/liboclgrind-rt-icd.so"))
        (tmp_path / "libnvidia-opencl.so.1").symlink_to(oclgrind)
    script = f"""
from booster_backend_opencl._device.discovery import find_devices
print(*(device.driver for device in find_devices(1, {str(tmp_path)!r})))
"""
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    drivers = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert ("Oclgrind" in drivers) == has_library
    assert "PoCL" in drivers


@pytest.mark.parametrize(
    ("limits", "kernels", "message"),
    [
        (
            {"instruction_sets": ARM},
            "X86",
            "cannot run the x86 kernels; use .*=i8mm or neon or portable",
        ),
        ({"is_gpu": True, "max_work_group_size": 32}, None, "cannot run the gpu kernels"),
        ({"is_gpu": True, "local_bytes": 1024}, None, "cannot run the gpu kernels"),
    ],
)
def test_kernels_that_a_device_cannot_run_are_refused(
    tmp_path, alter_devices, limits, kernels, message
):
    alter_devices(**limits)
    with pytest.raises(InvalidSettings, match=message):
        opencl(write_transformer(tmp_path / "m.gguf"), {"kernels": kernels})


@pytest.mark.long
def test_the_smallest_work_groups_give_the_same(tmp_path, alter_devices):
    path = write_transformer(tmp_path / "m.gguf")
    expected = read_through(opencl(path))
    alter_devices(max_work_group_size=64, local_bytes=32768, is_gpu=True)
    backend = opencl(path)
    assert backend.on_gpu
    assert "gpu kernels" in backend.device
    assert error(read_through(backend), expected) < 0.002


@pytest.mark.parametrize("mode", ["layer", "head"])
@pytest.mark.parametrize(
    ("model", "kernels"),
    [
        ({"kind": "Q4_K"}, None),
        ({"arch": "bitnet", "each_layer": ["attn_v.scale", "ffn_down.scale"]}, None),
        ({"arch": "gemma3", "keys": {"attention.sliding_window": 40}}, None),
        ({"arch": "qwen2", "each_layer": ["attn_q.bias", "attn_v.bias"], "tied": True}, "portable"),
    ],
)
def test_a_model_over_two_devices_gives_the_same_bits_as_on_one(tmp_path, mode, model, kernels):
    path = write_transformer(tmp_path / "m.gguf", **{"layers": 6} | model)
    whole = opencl(path, {"kernels": kernels})
    split = opencl(path, {"kernels": kernels, "split_mode": mode}, gpus=[60, 40])
    assert " + " in split.device
    sizes = (45, 3, 1)
    assert np.array_equal(read_through(split, sizes), read_through(whole, sizes))
    assert split.save(0, 5, 49) == whole.save(0, 5, 49)
    for backend in (whole, split):
        backend.fork(0, 1, 40)
        backend.load(1, 40, whole.save(0, 40, 45))
    assert np.array_equal(feed(split, 1, 45, [7]), feed(whole, 1, 45, [7]))


@pytest.mark.parametrize("mode", ["layer", "head"])
@pytest.mark.parametrize("arch", ["gpt-oss", "qwen35moe", "gemma4", "lfm2moe"])
@pytest.mark.long
def test_experts_and_states_over_two_devices_give_the_same_bits(tmp_path, mode, arch):
    path = write_transformer(tmp_path / "m.gguf", arch, kind="Q8_0", layers=6, steady=False)
    whole, split = opencl(path), opencl(path, {"split_mode": mode}, gpus=[60, 40])
    sizes = (45, 3, 1)
    assert np.array_equal(read_through(split, sizes), read_through(whole, sizes))
    assert split.save(0, 0, 49) == whole.save(0, 0, 49)
    split.load(1, 0, whole.save(0, 0, 49))
    split.fork(1, 2, 49)
    assert np.array_equal(feed(split, 2, 49, [7]), feed(whole, 0, 49, [7]))


@pytest.mark.parametrize("mode", ["layer", "head"])
def test_the_devices_exchange_activations_as_seldom_as_they_can(tmp_path, mode):
    path = write_transformer(tmp_path / "m.gguf", "qwen3", layers=6)
    exchanges = opencl(path, {"split_mode": mode}, gpus=[50, 50])._model.plan.exchanges
    # By layer, the residual and the angles cross. By head, the embedding and four values a layer.
    assert len(exchanges[:-1]) == (2 if mode == "layer" else 1 + 4 * 6)


@pytest.mark.parametrize("mode", ["layer", "head"])
def test_each_device_holds_only_its_share(smollm2, mode):
    backend = opencl(smollm2, {"split_mode": mode}, gpus=[33, 67])
    shards = backend._model.shards
    weights = np.array([shard.plan.weight_bytes for shard in shards])
    assert weights / smollm2.stat().st_size == pytest.approx([0.33, 0.67], abs=0.03)
    caches = [sum(each.page_bytes for each in kv_buffers(shard)) for shard in shards]
    assert sum(caches) == 32 * 30 * 3 * 256
    assert 0.3 < caches[0] / sum(caches) < 0.45
    assert np.array_equal(feed(backend, 0, 0, TOKENS[:9]), feed(opencl(smollm2), 0, 0, TOKENS[:9]))


@pytest.mark.parametrize(("mode", "message"), [("head", "2 KV head"), ("layer", "2 layers")])
def test_a_share_that_would_be_empty_is_refused(tmp_path, mode, message):
    with pytest.raises(InvalidSettings, match=message):
        opencl(write_transformer(tmp_path / "m.gguf"), {"split_mode": mode}, gpus=[1, 99])


@pytest.mark.long
def test_small_buffers_hold_a_model_between_them(tmp_path, alter_devices):
    path = write_transformer(tmp_path / "m.gguf", layers=6, heads=2)
    sizes, settings = (32, 32, 1), {"batch_tokens": 32, "options": {"kernels": "gpu"}}
    expected = read_through(opencl(path, **settings), sizes)
    alter_devices(max_buffer_bytes=1_300_000)
    backend = opencl(path, **settings)
    assert len(kv_buffers(backend._model.shards[0])) == 3
    assert np.array_equal(read_through(backend, sizes), expected)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"memory_bytes": 10_000_000}, r"too large for .*: it needs 1\d MB there, which has 9 MB"),
        ({"max_buffer_bytes": 2_000_000}, "allows 2 MB in one buffer; use a smaller model"),
        ({"memory_bytes": 15_500_000}, "a cache of 4096 tokens takes"),
    ],
)
def test_a_model_too_large_for_the_device_is_refused(tmp_path, alter_devices, limits, message):
    alter_devices(**limits)
    with pytest.raises(InvalidSettings, match=message):
        opencl(write_transformer(tmp_path / "m.gguf"), cache_tokens=4096)


def test_a_model_too_large_for_one_device_runs_on_two(smollm2, alter_devices):
    alter_devices(memory_bytes=150_000_000)
    with pytest.raises(InvalidSettings, match="too large"):
        opencl(smollm2)
    assert feed(opencl(smollm2, gpus=[50, 50]), 0, 0, [5]).shape == (1, 49152)


@pytest.mark.long
def test_layers_that_a_small_gpu_cannot_hold_go_to_the_cpu(smollm2, monkeypatch):
    """A CPU device stands in for the GPU."""
    expected = feed(opencl(smollm2), 0, 0, [5, 6])

    def devices(*arguments):
        cpu, card = (find_devices(*arguments[:2], kernels)[0] for kernels in (None, "gpu"))
        small = {"memory_bytes": 560_000_000, "in_main_memory": False}
        return [replace(card, name="small", is_gpu=True, **small), cpu]

    monkeypatch.setattr(_loading, "find_devices", devices)
    backend = opencl(smollm2)
    assert all(kernels in backend.device for kernels in ("gpu kernels", "thread"))
    assert abs(feed(backend, 0, 0, [5, 6]) - expected).mean() < 0.1 * expected.std()


@pytest.mark.long
def test_experts_that_a_gpu_cannot_hold_go_to_the_cpu(tmp_path, monkeypatch):
    """A CPU device stands in for the GPU. The core's own tests cover which layers these are."""
    path = write_transformer(tmp_path / "m.gguf", "gpt-oss", layers=3)
    expected = read_through(opencl(path, {"kernels": "portable"}), (45, 3, 1))

    def devices(*arguments):
        cpu, card = (find_devices(*arguments[:2], kernels)[0] for kernels in (None, "gpu"))
        return [replace(card, name="card", is_gpu=True, in_main_memory=False), cpu]

    layout = PlannedSetup.layout.fget
    with_experts_apart = property(lambda setup: replace(layout(setup), cpu_expert_layers=2))
    monkeypatch.setattr(PlannedSetup, "layout", with_experts_apart)
    monkeypatch.setattr(_loading, "find_devices", devices)
    backend = opencl(path)
    card, cpu = (
        [m.weights[0].name for m in shard.plan.matrices] for shard in backend._model.shards
    )
    assert cpu == [f"blk.{n}.ffn_{name}_exps" for n in (0, 1) for name in ("gate", "down")]
    assert [name for name in card if "exps" in name] == [
        "blk.2.ffn_gate_exps",
        "blk.2.ffn_down_exps",
    ]
    assert backend.device.endswith("with the experts of 2 layers on the CPU")
    assert error(read_through(backend, (45, 3, 1)), expected) < 0.002


@pytest.mark.long
@pytest.mark.parametrize("mode", ["layer", "head"])
@pytest.mark.parametrize("arch", ["qwen3", "gpt-oss", "gemma4"])
def test_the_gpu_kernels_work_over_two_devices(tmp_path, mode, arch):
    path = write_transformer(tmp_path / "m.gguf", arch, layers=6)
    split = opencl(path, {"kernels": "gpu", "split_mode": mode}, gpus=[60, 40])
    assert error(read_through(split), read_through(opencl(path))) < 0.002


@pytest.mark.long
def test_one_thread_or_more_than_the_cores_give_the_same_answer(smollm2):
    body = {"prompt": "1, 2, 3, " * 9, "max_tokens": 9, "temperature": 0, "logprobs": 1}
    choices = []
    for threads in (1, 7):
        with Server("--model", smollm2, "--backend", "opencl", "--threads", threads) as server:
            (worker,) = psutil.Process(server.process.pid).children()
            before = {thread.id: thread.user_time for thread in worker.threads()}
            choices.append(server.call("POST", "/completions", body)[1]["choices"])
            server.call("POST", "/completions", {"prompt": "a b " * 250, "max_tokens": 1})
            spent = [thread.user_time - before.get(thread.id, 0) for thread in worker.threads()]
            busy = sum(time_s > max(spent) / 4 for time_s in spent)
            assert busy == 1 if threads == 1 else busy > 1
    assert choices[0] == choices[1]
