"""Sets up the log, on the terminal and in a file, as text or as JSON."""

import json
import logging
import logging.handlers
import os
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

from booster_core import InvalidSettings
from booster_core._server.console import CONSOLE_LOG
from booster_core._server.request_context import REQUEST_LOG
from booster_core._system.terminal import printable

from . import stray_output

logger = logging.getLogger(__name__)


class _TextFormatter(logging.Formatter):
    """Escapes users' text, so that it cannot forge a line or a field, or drive the terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", {})
        pairs = (f" {name}={_quoted(str(value))}" for name, value in fields.items())
        return printable(super().formatMessage(record) + "".join(pairs))


class _JsonFormatter(logging.Formatter):
    """Writes each record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class _FileHandler(logging.handlers.WatchedFileHandler):
    """Follows logrotate, and loses lines to a full disk without failing whoever logs them."""

    _has_warned = False

    def _open(self) -> TextIOWrapper:
        os.close(os.open(self.baseFilename, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600))
        return super()._open()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            super().emit(record)
        except OSError:
            self.handleError(record)

    def handleError(self, record: logging.LogRecord) -> None:
        # Unwritten lines would fail every later flush, also the one before the file is reopened.
        if self.stream:
            with suppress(OSError):
                self.stream.close()
            self.stream = None
        if not self._has_warned:
            self._has_warned = True
            logger.warning("the log %s is losing lines: %s", self.baseFilename, sys.exception())


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w.:/@-]+", text) else json.dumps(text, ensure_ascii=False)


def log_to_terminal(*, silent: bool) -> "logging.StreamHandler[TextIO]":
    """Start the log. This comes before the config is read, since reading it may warn."""
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.ERROR if silent else logging.WARNING)
    terminal.setFormatter(_TextFormatter("%(levelname)s: %(message)s"))
    logging.getLogger().addHandler(terminal)
    return terminal


def means_json(log_format: str | None) -> bool:
    """Whether a `--log-format` that has not been checked yet asks for JSON."""
    return (log_format or "").strip().lower() == "json"


def make_all_output_json(terminal: "logging.StreamHandler[TextIO]") -> None:
    """For a server: from now on, every line that it or its workers print is a JSON record."""
    terminal.setFormatter(_JsonFormatter())
    terminal.setStream(stray_output.capture())
    # What would be printed at any log level, and never in the log file, has a handler of its own.
    console = logging.StreamHandler(terminal.stream)
    console.lock = terminal.lock  # the two share a stream
    console.setFormatter(_JsonFormatter())
    CONSOLE_LOG.addHandler(console)
    CONSOLE_LOG.setLevel(logging.INFO)
    CONSOLE_LOG.propagate = False


def configure_log(
    terminal: logging.Handler, path: Path | None, *, debug: bool, as_json: bool
) -> None:
    """Apply what the config and the flags say about the log."""
    if as_json:
        terminal.setFormatter(_JsonFormatter())
    if debug:
        terminal.setLevel(logging.DEBUG)
    else:
        for client in "httpx", "httpx2":  # they log each URL, with any secret in it
            logging.getLogger(client).setLevel(logging.WARNING)
    if debug or path:
        logging.getLogger().setLevel(logging.INFO)
        logging.getLogger("booster_core").setLevel(logging.DEBUG if debug else logging.INFO)
    if path:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = _FileHandler(path, encoding="utf-8")
        except OSError as error:
            problem = f"the log {path} cannot be written: {error.strerror}"
            raise InvalidSettings(problem, fix="name another with --log") from None
        with_time = _TextFormatter("%(asctime)s %(levelname)s: %(message)s")
        file.setFormatter(_JsonFormatter() if as_json else with_time)
        logging.getLogger().addHandler(file)


def log_requests(terminal: logging.Handler) -> None:
    """Log the server's line for each request, in place of the worker's line for each answer."""
    if terminal.level == logging.DEBUG:
        return
    logging.getLogger("booster_core._worker.generation").setLevel(logging.WARNING)
    if terminal.level == logging.WARNING:  # not --silent
        REQUEST_LOG.setLevel(logging.INFO)
        terminal.setLevel(logging.INFO)
        terminal.addFilter(lambda r: r.levelno > logging.INFO or r.name == REQUEST_LOG.name)
