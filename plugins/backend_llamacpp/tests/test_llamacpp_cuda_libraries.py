"""A wheel that needs CUDA's libraries finds them in NVIDIA's pip packages."""

import subprocess
import sys

# Like llama-cpp-python, but with a library that no machine has in place of CUDA's.
BINDING = """
import ctypes
try:
    ctypes.CDLL("libstandin.so.12")
except OSError as error:
    raise RuntimeError(f"Failed to load shared library: {error}")
"""
PROGRAM = """
from booster_backend_llamacpp import _cuda_libraries
_cuda_libraries._LIBRARIES = [("nvidia-standin", "nvidia/lib", "libstandin.so.12")]
_cuda_libraries.provide_cuda_libraries()
import llama_cpp
"""


def test_the_packaged_libraries_are_loaded_and_their_absence_keeps_the_error(tmp_path):
    def run():
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "llama_cpp.py").write_text(BINDING)
    assert "RuntimeError: Failed to load shared library: libstandin" in run().stderr

    (tmp_path / "nvidia/lib").mkdir(parents=True)
    (tmp_path / "empty.c").write_text("int nothing;")
    flags = ["-shared", "-Wl,-soname,libstandin.so.12", "-o", "nvidia/lib/libstandin.so.12"]
    subprocess.run(["cc", *flags, "empty.c"], cwd=tmp_path, check=True)
    (info := tmp_path / "nvidia_standin-12.dist-info").mkdir()
    (info / "METADATA").write_text("Name: nvidia-standin\nVersion: 12\n")
    result = run()
    assert result.returncode == 0, result.stderr
