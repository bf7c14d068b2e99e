"""Keeps llama.cpp off a CPU's AMX units if its code for them was miscompiled."""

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

_POINTER = ctypes.c_void_p
_TRIAL = Path(__file__).with_name("_amx_trial.py")


@cache
def avoid_broken_amx() -> None:
    """Call it before a model loads. The weights then get the layouts of a CPU without AMX."""
    if sys.platform == "linux":
        layouts = ctypes.cast(_extra_layouts(), ctypes.POINTER(_POINTER))
        if drop_if_broken(layouts):
            logger.warning(
                "this build of llama.cpp crashes on the CPU's AMX units, as older GCCs miscompile "
                "it, so it runs slower without them; run: booster install llamacpp --build"
            )


def drop_if_broken(layouts: Any) -> bool:
    """`layouts` ends with a null, and has AMX first if the build and the CPU both have it."""
    if not layouts[0] or _name(layouts[0]) != b"AMX" or not _crashes():
        return False
    index = 0
    while layouts[index]:
        layouts[index] = layouts[index + 1]
        index += 1
    return True


def _extra_layouts() -> Any:
    """ggml's own list, which llama.cpp reads at each load. No option leaves out just one."""
    return cpu_function("ggml_backend_dev_get_extra_bufts")(None)


def _name(layout: int) -> Any:
    return ggml("ggml_backend_buft_name", ctypes.c_char_p, _POINTER)(layout)


def _crashes() -> bool:
    command = [sys.executable, "-I", "-S", str(_TRIAL), f"{llama._base_path}/libggml.so"]
    return subprocess.run(command, capture_output=True).returncode == -signal.SIGILL
