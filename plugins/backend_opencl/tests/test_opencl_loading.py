"""What cannot be run, and how a server chooses, starts and falls back."""

import json
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import openai
import pytest

from booster_backend_opencl._options import Options
from booster_core import InvalidModel, InvalidSettings, Seeing
from support.logits import opencl
from support.random_transformers import write_transformer
from support.server import Server, booster
from support.tiny_models import write_tiny_model

PLUGIN = Path(__file__).parents[1]
NAN = np.full(256, np.nan, np.float32)


def backend_of(server):
    return next(line for line in server.log.splitlines() if "; context " in line)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"arch": "qwen4exp"}, "the architecture 'qwen4exp'; use --backend llamacpp"),
        ({"arch": "bitnet-b1.58"}, "BitNet variant 'bitnet-b1.58' is not supported"),
        ({"arch": "bitnet-25"}, "BitNet variant 'bitnet-25' is not supported"),
        ({"kind": "NVFP4"}, "NVFP4 weights .*; use --backend llamacpp"),
        ({"experts": 8, "keys": {"expert_group_count": 2}}, "chooses its experts by groups"),
        ({"experts": 8, "keys": {"expert_count": 9}}, r"has shape \(8, 512, 256\), not \(9,"),
        ({"experts": 8, "keys": {"expert_count": 2**30}}, "damaged: its counts of experts"),
        ({"experts": 8, "keys": {"expert_used_count": 9}}, "damaged: its counts of experts"),
        ({"keys": {"rope.scaling.type": "dynamic"}}, "'dynamic' RoPE scaling"),
        ({"keys": {"rope.dimension_count": 66}}, "damaged"),
        ({"keys": {"attention.value_length": 32}}, "keys and values differ in size"),
        ({"keys": {"attention.head_count": [4, 2]}}, "layers differ in attention.head_count"),
        ({"arch": "qwen35", "keys": {"ssm.group_count": 4}}, "delta net do not match its heads"),
        ({"arch": "qwen35", "keys": {"ssm.conv_kernel": 2**30}}, "damaged"),
        ({"arch": "gemma4", "keys": {"attention.shared_kv_layers": 5}}, "no earlier layer has"),
        ({"arch": "lfm2", "keys": {"attention.head_count_kv": [0, 2]}}, "one entry for each"),
        ({"arch": "lfm2moe", "keys": {"expert_gating_func": 1}}, "router is not a sigmoid"),
        ({"hidden": 48}, "rows of 48 values"),
        ({"tensors": {"blk.1.attn_sinks.weight": NAN}}, "variant .* with blk.1.attn_sinks.weight"),
        ({"tensors": {"blk.1.ffn_up.weight": None}}, "damaged: it lacks .* blk.1.ffn_up.weight"),
        ({"tensors": {"output_norm.weight": NAN[:64]}}, r"has shape \(64,\), not \(256,\)"),
        ({"keys": {"block_count": None}}, "llama.block_count is missing"),
        ({"keys": {"block_count": 2**30}}, "damaged"),
        ({"keys": {"attention.head_count": 0}}, "head_count is 0"),
        ({"keys": {"attention.head_count_kv": 3}}, "damaged"),
        ({"keys": {"embedding_length": 2**30}}, "damaged"),
        ({"keys": {"rope.freq_base": "high"}}, "freq_base is 'high'"),
        ({"keys": {"rope.scaling.factor": float("nan")}}, "factor is nan"),
    ],
)
def test_a_model_that_cannot_be_run_is_named(tmp_path, model, message):
    with pytest.raises(InvalidModel, match=message):
        opencl(write_transformer(tmp_path / "m.gguf", **model))


def test_rows_that_are_not_whole_blocks_are_refused(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", width=288, kind="Q4_0")
    data, name = bytearray(path.read_bytes()), b"blk.0.attn_q.weight"
    data[data.index(name) + len(name) + 4 + 16] = 10  # Q2_K, whose blocks hold 256 weights
    path.write_bytes(data)
    with pytest.raises(InvalidModel, match=r"rows of blk\.0\.attn_q\.weight are not whole blocks"):
        opencl(path)


def test_bitnet_cpps_own_type_is_named(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", "bitnet")
    data, name = bytearray(path.read_bytes()), b"blk.0.attn_q.weight"
    data[data.index(name) + len(name) + 4 + 16] = 36
    path.write_bytes(data)
    with pytest.raises(InvalidModel, match=r"bitnet\.cpp's own \(I2_S"):
        opencl(path)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"attention.causal": False}, "made to embed"), ({"pooling_type": 4}, "made to rerank")],
)
def test_llama_cpp_takes_the_encoders_that_are_not_bert(tmp_path, keys, cause):
    path = write_transformer(tmp_path / "m.gguf", keys=keys)
    plan = json.loads(booster("fit", path, "--json").stdout)["serve"]
    assert plan["backend"] == "llamacpp"
    assert cause in plan["reason"]


def test_a_model_with_a_projector_still_answers_text(tmp_path, caplog):
    backend = opencl(write_transformer(tmp_path / "m.gguf"), projector=tmp_path / "m.gguf")
    assert not isinstance(backend, Seeing)
    assert "takes no images" in caplog.text


def test_a_model_in_several_files_loads(tmp_path):
    assert opencl(write_tiny_model(tmp_path / "m.gguf", split=7)).limits.context == 512


