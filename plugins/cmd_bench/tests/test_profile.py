import re
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import psutil
import pytest

from booster_cmd_bench._profile import command as recording
from booster_cmd_bench._profile.flame_graph import as_svg
from booster_cmd_bench._profile.stacks import activity, parse_stacks
from booster_core import BoosterError
from support.server import booster
from support.tiny_models import write_tiny_model

MAIN = "thread (7): MainThread;main (/drafts (old)/booster_core/_worker/__main__.py:23)"
FORWARD = "forward (/src/booster_backend_llamacpp/_backend.py:55);ffi_call (/lib/libffi.so.8)"
GRAPH = f"{FORWARD};GOMP_parallel (/lib/libgomp.so.1);0x7f01 (/lib/libggml-cpu.so.1)"
PRODUCT = f"{GRAPH};ggml_compute_forward_mul_mat (/lib/libggml-cpu.so.1)"
# It first checks that it is the worker's ancestor, as Yama would.
REFUSING_PY_SPY = f"""#!{sys.executable}
import sys, psutil
worker = psutil.Process(int(sys.argv[sys.argv.index("--pid") + 1]))
sys.exit("Permission Denied" if psutil.Process() in worker.parents()[1:] else "a stranger")
"""
DOT = "ggml_vec_dot_f16 (/lib/libggml-cpu.so.1)"


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (f"{PRODUCT};{DOT}", "matrix products"),
        (f"{GRAPH};ggml_compute_forward_flash_attn_ext (/lib/libggml-cpu.so.1);{DOT}", "attention"),
        (f"{PRODUCT};0x7f02 (/lib/libgomp.so.1);syscall (/lib/libc.so.6)", "waiting at barriers"),
        (f"{GRAPH};memcpy (/lib/libc.so.6)", "other native code"),
        ("pick (/src/booster_core/_builtin/standard_sampler.py:34);sum (/x/numpy.so)", "sampling"),
        (f"guess (/src/booster_core/_builtin/model_drafter.py:9);{PRODUCT}", "drafting"),
        (FORWARD, "other Python"),
        ("send (/src/booster_core/_worker/pipe.py:31);write (/lib/libc.so.6)", "other Python"),
        ("PyThread_acquire_lock_timed (/lib/libpython3.so)", "waiting for work or a lock"),
    ],
)
def test_a_stack_is_named_for_its_work(frames, expected):
    (stack,) = parse_stacks(f"{MAIN};{frames} 1\nthread (8): reader;read (/lib/libc.so.6) 5\n")
    assert activity(stack) == expected


def test_a_frame_is_as_wide_as_its_samples():
    raw = f"{MAIN};gemm<4> (/a.so) 3\n{MAIN};0x1 (/b.so) 1\n{MAIN};0x2 (/b.so);0x3 (/b.so) 2"
    svg = ElementTree.fromstring(as_svg(parse_stacks(raw), "a & b"))
    assert {box[0].text: float(box[1].get("width")) for box in svg.findall("{*}g")} == {
        "main (booster_core/_worker/__main__.py): 6 samples, 100.0%": 1200,
        "gemm<4> (a.so): 3 samples, 50.0%": 600,
        "[b.so]: 3 samples, 50.0%": 600,
    }


@pytest.mark.parametrize(
    ("backend", "work", "frame"),
    [
        pytest.param("llamacpp", "matrix products", "llama_decode", marks=pytest.mark.long),
        ("opencl", "matrix products", "add_rows_Q8_0"),
    ],
)
def test_a_real_request_is_recorded_with_native_frames(smollm2, tmp_path, backend, work, frame):
    graph = tmp_path / "graph.svg"
    flags = ["-m", smollm2, "--context", 256, "--output-tokens", 24, "--flame-graph", graph]
    flags += ["--streams", 2, "--threads", 1, "--backend", backend]
    result = booster("profile", "--prompt", "Write a long story.", *flags, input="Cats. " * 30)
    assert result.returncode == 0, result.stderr
    assert int(re.match(r"(\d+) prompt tokens", result.stdout)[1]) > 2 * 90  # with the piped text
    shares = {name: float(share) for share, name in re.findall(r"(\S+)%  (.+)", result.stdout)}
    assert work in shares
    assert sum(shares.values()) == pytest.approx(100, abs=0.5)
    assert frame in graph.read_text()


def test_a_refused_attach_names_the_fix_and_leaves_no_server(tmp_path, monkeypatch):
    py_spy = tmp_path / "py-spy"
    py_spy.write_text(REFUSING_PY_SPY)
    py_spy.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    model = str(write_tiny_model(tmp_path / "tiny.gguf"))
    with pytest.raises(BoosterError, match="ptrace_scope=1"):
        recording.record(["-m", model], [])
    assert not [p for p in psutil.process_iter(["cmdline"]) if model in str(p.info)]


def test_a_platform_without_native_frames_is_told_what_to_use(monkeypatch):
    monkeypatch.setattr(recording, "sys", SimpleNamespace(platform="darwin"))
    with pytest.raises(BoosterError, match="serve --profile"):
        recording.record([], [])


def test_the_servers_own_error_is_passed_on(tmp_path):
    result = booster("profile", "--threads", "many", cwd=tmp_path)
    assert result.returncode == 1
    assert "--threads" in result.stderr
    assert not list(tmp_path.iterdir())
