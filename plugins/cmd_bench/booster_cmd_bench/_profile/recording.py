"""Runs a Booster server, and records its worker with py-spy while requests are answered."""

import json
import os
import shutil
import signal
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import psutil

from booster_core import BoosterError

from .._client import Reply, Request, ServerError, concurrently
from .._openai_client import OpenAIClient
from .._process import Process, free_port
from . import launcher

_SAMPLES_PER_S = 100
_TIMEOUT_S = 60


def record(serve_flags: Sequence[str], requests: Sequence[Request]) -> tuple[str, list[Reply]]:
    """Return py-spy's stacks in its raw format, and the replies to the requests."""
    py_spy = _find_py_spy()
    port = free_port()
    serve = ["-m", "booster_core", "serve", *serve_flags, "--host=127.0.0.1", f"--port={port}"]
    client = OpenAIClient(f"http://127.0.0.1:{port}")
    process = Process([sys.executable, "-m", launcher.__name__, sys.executable, *serve])
    try:
        process.when_ready(client.model)
        worker = _warm_up(process, client)
        with tempfile.TemporaryDirectory() as folder:
            raw = Path(folder, "stacks")
            # Idle samples count, or a thread asleep at a barrier would be missed.
            flags = ["--native", "--idle", "--threads", "--full-filenames", "--function"]
            flags += ["--rate", str(_SAMPLES_PER_S), "--pid", str(worker.pid)]
            process.write_line(
                json.dumps([py_spy, "record", *flags, "--format=raw", f"--output={raw}"])
            )
            _await_sampling(process)
            replies = concurrently([partial(client.chat, request) for request in requests])
            process.send_signal(signal.SIGINT)
            if process.wait(_TIMEOUT_S) != 0 or not raw.exists():
                raise BoosterError(explain(process.log_tail()))
            return raw.read_text(errors="replace"), replies
    finally:
        process.stop()


def explain(output: str) -> str:
    """Turn py-spy's last output into an error message that names the fix."""
    if "permission" in output.lower() or "not permitted" in output.lower():
        return (
            "py-spy may not attach to the worker. Run `sudo sysctl kernel.yama.ptrace_scope=1` "
            "or run as root; in a container, add --cap-add SYS_PTRACE"
        )
    if "native" in output and ("support" in output or "unexpected argument" in output):
        return "py-spy cannot read native frames on this CPU; use `booster serve --profile`"
    return f"py-spy failed: {output}; if Python is newer than it, run: pip install -U py-spy"


def _find_py_spy() -> str:
    if sys.platform != "linux":
        raise BoosterError(
            "native frames can be recorded only on Linux; "
            "`booster serve --profile` gives the time inside and outside the forward pass"
        )
    folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    if found := shutil.which("py-spy", path=folders):
        return found
    raise BoosterError("py-spy was not found; run: pip install py-spy")


def _warm_up(process: Process, client: OpenAIClient) -> psutil.Process:
    """Send a request, and return the worker: the server's child that used the most CPU on it."""
    children = [one for one in process.tree() if process.pid not in (one.pid, one.ppid())]
    before = {child: sum(child.cpu_times()[:2]) for child in children}
    client.chat(Request("Hello!", max_tokens=8))
    return max(children, key=lambda child: sum(child.cpu_times()[:2]) - before[child])


def _await_sampling(process: Process) -> None:
    deadline = time.monotonic() + _TIMEOUT_S
    while "Sampling process" not in process.log_tail():
        if process.wait(0.01) is not None:
            raise BoosterError(explain(process.log_tail()))
        if time.monotonic() > deadline:
            raise ServerError(f"py-spy did not begin in {_TIMEOUT_S} s")
