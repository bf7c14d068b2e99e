"""The worker's end of the pipe."""

import contextlib
import os
import pickle
import sys
import threading
from pathlib import Path
from typing import Any

from .protocol import LENGTH, frame


class Pipe:
    """Takes over standard input and output. Whatever prints afterwards goes to standard error."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        # On Windows, loading a library that looks at standard input waits for any read of it.
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def receive(self) -> Any:
        """The next message. Raises EOFError once the Engine has closed the pipe, or died."""
        header = self._input.read(LENGTH.size)
        if len(header) == LENGTH.size:
            (size,) = LENGTH.unpack(header)
            if len(data := self._input.read(size)) == size:
                return pickle.loads(data)
        raise EOFError

    def send(self, replies: list[tuple[int, object]]) -> None:
        data = frame(replies)
        with contextlib.suppress(OSError), self._lock:  # `receive` finds out that the Engine died
            self._output.write(data)
            self._output.flush()
