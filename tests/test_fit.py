"""The memory estimate, on described machines and then on this one."""

import json
import pickle
import subprocess
import sys
import threading
from dataclasses import replace
from math import prod
from pathlib import Path

import pytest
from click.testing import CliRunner

from booster_cmd_setup.commands import fit as fit_command
from booster_cmd_setup.fit_report import report
from booster_core import (
    Costs,
    InvalidModel,
    InvalidSettings,
    ModelFile,
    ModelSettings,
    SyncEngine,
    TensorInfo,
    hookimpl,
)
from booster_core._hooks.registry import Plugins
from booster_core._models.backends import Candidate, Survey, possible_backends, survey_backends
from booster_core._models.locate import ModelFiles, read_companions
from booster_core._models.memory_estimate import MemoryEstimate, read_sizes, sizes_of
from booster_core._models.memory_plan import plan_memory
from support import gpu_plugin
from support.core import open_store, read_model_file, start_backend
from support.machines import GIB, MACHINES
from support.server import Server, booster
from support.tiny_models import write_tiny_model

BITS = {"Q4_K": 4.5, "Q6_K": 6.5625}


def header(layers, width, hidden, heads, *, keys=(), more=lambda n: {}):
    """Llama 3.1's shapes, in about the mix of Q4_K_M."""
    shapes = {"token_embd": (128256, width), "output": (128256, width)}
    for n in range(layers):
        block = {"attn_q": (width, width), "attn_output": (width, width)}
        block |= {"attn_k": (1024, width), "attn_v": (1024, width), "ffn_down": (width, hidden)}
        block |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width)} | more(n)
        shapes |= {f"blk.{n}.{name}": shape for name, shape in block.items() if shape}
    tensors = {}
    for name, shape in shapes.items():
        is_fine = name.endswith(("attn_v", "ffn_down")) and int(name.split(".")[1]) % 2
        kind = "Q6_K" if is_fine or name == "output" else "Q4_K"
        size = int(prod(shape) * BITS[kind] / 8)
        tensors[f"{name}.weight"] = TensorInfo(kind, shape, Path(), 0, size)
    values = {"block_count": layers, "embedding_length": width, "feed_forward_length": hidden}
    values |= {"attention.head_count": heads, "attention.head_count_kv": 8}
    values |= {"context_length": 131072, **dict(keys)}
    file = ModelFile(
        path=Path(),
        parts=(),
        metadata={"general.architecture": "llama"} | {f"llama.{k}": v for k, v in values.items()},
        size_bytes=sum(tensor.size_bytes for tensor in tensors.values()),
        parameters=0,
        quant="Q4_K_M",
    )
    return file, sizes_of(file, tensors)


SMALL, LARGE = header(32, 4096, 14336, 32), header(80, 8192, 28672, 64)


def estimate_of(model, costs=(), **settings):
    return MemoryEstimate(model[1], Costs(**dict(costs)), ModelSettings(model="m", **settings))


def served(model, name, *, sees_gpus=True, costs=(), **settings):
    machine, estimate = MACHINES[name], estimate_of(model, costs, **settings)
    candidate = Candidate("llamacpp", estimate, machine.gpus if sees_gpus else ())
    return report(model[0], estimate, machine, Survey([candidate]))


def test_the_described_models_have_the_real_ones_sizes():
    assert [m[0].size_bytes for m in (SMALL, LARGE)] == pytest.approx([4.92e9, 42.5e9], rel=0.02)
    assert [estimate_of(model).token_bytes for model in (SMALL, LARGE)] == [128 << 10, 320 << 10]


@pytest.mark.parametrize(
    ("machine", "model", "fits", "least", "most"),
    [
        ("wsl2 laptop", SMALL, True, 16, 22),
        ("windows laptop", SMALL, True, 16, 22),
        ("apple silicon", SMALL, True, 33, 33),
        ("apple silicon", LARGE, False, 1, 25),
        ("intel mac", SMALL, True, 0, 0),
        ("arm linux", SMALL, True, 0, 0),
        ("amd gpu", SMALL, True, 33, 33),
        ("amd gpu", LARGE, True, 38, 44),
        ("two 3090s", LARGE, True, 81, 81),
        ("2 GB container", SMALL, False, 0, 0),
    ],
)
def test_the_layers_that_fit(machine, model, fits, least, most):
    plan = served(model, machine)["serve"]
    assert plan["fits"] == fits
    assert least <= plan["gpu_layers"] <= most
    assert all(d["total_bytes"] <= d["free_bytes"] for d in plan["devices"]) == fits
    assert sum(d["weight_bytes"] for d in plan["devices"]) == model[0].size_bytes
    assert plan["context"] >= 4096 if fits else plan["pages"]


