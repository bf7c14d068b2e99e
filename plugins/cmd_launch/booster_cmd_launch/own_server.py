"""Starts a server for one agent, and stops it afterwards.

The launcher writes one line of JSON to the server's standard input, and reads one line back. The
server stops when its input closes, which the system sees to even if the launcher is killed.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from booster_config_file.deployment import Deployment
from booster_core import BoosterError, InvalidSettings, Unavailable
from booster_core._system.home import home

from .agents import Agent
from .endpoint import Endpoint

_MAX_LOG_BYTES = 10_000_000
_STOP_TIMEOUT_S = 60  # a server saves its prefixes as it stops


def log_path() -> Path:
    return home() / "launch.log"


@contextmanager
def own_server(agent: Agent, deployment: Deployment) -> Iterator[Endpoint]:
    """A server whose model is loaded."""
    # Ctrl-C at the terminal is for the agent, so the server gets a process group of its own.
    creation_flags = 0
    if sys.platform == "win32":
        creation_flags = subprocess.CREATE_NEW_PROCESS_GROUP
    with _open_log() as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.server_main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
            creationflags=creation_flags,
        )
    assert process.stdin
    assert process.stdout
    try:
        order = {"frontend": agent.frontend, "flags": deployment.flags}
        with suppress(BrokenPipeError):  # a server that has died gives no answer either
            process.stdin.write(json.dumps(order, default=str).encode() + b"\n")
            process.stdin.flush()
        answer = json.loads(process.stdout.readline() or "{}")
        if "error" in answer:
            raise BoosterError(answer["error"])
        if not answer:
            raise Unavailable("the server ended before it was ready", fix=f"see {log_path()}")
        yield Endpoint(**answer)
    finally:
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.stdout.close()
        try:
            process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _open_log() -> BinaryIO:
    """Launches share the log, which begins anew once it is large. With --debug it has prompts."""
    path = log_path()
    with suppress(OSError):
        if path.stat().st_size > _MAX_LOG_BYTES:
            path.unlink()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))
    except OSError as error:
        cause = f"the log {path} cannot be written: {error.strerror}"
        raise InvalidSettings(cause, fix="set BOOSTER_HOME to a folder of yours") from None
