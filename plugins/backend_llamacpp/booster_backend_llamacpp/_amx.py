"""Keeps llama.cpp off a CPU's AMX units if its AMX kernels were miscompiled.

llama.cpp chooses kernels by the buffer type that holds the weights, and has no option to leave out
just one type. So if a test matmul crashes, the AMX type is removed from ggml's own list of extra
buffer types, which llama.cpp reads at each load.
"""

import ctypes
import logging
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

from ._native import cpu_function, ggml, llama

logger = logging.getLogger(__name__)

_PROBE = Path(__file__).with_name("_amx_probe.py")


@cache
def avoid_broken_amx() -> None:
    """Call this before a model loads."""
    if sys.platform == "linux":
        address = cpu_function("ggml_backend_dev_get_extra_bufts")(None)
        if drop_if_broken(ctypes.cast(address, ctypes.POINTER(ctypes.c_void_p))):
            logger.warning(
                "this build of llama.cpp crashes on the CPU's AMX units, as older GCCs miscompile "
                "it, so it runs slower without them; run: booster install llamacpp --build"
            )


def drop_if_broken(buffer_types: Any) -> bool:
    """`buffer_types` ends with a null. AMX comes first if the build and the CPU both have it."""
    if not buffer_types[0] or _name(buffer_types[0]) != b"AMX" or not _probe_crashes():
        return False
    index = 0
    while buffer_types[index]:
        buffer_types[index] = buffer_types[index + 1]
        index += 1
    return True


def _name(buffer_type: int) -> Any:
    return ggml("ggml_backend_buft_name", ctypes.c_char_p, ctypes.c_void_p)(buffer_type)


def _probe_crashes() -> bool:
    command = [sys.executable, "-I", "-S", str(_PROBE), f"{llama._base_path}/libggml.so"]
    return subprocess.run(command, capture_output=True).returncode == -signal.SIGILL
