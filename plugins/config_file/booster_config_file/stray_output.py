"""Turns all that a server writes outside its log into log records, so that each line is JSON.

Native libraries write straight to the file descriptors 1 and 2, and workers inherit those. So both
descriptors are pointed at a pipe, which a thread reads, and the log keeps the real standard error.
"""

import atexit
import io
import logging
import os
import sys
import threading
from contextlib import suppress
from types import TracebackType
from typing import TextIO

from booster_core._server.console import CONSOLE_LOG

_MAX_LINE_CHARACTERS = 16 * 1024  # a longer line becomes several records
_FLUSH_TIMEOUT_S = 1  # a child process that outlives the server keeps the pipe open


def capture() -> TextIO:
    """Log stray output until the process exits. Returns the real standard error, for the log."""
    real_stderr = os.fdopen(os.dup(2), "w", encoding="utf-8")
    read_end, write_end = os.pipe()
    _point_output_at(write_end)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # A handler that fails reports it on standard error, which would now come back to that handler.
    logging.raiseExceptions = False
    # These keep a traceback or a warning in one record, where the pipe would cut it into lines.
    sys.excepthook = _log_exception
    threading.excepthook = _log_thread_exception
    logging.captureWarnings(True)
    reader = threading.Thread(target=_log_lines, args=[read_end], name="stray output", daemon=True)
    reader.start()
    atexit.register(_flush, reader, real_stderr)
    return real_stderr


def _point_output_at(descriptor: int) -> None:
    """Make standard output and error go to the descriptor, which is then closed."""
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError, ValueError):  # a library may have closed it
            stream.flush()
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)


def _log_lines(descriptor: int) -> None:
    with os.fdopen(descriptor, encoding="utf-8", errors="backslashreplace") as pipe:
        while line := pipe.readline(_MAX_LINE_CHARACTERS):
            if text := line.rstrip():
                CONSOLE_LOG.warning("%s", text, extra={"fields": {"source": "output"}})


def _flush(reader: threading.Thread, real_stderr: TextIO) -> None:
    """Close the pipe, so that the reader logs the last lines and ends."""
    _point_output_at(os.open(os.devnull, os.O_WRONLY))
    reader.join(_FLUSH_TIMEOUT_S)
    with suppress(OSError):
        real_stderr.flush()


def _log_exception(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    CONSOLE_LOG.error("the server failed: %r", error, exc_info=(kind, error, traceback))


def _log_thread_exception(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        CONSOLE_LOG.error("a thread failed: %r", failure.exc_value, exc_info=failure.exc_value)
