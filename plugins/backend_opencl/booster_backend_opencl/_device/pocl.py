"""What PoCL, the driver for CPUs, needs from its process."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from booster_core import InvalidSettings

# It drops the C libraries: the few functions that kernels call are in the process already.
_LINKER = """#!/bin/sh
for argument; do shift; case $argument in -l*) ;; *) set -- "$@" "$argument" ;; esac; done
exec {} "$@"
"""


def configure(threads: int, cache_folder: Path) -> None:
    """PoCL reads these once, when it loads. The user's own values stand."""
    for name, value in {
        "POCL_MAX_PTHREAD_COUNT": str(threads),
        "POCL_CPU_MAX_CU_COUNT": str(threads),  # its name since version 4
        "POCL_SIGFPE_HANDLER": "0",
        "POCL_CACHE_DIR": str(cache_folder),
    }.items():
        os.environ.setdefault(name, value)


@cache
def provide_linker() -> None:
    """PoCL links each kernel with `ld` and a C compiler's libraries, and aborts without them."""
    if os.name != "posix" or _has_toolchain():
        return
    if (zig := find_spec("ziglang")) and zig.origin:
        command = [str(Path(zig.origin).with_name("zig")), "ld.lld"]
    elif system := shutil.which("ld"):
        command = [system]
    else:
        raise InvalidSettings("PoCL needs a linker, and there is none; run: booster install opencl")
    folder = Path(os.environ["POCL_CACHE_DIR"], "linker")
    folder.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as script:
        script.write(_LINKER.format(shlex.join(command)))
    Path(script.name).chmod(0o755)
    Path(script.name).replace(folder / "ld")
    os.environ["PATH"] = os.pathsep.join([str(folder), os.environ.get("PATH", os.defpath)])


def _has_toolchain() -> bool:
    if not (shutil.which("ld") and (compiler := shutil.which("cc"))):
        return False
    # It echoes the bare name of a library that it lacks.
    found = subprocess.run([compiler, "-print-file-name=libc.so"], capture_output=True).stdout
    return found.startswith(b"/") or sys.platform != "linux"
