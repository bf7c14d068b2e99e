"""Runs `booster profile`: starts a server, and records its worker with py-spy while it answers."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import psutil

from booster_core import BoosterError, InvalidSettings, with_piped_text

from .._client import Reply, Request, ServerError, concurrently, wall_s
from .._corpus import Corpus
from .._files import check_writable, write
from .._openai_client import OpenAIClient
from .._process import Process, free_port, signals_as_interrupts
from . import launcher
from .flame_graph import as_svg
from .stacks import activity, parse_stacks

_SAMPLES_PER_S = 100
_ENOUGH_SAMPLES = 200
_TIMEOUT_S = 60


def run(
    *,
    prompt: str | None,
    output_tokens: int,
    streams: int,
    flame_graph: Path,
    serve_flags: Sequence[str],
) -> None:
    check_writable("--flame-graph", flame_graph)
    if prompt is not None:
        if not prompt.strip():
            raise InvalidSettings("--prompt is empty; give a text, or leave the flag out")
        prompt = with_piped_text(prompt)
    corpus = Corpus(secrets.randbits(32))
    # The nonce keeps a prompt that was profiled before from being found in the cache.
    texts = [f"{corpus.nonce()} {prompt or corpus.task()}" for _ in range(streams)]
    with signals_as_interrupts():
        raw, replies = record(serve_flags, [Request(text, output_tokens) for text in texts])
    stacks = parse_stacks(raw)
    if not stacks:
        raise BoosterError("the request ended before any sample was taken; raise --output-tokens")
    headline = (
        f"{sum(reply.prompt_tokens for reply in replies)} prompt tokens and "
        f"{sum(reply.output_tokens for reply in replies)} output tokens "
        f"in {wall_s(replies):.2f} s, {stacks.total()} samples"
    )
    counts: Counter[str] = Counter()
    for stack, count in stacks.items():
        counts[activity(stack)] += count
    click.echo(headline)
    for name, count in counts.most_common():
        click.echo(f"{count / stacks.total():7.1%}  {name}")
    if counts["waiting at barriers"] > stacks.total() / 10:
        click.echo("Without a core to spare, py-spy itself causes much of the wait at barriers.")
    if stacks.total() < _ENOUGH_SAMPLES:
        click.echo("That is few samples. For firmer shares, raise --output-tokens or --streams.")
    write(flame_graph, as_svg(stacks, headline))
    click.echo(f"The flame graph is in {flame_graph}")


def record(serve_flags: Sequence[str], requests: Sequence[Request]) -> tuple[str, list[Reply]]:
    """Return py-spy's stacks in its raw format, and the replies to the requests."""
    py_spy = _find_py_spy()
    port = free_port()
    serve = ["-m", "booster_core", "serve", *serve_flags, "--host=127.0.0.1", f"--port={port}"]
    serve.append("--limit=drain_s=0")  # after a Ctrl-C, nobody wants the running answers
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
            _start_py_spy(process, [py_spy, "record", *flags, "--format=raw", f"--output={raw}"])
            replies = concurrently([partial(client.chat, request) for request in requests])
            process.popen.send_signal(signal.SIGINT)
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
    children = [one for one in process.tree() if process.popen.pid not in (one.pid, one.ppid())]
    before = {child: sum(child.cpu_times()[:2]) for child in children}
    client.chat(Request("Hello!", max_tokens=8))
    return max(children, key=lambda child: sum(child.cpu_times()[:2]) - before[child])


def _start_py_spy(process: Process, command: list[str]) -> None:
    """Have the launcher turn into py-spy, and wait until that takes samples."""
    assert process.popen.stdin
    with contextlib.suppress(BrokenPipeError):
        process.popen.stdin.write(f"{json.dumps(command)}\n".encode())
    deadline = time.monotonic() + _TIMEOUT_S
    while "Sampling process" not in process.log_tail():
        if process.wait(0.01) is not None:
            raise BoosterError(explain(process.log_tail()))
        if time.monotonic() > deadline:
            raise ServerError(f"py-spy did not begin in {_TIMEOUT_S} s")
