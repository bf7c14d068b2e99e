"""All that the probe asks of the operating system, so that tests can describe another one."""

import contextlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path

import psutil

_TIMEOUT_S = 5.0  # nvidia-smi takes a second or two to wake a sleeping card


class Host:
    """The operating system. No method raises or hangs: an unknown answer is an empty one."""

    def __init__(self) -> None:
        self.system: str = sys.platform
        self.root = Path("/")
        self.environment: Mapping[str, str] = os.environ
        self.python_architecture = platform.machine()
        if self.system == "win32":  # there, the above may name the hardware under an emulator
            self.python_architecture = sysconfig.get_platform().removeprefix("win-")

    def memory_bytes(self) -> tuple[int, int]:
        """The total and the free memory, ignoring any container's limit."""
        try:
            memory = psutil.virtual_memory()
        except (OSError, psutil.Error):
            return 0, 0
        return memory.total, memory.available

    def read(self, path: str | Path) -> str:
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def glob(self, pattern: str) -> list[Path]:
        try:
            return sorted(self.root.glob(pattern))
        except OSError:
            return []

    def names(self, folder: str) -> list[str]:
        try:
            return [path.name for path in (self.root / folder).iterdir()]
        except OSError:
            return []

    def find(self, *names: str) -> str | None:
        """The path of the first of these programs that exists."""
        return next((path for path in map(shutil.which, names) if path), None)

    def run(self, *command: str, timeout_s: float = _TIMEOUT_S) -> str:
        """The output of a command, if it succeeds."""
        # A file, not a pipe: a program stuck in a driver survives being killed, and holds it open.
        with contextlib.suppress(OSError), tempfile.TemporaryFile() as output:
            nothing = subprocess.DEVNULL
            child = subprocess.Popen(command, stdin=nothing, stdout=output, stderr=nothing)
            try:
                if child.wait(timeout_s) == 0:
                    output.seek(0)
                    return output.read().decode(errors="replace")
            except subprocess.TimeoutExpired:
                child.kill()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(1)
        return ""

    def registry(self, key: str) -> dict[str, object]:
        """The values of a key under Windows' HKEY_LOCAL_MACHINE."""
        if sys.platform == "win32":
            import winreg

            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as at:
                count = winreg.QueryInfoKey(at)[1]
                return dict(winreg.EnumValue(at, n)[:2] for n in range(count))
        return {}

    def has_processor_feature(self, number: int) -> bool:
        """Windows' IsProcessorFeaturePresent."""
        if sys.platform == "win32":
            import ctypes

            return bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(number))
        return False


def read_number(text: str, unit: int = 1) -> int | None:
    return int(text) * unit if text.isdecimal() else None
