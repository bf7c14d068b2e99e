"""What drivers need from the process: to be found, a cache folder, and for PoCL a linker."""

import contextlib
import logging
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

logger = logging.getLogger(__name__)

# A worker ends by `os._exit` or by a signal, so it cannot clean up after itself. This program does:
# its input closes when the worker ends. It ignores the SIGTERM that a service manager sends to all
# of a server's processes.
_CLEANER = """
import shutil, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""
_cleaners: list[subprocess.Popen[bytes]] = []  # holding them keeps their input open

# A stand-in for `ld` that drops the `-l` arguments. The few C functions that kernels call are in
# the process already.
_LINKER = """#!/bin/sh
for argument; do shift; case $argument in -l*) ;; *) set -- "$@" "$argument" ;; esac; done
exec {} "$@"
"""


def name_nvidia_driver() -> None:
    """Containers get NVIDIA's OpenCL library, but often not the ICD file that tells of it.

    The loader ignores a library that is not there. It is left alone if the user has chosen drivers.
    """
    if sys.platform != "linux" or "OCL_ICD_VENDORS" in os.environ:
        return
    if not any(Path("/etc/OpenCL/vendors").glob("*nvidia*.icd")):
        os.environ.setdefault("OCL_ICD_FILENAMES", "libnvidia-opencl.so.1")


@cache
def usable_cache_folder(wanted: Path) -> Path:
    """PoCL must have a cache folder, so a temporary one replaces one that is not writable."""
    with contextlib.suppress(OSError):
        wanted.mkdir(parents=True, exist_ok=True)
        if os.access(wanted, os.W_OK):
            return wanted
    logger.warning("kernels are compiled at each start, as %s cannot be written", wanted)
    folder = tempfile.mkdtemp(prefix="booster-kernels-")
    cleaner = subprocess.Popen(
        [sys.executable, "-I", "-c", _CLEANER, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that it survives a signal to the worker's process group
    )
    _cleaners.append(cleaner)
    return Path(folder)


@cache
def provide_linker() -> None:
    """PoCL links each kernel with `ld` and a C compiler's libraries, and aborts without them."""
    if os.name != "posix" or _has_toolchain():
        return
    zig = find_spec("ziglang")
    if zig and zig.origin:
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
    compiler = shutil.which("cc")
    if not (compiler and shutil.which("ld")):
        return False
    # The compiler prints the full path of a library that it has, and the bare name otherwise.
    found = subprocess.run([compiler, "-print-file-name=libc.so"], capture_output=True).stdout
    return found.startswith(b"/") or sys.platform != "linux"