@pytest.mark.parametrize("kind", ["F32", "Q8_0", "Q4_0"])
def test_weights_that_are_not_numbers_are_noticed(tmp_path, kind):
    path = write_transformer(tmp_path / "m.gguf", kind=kind, tensors={"blk.0.ffn_norm.weight": NAN})
    with pytest.raises(InvalidSettings, match="are not numbers"):
        opencl(path)


@pytest.mark.parametrize("typed", ["1,0", "[1, 0]", [1, "0"]])
def test_devices_are_read_as_people_type_them(typed):
    assert Options(devices=typed).devices == (1, 0)


def test_it_serves_smollm2_with_no_llamacpp_no_driver_and_no_compiler(
    smollm2, tmp_path, monkeypatch
):
    for module in ("llama_cpp", "pyopencl"):
        (tmp_path / f"{module}.py").write_text("raise ImportError('not installed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("BOOSTER_KERNEL_CACHE")
    with (
        Server("--model", smollm2, "--backend", "opencl") as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client,
    ):
        question = {"role": "user", "content": "What is the capital of France?"}
        answer = client.chat.completions.create(model="default", messages=[question], temperature=0)
    assert "Paris" in answer.choices[0].message.content
    cache = Path(os.environ["BOOSTER_HOME"], "cache", "opencl", "cpu")
    made = {path: path.stat().st_mtime_ns for path in cache.glob("*.*")}
    assert {path.suffix for path in made} == {".o", ".so"}

    with Server("--model", smollm2, "--backend", "opencl"):
        assert {path: path.stat().st_mtime_ns for path in cache.glob("*.*")} == made


def test_it_goes_first_where_llamacpp_would_use_the_cpu(tmp_path):
    with Server("--model", write_tiny_model(tmp_path / "m.gguf")) as server:
        assert "opencl" in backend_of(server)
        assert "falling back" not in server.log


def test_an_option_chooses_the_backend_that_has_it(tmp_path):
    with Server("--model", write_tiny_model(tmp_path / "m.gguf"), "-o", "mmap=true") as server:
        assert "llamacpp" in backend_of(server)


@pytest.mark.parametrize(
    ("arch", "missing", "cause"),
    [
        ("mamba", None, "cannot run the architecture 'mamba'"),
        ("llama", "ziglang", "the compiler of the CPU's kernels is missing"),
    ],
)
def test_it_falls_back_unless_it_was_named(tmp_path, monkeypatch, arch, missing, cause):
    if missing:
        (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{missing!r}] = None")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    path = write_tiny_model(tmp_path / "m.gguf", arch)
    with Server("--model", path) as server:
        assert "llamacpp on CPU" in backend_of(server)
        assert cause in backend_of(server)
        assert "WARNING" not in server.log
        assert server.call("POST", "/completions", {"prompt": "a", "max_tokens": 2})[0] == 200
    named = booster("serve", "--port", 0, "--model", path, "--backend", "opencl")
    assert named.returncode == 1
    assert cause in named.stderr
    assert "Traceback" not in named.stderr


def test_a_draft_model_falls_back_on_its_own(tmp_path):
    main = write_transformer(tmp_path / "main.gguf")
    draft = write_transformer(tmp_path / "draft.gguf", kind="NVFP4")
    with Server("--model", main, "--draft-model", draft) as server:
        assert "opencl" in backend_of(server)
        assert server.call("POST", "/completions", {"prompt": "a", "max_tokens": 2})[0] == 200


def test_a_broken_pyopencl_breaks_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "pyopencl.py").write_text("raise ImportError('libOpenCL.so.1: no such file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "problem" not in booster("plugins").stdout
    with Server("--model", write_tiny_model(tmp_path / "m.gguf")) as server:
        assert "pyopencl cannot be loaded (libOpenCL.so.1: no such file)" in server.log
        assert "opencl on CPU" in backend_of(server)


@pytest.mark.long
def test_a_cache_folder_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    Path(os.environ["BOOSTER_HOME"], "cache").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path(os.environ["BOOSTER_HOME"], "cache")))
    monkeypatch.delenv("POCL_CACHE_DIR")
    monkeypatch.delenv("BOOSTER_KERNEL_CACHE")
    with Server("--model", write_tiny_model(tmp_path / "m.gguf"), "--backend", "opencl") as server:
        assert "kernels are compiled at each start" in server.log


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.killpg(0, signal.SIGKILL)"])
def test_a_temporary_cache_folder_is_removed_however_its_process_ends(tmp_path, ending):
    (tmp_path / "file").touch()
    script = f"""
import os, signal, sys
from pathlib import Path
from booster_backend_opencl._device.environment import usable_cache_folder
folder = usable_cache_folder(Path(sys.argv[1]))
(folder / "run.so").touch()
print(folder, flush=True)
input()
{ending}
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "file" / "cache"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        folder = Path(process.stdout.readline().strip())
        assert (folder / "run.so").exists()
        process.communicate("\n")
    deadline = time.monotonic() + 30
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not folder.exists()


def test_the_wheel_has_the_kernels(tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, PLUGIN]
    subprocess.run(pip, check=True)
    kernels = {
        path.relative_to(PLUGIN).as_posix()
        for path in (PLUGIN / "booster_backend_opencl").rglob("*.c*")
        if path.suffix in (".c", ".cl")
    }
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert kernels
        assert kernels <= set(wheel.namelist())
