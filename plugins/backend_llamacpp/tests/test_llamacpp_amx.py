import ctypes
import subprocess
import sys
from pathlib import Path

import pytest

from booster_backend_llamacpp import _amx
from booster_backend_llamacpp._native import llama

AMX, REPACK = 1, 2


@pytest.mark.parametrize(
    ("before", "probe", "after"),
    [
        ([AMX, REPACK, None], "os.kill(os.getpid(), signal.SIGILL)", [REPACK, None, None]),
        ([AMX, None], "os.kill(os.getpid(), signal.SIGILL)", [None, None]),
        ([AMX, REPACK, None], "pass", [AMX, REPACK, None]),
        ([REPACK, None], "os.kill(os.getpid(), signal.SIGILL)", [REPACK, None]),
        ([None], "os.kill(os.getpid(), signal.SIGILL)", [None]),
    ],
)
def test_only_amx_that_crashes_is_dropped(before, probe, after, tmp_path, monkeypatch):
    script = tmp_path / "probe.py"
    script.write_text(f"import ctypes, os, signal; ctypes.CDLL(None).prctl(4, 0); {probe}")
    monkeypatch.setattr(_amx, "_PROBE", script)
    monkeypatch.setattr(_amx, "_name", {AMX: b"AMX", REPACK: b"CPU_REPACK"}.get)
    buffer_types = (ctypes.c_void_p * len(before))(*before)
    assert _amx.drop_if_broken(buffer_types) == (before != after)
    assert list(buffer_types) == after


def test_the_probe_runs_to_its_end_on_the_build_for_the_tests():
    """Without AMX, it multiplies in whichever buffer type comes first."""
    library = Path(llama._base_path, "libggml.so")
    done = subprocess.run([sys.executable, "-I", "-S", _amx._PROBE, library], capture_output=True)
    assert done.returncode == 0, done.stderr
