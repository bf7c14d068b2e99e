"""What drivers need from the process: to be found, and a cache folder."""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from booster_core import BackendSetup, InvalidSettings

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
    """Compiling needs a cache folder, so a temporary one replaces one that will not do."""
    with contextlib.suppress(OSError):
        wanted.mkdir(parents=True, exist_ok=True)
        if os.access(wanted, os.W_OK) and _may_run_code(wanted):
            return wanted
    problem = f"{wanted} cannot be written, or is mounted noexec"
    if not _may_run_code(Path(tempfile.gettempdir())):
        raise InvalidSettings(f"{problem}; name a folder for kernels in BOOSTER_KERNEL_CACHE")
    logger.warning("kernels are compiled at each start, as %s", problem)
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


def _may_run_code(folder: Path) -> bool:
    if sys.platform != "linux":
        return True
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


def kernel_cache_folder(setup: BackendSetup) -> Path:
    named = os.environ.get("BOOSTER_KERNEL_CACHE")
    return usable_cache_folder(Path(named) if named else setup.cache_folder / "opencl")
