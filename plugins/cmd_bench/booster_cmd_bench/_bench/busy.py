"""Runs processes that only burn CPU time, and that cannot outlive the bench."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

from booster_core import BoosterError

# The process ends when its standard input closes, which also happens if the bench is killed.
_PROGRAM = """
import os, threading

def exit_when_input_closes():
    os.read(0, 1)
    os._exit(0)

threading.Thread(target=exit_when_input_closes, daemon=True).start()
os.write(1, b"!")
while True:
    pass
"""


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    """Each process is running when the block begins, and has ended when the block is left."""
    with contextlib.ExitStack() as stack:
        outputs = []
        for _ in range(count):
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # Ctrl-C reaches it too, and would print a traceback
            )
            outputs.append(stack.enter_context(process).stdout)
        if not all(output and output.read(1) for output in outputs):
            raise BoosterError(f"{sys.executable} did not start a busy process")
        yield