def test_the_laptops_gpu_gets_one_verdict_on_wsl2_and_windows():
    wsl, windows = (served(SMALL, f"{os} laptop")["serve"] for os in ("wsl2", "windows"))
    assert (wsl["devices"][0], wsl["reason"]) == (windows["devices"][0], windows["reason"])


def test_a_longer_context_leaves_fewer_layers_and_a_quantized_cache_more():
    usual, long, quantized = (
        served(SMALL, "windows laptop", **settings)["serve"]["gpu_layers"]
        for settings in ({}, {"context": 32768}, {"context": 32768, "costs": {"key_bytes": 1}})
    )
    assert usual > quantized > long


def test_a_second_gpu_is_used_only_if_it_is_needed():
    layers = [
        [d["layers"] for d in served(m, "two 3090s")["serve"]["devices"]] for m in (SMALL, LARGE)
    ]
    assert layers[0] == [33, 0]
    assert abs(layers[1][0] - layers[1][1]) <= 3


def test_shared_memory_counts_against_main_memory_too():
    fit = plan_memory(estimate_of(SMALL), 4 * GIB, MACHINES["apple silicon"].gpus)
    assert (fit.gpu_layers, fit.fits, fit.peak_main_bytes) == (33, False, fit.peak_bytes)


@pytest.mark.parametrize(
    ("asked", "layers"),
    [({"gpus": [100]}, 33), ({"gpus": [0]}, 0), ({"costs": {"gpu_layers": 30}}, 30)],
)
def test_what_the_user_asks_wins(asked, layers):
    plan = served(SMALL, "windows laptop", **asked)["serve"]
    assert (plan["gpu_layers"], plan["problem"]) == (layers, None)
    assert ("seem too large" in plan["reason"]) == bool(layers)


@pytest.mark.parametrize(
    ("context", "message"), [(200_000, "trained on"), (100_000, "is enough for")]
)
def test_a_context_that_cannot_work_is_refused(context, message):
    assert message in served(SMALL, "arm linux", context=context)["serve"]["problem"]


def test_a_gpu_that_the_build_cannot_use_comes_with_the_command():
    result = served(SMALL, "wsl2 laptop", sees_gpus=False)
    assert result["serve"]["gpu_layers"] == 0 < result["possible"]["gpu_layers"]
    assert result["possible"]["needs"].endswith("run: booster install llamacpp")


def test_the_backend_that_fits_goes_before_the_quicker():
    machine = MACHINES["2 GB container"]
    candidates = [
        Candidate(name, estimate_of(SMALL, {"pages_weights": pages}), rank=rank)
        for name, pages, rank in (("opencl", False, 20), ("llamacpp", True, 10))
    ]
    plan = report(SMALL[0], estimate_of(SMALL), machine, Survey(candidates))["serve"]
    assert plan["backend"] == "llamacpp"
    assert "not opencl (the model needs 5." in plan["reason"]


def test_experts_on_the_cpu_let_all_layers_on_a_small_gpu():
    model = header(32, 2048, 1024, 16, more=lambda n: {"ffn_up_exps": (128, 2048, 2048)})
    assert served(model, "windows laptop")["serve"]["gpu_layers"] < 12
    plan = served(model, "windows laptop", costs={"cpu_expert_layers": 32})["serve"]
    assert (plan["gpu_layers"], plan["fits"]) == (33, True)


def test_only_what_is_cached_is_counted():
    latent = {"attention.head_count_kv": 1, "attention.key_length": 576}
    latent |= {"attention.key_length_mla": 192}
    assert estimate_of(header(8, 4096, 64, 32, keys=latent)).token_bytes == 8 * 576 * 2
    hybrid = header(
        *(8, 4096, 64, 32),
        keys={"ssm.inner_size": 4096, "ssm.state_size": 128},
        more=lambda n: {"attn_output": None, "ssm_out": (64, 64)} if n % 4 else {},
    )
    assert estimate_of(hybrid).token_bytes == 2 * 4096
    assert sum(layer.state_bytes for layer in hybrid[1].layers) == 6 * 4096 * 128 * 4


