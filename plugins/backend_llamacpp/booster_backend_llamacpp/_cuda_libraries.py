"""Lets a CUDA wheel of llama-cpp-python load on a Linux machine that has no CUDA toolkit.

There `booster install` adds NVIDIA's pip packages of the libraries. The dynamic loader does not
look in those, but it does reuse a library that the process has loaded already.
"""

import ctypes
from importlib import import_module
from importlib.metadata import PackageNotFoundError, distribution

# Each comes after those that it needs.
_LIBRARIES = (
    ("nvidia-cuda-runtime-cu12", "nvidia/cuda_runtime/lib", "libcudart.so.12"),
    ("nvidia-cublas-cu12", "nvidia/cublas/lib", "libcublasLt.so.12"),
    ("nvidia-cublas-cu12", "nvidia/cublas/lib", "libcublas.so.12"),
)


def provide_cuda_libraries() -> None:
    """Load the packaged libraries, but only if llama.cpp cannot be imported without them."""
    try:
        import_module("llama_cpp")
    except RuntimeError as error:
        if not any(name in str(error) for _, _, name in _LIBRARIES):
            raise
        try:
            for package, folder, name in _LIBRARIES:
                ctypes.CDLL(str(distribution(package).locate_file(f"{folder}/{name}")))
        except PackageNotFoundError:
            raise error from None
