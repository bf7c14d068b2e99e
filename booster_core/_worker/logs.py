"""A worker's log goes to the Engine's process, whose handlers decide what becomes of it."""

import logging

from .pipe import Pipe
from .protocol import LOG_ID


class _Forwarder(logging.Handler):
    def __init__(self, pipe: Pipe) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        self._pipe.send([(LOG_ID, (record.name, record.levelno, self.format(record)))])


def forward_logs(pipe: Pipe, level: int) -> None:
    logging.basicConfig(level=level, format="%(message)s", handlers=[_Forwarder(pipe)])