def windows(tokens, layers=24):
    return {"window_layers": frozenset(range(layers)), "window_tokens": tokens}


@pytest.mark.parametrize(("tokens", "in_a_window"), [(512, 512), (20_000, 1024)])
def test_a_window_layers_cache_stops_growing(tokens, in_a_window):
    estimate = estimate_of(SMALL, windows(1024), prefix_memory_mb=0)
    cache_bytes = estimate.by_device([None] * 33, tokens)[None].cache_bytes
    assert cache_bytes == 4096 * (24 * in_a_window + 8 * tokens)


def test_windows_let_a_longer_context_fit():
    plain, windowed = (
        plan_memory(estimate_of(SMALL, costs, context=40_000), 7 * GIB)
        for costs in ({}, windows(1024))
    )
    assert plain.problem
    assert windowed.fits
    assert windowed.main_memory_holds(windowed.fitting_context)
    assert not windowed.main_memory_holds(windowed.fitting_context + 1)


def test_a_refusal_gives_the_size_of_a_cache_with_windows():
    fit = plan_memory(estimate_of(SMALL, windows(1024), context=131_072), 7 * GIB)
    assert "a cache of 131072 tokens takes 4.4 GB" in str(fit.problem)


@pytest.mark.parametrize("costs", [{}, windows(1024), windows(12_000)])
def test_a_cache_takes_half_of_the_memory_left(costs):
    estimate = estimate_of(SMALL, costs | {"pass_bytes": 0})
    fit = plan_memory(estimate, 7 * GIB)
    left = 7 * GIB - replace(fit, cache_tokens=0).required_main_bytes
    assert 0.45 < estimate.kv_cache_bytes(fit.cache_tokens) / left <= 0.5


def test_a_model_with_only_windows_gets_the_largest_cache():
    fit = plan_memory(estimate_of(SMALL, windows(1024, layers=32) | {"pass_bytes": 0}), 7 * GIB)
    assert fit.cache_tokens == 32768


def test_a_checkpoint_holds_only_the_window_layers():
    model = header(32, 4096, 64, 32, keys={"attention.sliding_window": 128})
    estimate = estimate_of(model, windows(1024) | {"checkpoints": 4}, sequences=2)
    assert estimate.wanted_spare_bytes(4096, on_gpu=False) == 4 * 2 * 128 * 24 * 4096


@pytest.mark.parametrize("extra", ["adapters", "projector", "drafters"])
def test_further_files_count(smollm2, extra):
    value = {"adapters": [smollm2], "projector": smollm2, "drafters": {"model": {"model": smollm2}}}
    totals = []
    for more in ({}, {extra: value[extra]}):
        settings = ModelSettings(model=smollm2, cache_tokens=256, **more)
        files = read_companions(read_model_file(smollm2), settings, open_store())
        estimate = MemoryEstimate(read_sizes(files, settings), Costs(), settings)
        totals.append(plan_memory(estimate, 8 * GIB).peak_bytes)
    assert 1 <= round((totals[1] - totals[0]) / smollm2.stat().st_size, 1) < 1.6


def only(monkeypatch, *names):
    plugins = Plugins()
    offers = plugins.offers("backend")
    monkeypatch.setitem(plugins._offers, "backend", {name: offers[name] for name in names})
    return plugins


@pytest.mark.parametrize(
    ("installed", "arch", "change", "command"),
    [
        ([], "llama", {}, "llamacpp, or booster install opencl"),
        (["opencl"], "mamba", {}, "llamacpp"),
        (["opencl"], "llama", {"task": "embed"}, "llamacpp"),
    ],
)
def test_a_missing_backend_is_named(tmp_path, monkeypatch, installed, arch, change, command):
    file = replace(read_model_file(write_tiny_model(tmp_path / "m.gguf", arch)), **change)
    with pytest.raises((InvalidModel, InvalidSettings), match=f"run: booster install {command}$"):
        start_backend(only(monkeypatch, *installed), file, ModelSettings(model="m"))


@pytest.mark.parametrize(("name", "options"), [("llamacpp", {}), (None, {"mmap": True})])
def test_a_name_or_option_of_a_missing_backend_gets_the_command(monkeypatch, name, options):
    with pytest.raises(InvalidSettings, match="booster install llamacpp"):
        possible_backends(only(monkeypatch, "opencl"), name, options)


