"""A server's process and its children: started, watched and stopped together."""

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

_START_S = 600
_STOP_S = 60


def free_port(besides: int = 0) -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := int(probe.getsockname()[1])) != besides:
                return port


@contextlib.contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Make being told to end work like Ctrl-C, so that no server is left behind."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, signal.default_int_handler) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Process:
    def __init__(self, command: Sequence[str]) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed by stop)
        try:
            self._popen = subprocess.Popen(
                command,
                bufsize=0,
                # Several Boosters run at once, and would all want gRPC's usual port.
                env={**os.environ, "BOOSTER_GRPC_PORT": "off"},
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C is for us, and we stop the server in good order
            )
        except OSError as error:
            self._log.close()
            raise ServerError(f"{command[0]} cannot be run: {error.strerror}") from None
        self.pid = self._popen.pid
        self._family = {psutil.Process(self.pid)}

    def tell(self, line: str) -> None:
        """Write a line to its input."""
        assert self._popen.stdin
        with contextlib.suppress(BrokenPipeError):
            self._popen.stdin.write(f"{line}\n".encode())

    def send_signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def wait(self, timeout_s: float) -> int | None:
        """Its exit status, or None if it still runs by then."""
        try:
            return self._popen.wait(timeout_s)
        except subprocess.TimeoutExpired:
            return None

    def family(self) -> list[psutil.Process]:
        """It and its descendants. Those seen once stay known if their parent dies."""
        for process in list(self._family):
            with contextlib.suppress(psutil.Error):
                self._family.update(process.children(recursive=True))
        self._family = set(filter(_lives, self._family))
        return list(self._family)

    def when_ready(self, attempt: Callable[[], T]) -> T:
        """Repeat an attempt until the server is up to it."""
        deadline = time.monotonic() + _START_S
        while True:
            try:
                return attempt()
            except NotReady as error:
                self.check()
                if time.monotonic() > deadline:
                    raise ServerError(f"it was not ready in {_START_S} s: {error}") from None
            except ServerError:
                self.check(wait_s=2)  # one that listens before it loads breaks off if that fails
                raise
            time.sleep(0.05)

    def check(self, wait_s: float = 0) -> None:
        """Raise if it has ended, with its last words."""
        if (status := self.wait(wait_s)) is None:
            return
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise ServerError(f"its process ended ({cause}): {self.last_words() or 'no output'}")

    def last_words(self) -> str:
        self._log.seek(max(self._log.seek(0, 2) - 600, 0))
        lines = self._log.read().decode(errors="replace").splitlines()
        text = " / ".join([line.strip() for line in lines if line.strip()][-3:])
        return "".join(filter(str.isprintable, text))

    def cpu_s(self) -> float:
        total = 0.0
        for process in self._family:
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:2])
        return total

    def peak_bytes(self) -> int:
        """The sum of its processes' resident peaks.

        PSS would split mapped weights among the servers that share the file. The kernel keeps the
        peaks, so nothing has to be sampled while a request is timed.
        """
        total = 0
        for process in self.family():
            with contextlib.suppress(psutil.Error, OSError):
                total += _peak_bytes(process)
        return total

    def stop(self) -> None:
        """SIGTERM, time to save what it wants to, and then SIGKILL for all that is left."""
        family = self.family()
        try:
            self._popen.terminate()
            self.wait(_STOP_S)
            for process in family:  # a wrapper script may not pass the signal on
                with contextlib.suppress(psutil.Error):
                    process.terminate()
            deadline = time.monotonic() + 10
            while any(map(_lives, family)) and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            self._popen.communicate()
            self._log.close()


def _lives(process: psutil.Process) -> bool:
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
