"""The worker's end of the pipe."""

import os
import pickle
import sys
import threading
from typing import Any

from .protocol import LENGTH, frame


class Pipe:
    """Takes over standard input and output. Whatever prints afterwards goes to standard error."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def receive(self) -> Any:
        """The next message. Once the Engine has closed the pipe, or died, the process ends."""
        header = self._input.read(LENGTH.size)
        if len(header) == LENGTH.size:
            (size,) = LENGTH.unpack(header)
            if len(data := self._input.read(size)) == size:
                return pickle.loads(data)
        os._exit(0)

    def send(self, replies: list[tuple[int, object]]) -> None:
        data = frame(replies)
        try:
            with self._lock:
                self._output.write(data)
                self._output.flush()
        except OSError:
            os._exit(0)
