"""Starts a server, measures its whole process tree, and stops that tree."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

from ._client import NotReady, ServerError

T = TypeVar("T")

_START_TIMEOUT_S = 600
_STOP_TIMEOUT_S = 60


def free_port(besides: int = 0) -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := int(probe.getsockname()[1])) != besides:
                return port


@contextlib.contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Make SIGTERM and SIGHUP act like Ctrl-C, so that no server is left behind."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    not_ignored = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, signal.default_int_handler) for number in not_ignored}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Process:
    """A server's process and its descendants, with their output kept in a temporary file."""

    def __init__(self, command: Sequence[str]) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed by stop)
        try:
            self.popen = subprocess.Popen(
                command,
                bufsize=0,
                # Several Boosters run at once, and would all want gRPC's usual port.
                env={**os.environ, "BOOSTER_GRPC_PORT": "off"},
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C reaches only us, and we then stop the server
            )
        except OSError as error:
            self._log.close()
            raise ServerError(f"{command[0]} cannot be run: {error.strerror}") from None
        self._tree = {psutil.Process(self.popen.pid)}

    def wait(self, timeout_s: float) -> int | None:
        """Return the exit status, or None if the process is still running after the timeout."""
        try:
            return self.popen.wait(timeout_s)
        except subprocess.TimeoutExpired:
            return None

    def tree(self) -> list[psutil.Process]:
        """Return the process and its descendants, including orphans that were seen earlier."""
        for process in list(self._tree):
            with contextlib.suppress(psutil.Error):
                self._tree.update(process.children(recursive=True))
        self._tree = set(filter(_is_alive, self._tree))
        return list(self._tree)

    def when_ready(self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` until it stops raising NotReady, and return its result."""
        deadline = time.monotonic() + _START_TIMEOUT_S
        while True:
            try:
                return attempt()
            except ServerError as error:
                may_pass = isinstance(error, NotReady)
                # A server may listen, fail to load its model, and only then exit.
                if death := self.death(wait_s=0.05 if may_pass else 2):
                    raise ServerError(death) from None
                if not may_pass:
                    raise
                if time.monotonic() > deadline:
                    message = f"it was not ready in {_START_TIMEOUT_S} s: {error}"
                    raise ServerError(message) from None

    def death(self, wait_s: float) -> str | None:
        """If the process ends within this time, return how, with the end of its output."""
        status = self.wait(wait_s)
        if status is None:
            return None
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"its process ended ({cause}): {self.log_tail() or 'no output'}"

    def log_tail(self) -> str:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 600, 0))
        lines = self._log.read().decode(errors="replace").splitlines()
        text = " / ".join([line.strip() for line in lines if line.strip()][-3:])
        return "".join(filter(str.isprintable, text))

    def cpu_s(self) -> float:
        total = 0.0
        for process in self._tree:
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:2])
        return total

    def peak_bytes(self) -> int:
        """Return the sum of the peak RSS of each process in the tree.

        PSS would split mapped weights among the servers that share the file. The kernel keeps the
        peaks, so nothing has to be sampled while a request is timed.
        """
        total = 0
        for process in self.tree():
            with contextlib.suppress(psutil.Error, OSError):
                total += _peak_bytes(process)
        return total

    def stop(self) -> None:
        """Send SIGTERM, give the server time to save its state, and kill whatever is left."""
        tree = self.tree()
        try:
            self.popen.terminate()
            self.wait(_STOP_TIMEOUT_S)
            for process in tree:  # a wrapper script may not pass the signal on
                with contextlib.suppress(psutil.Error):
                    process.terminate()
            deadline = time.monotonic() + 10
            while any(map(_is_alive, tree)) and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            for process in tree:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            self.popen.communicate()
            self._log.close()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _peak_bytes(process: psutil.Process) -> int:
    if sys.platform == "linux":
        for line in Path(f"/proc/{process.pid}/status").read_bytes().splitlines():
            if line.startswith(b"VmHWM:"):
                return int(line.split()[1]) * 1024
    memory = process.memory_info()
    return int(getattr(memory, "peak_wset", memory.rss))  # macOS tells only the present size