@pytest.mark.parametrize("name", ["opencl", "llamacpp"])
def test_a_named_backend_declines_a_legacy_file(tiny, name):
    file = replace(read_model_file(tiny), format="ggml")
    with pytest.raises(InvalidModel, match="reads only GGUF"):
        start_backend(Plugins(), file, ModelSettings(model="m", backend=name))


def test_fit_works_with_no_backend(tiny, monkeypatch):
    output = CliRunner().invoke(fit_command, [str(tiny)], obj=only(monkeypatch)).output
    assert "serve cannot run it" in output
    assert "booster install llamacpp" in output
    assert "main memory" in output


def test_serve_does_what_fit_says(tiny):
    flags = ["--context", 100, "-o", "cache_type=q8_0"]
    plan = json.loads(booster("fit", tiny, "--json", *flags).stdout)["serve"]
    with Server("--model", tiny, *flags) as server:
        (loaded,) = server.call("GET", "/loaded")[1]["models"]
        assert f"Why: {plan['reason']}" in server.log
    assert (loaded["backend"], loaded["cache_tokens"]) == (plan["backend"], plan["cache_tokens"])
    assert loaded["memory_bytes"] == sum(device["total_bytes"] for device in plan["devices"])


def test_what_fits_a_tight_budget_is_served_within_it(smollm2):
    plan = json.loads(booster("fit", smollm2, "--json", "--memory-mb", 400).stdout)["serve"]
    assert not plan["problem"]
    with SyncEngine(smollm2, memory_mb=400) as engine:
        loaded = engine.model().loaded
    assert loaded.cache_tokens < 4096
    assert loaded.memory_bytes <= 400 << 20


def test_a_gpu_that_goes_unused_does_not_let_a_model_past_the_budget(tmp_path, monkeypatch, caplog):
    gpu_plugin.install(tmp_path, monkeypatch, gpus_mb=[800])
    settings = ModelSettings(model=write_tiny_model(tmp_path / "m.gguf"), cache_tokens=1024)
    (tmp_path / "m.fault").write_text("refuse")
    with pytest.raises(InvalidSettings, match="--memory-mb"), SyncEngine(settings, memory_mb=300):
        pass
    assert "its kernels are missing" in caplog.text


def test_a_tight_budget_demands_no_more_than_a_useful_cache(tmp_path, monkeypatch):
    gpu_plugin.install(tmp_path, monkeypatch, gpus_mb=[])
    monkeypatch.setenv("FAKE_TOKEN_BYTES", "1")
    model = write_tiny_model(tmp_path / "m.gguf", context=10**5)
    with SyncEngine(model, memory_mb=400) as engine:  # which leaves out the larger backend
        assert engine.model().loaded.cache_tokens == gpu_plugin.MOST_TOKENS


def test_what_a_backend_cannot_send_to_the_engine_spoils_no_survey(tiny):
    def refuse(setup):
        raise InvalidModel(OSError(threading.Lock()))

    @hookimpl
    def register_backends(register):
        register("locked", None, costs=lambda setup: Costs(smaller_cache=threading.Lock()))
        register("refusing", None, costs=refuse)

    plugins = Plugins()
    plugins.add("odd", lambda: type("Odd", (), {"register_backends": register_backends}))
    files, settings = ModelFiles(read_model_file(tiny)), ModelSettings(model="m")
    survey = survey_backends(plugins, files, settings, GIB, assumed_gpus=())
    sent = pickle.loads(pickle.dumps(survey))
    assert sent.candidates
    assert sent.refusals.keys() >= {"locked", "refusing"}


def test_another_drafters_option_named_model_is_its_own(tiny):
    settings = ModelSettings(model="m", drafters={"other": {"model": "trigram"}})
    assert read_companions(read_model_file(tiny), settings, open_store()).draft is None


@pytest.mark.parametrize("backend", ["opencl", "llamacpp"])
@pytest.mark.long
def test_the_estimate_is_near_the_measured_peak(smollm2, backend):
    script = Path(__file__).parents[1] / "benchmarks" / "peak_memory.py"
    flags = ["--backend", backend, "--prefix-memory-mb", "8"]
    result = subprocess.run([sys.executable, script, smollm2, "512", *flags], capture_output=True)
    assert result.returncode == 0, result
