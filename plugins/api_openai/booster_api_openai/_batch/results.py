"""The two files that a batch writes: its results, and its errors.

The results file is only appended to, one answer on each line, so it is also the record from which
a later run resumes. A result's `id` holds its request's digest. A line that failed has no result,
and the next run tries it again, so each run writes the errors file anew.
"""

import codecs
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import filelock
from pydantic_core import from_json

from booster_core import BoosterError, InvalidSettings

from .._parsing import Json
from .backlog import Backlog
from .lines import BadLine, BatchRequest

_ID_PREFIX = "batch_req_booster_"
_LINE_START = f'{{"id":"{_ID_PREFIX}'.encode()
_OTHER_OUTPUT = "move it away, or name another file with --output"


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What a route answered to a request."""

    request: BatchRequest
    status: int
    request_id: str
    body: Json


@dataclass(frozen=True, kw_only=True)
class _Record:
    """A whole line that an earlier run wrote."""

    line: int
    custom_id: str | None
    digest: str
    is_answer: bool


class _Log:
    """A JSONL file that is appended to, and whose last line a kill may have left unfinished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: BinaryIO | None = None
        self._unfinished_at: int | None = None
        self._lacks_newline = False

    def read(self) -> Iterator[_Record]:
        """Yield the file's records, and refuse a file that has anything else. Nothing changes."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, raw in enumerate(file, 1):
                text = raw.removeprefix(codecs.BOM_UTF8).strip()
                if record := _parse_record(text, number):
                    self._lacks_newline = not raw.endswith(b"\n")
                    yield record
                elif _is_unfinished(raw, number):
                    self._unfinished_at = file.tell() - len(raw)
                elif text:
                    raise self.foreign(number)

    def foreign(self, line: int) -> InvalidSettings:
        cause = f"{self.path} exists, and its line {line} is not what `booster batch` writes there"
        return InvalidSettings(cause, fix=_OTHER_OUTPUT)

    def open(self) -> None:
        """Make the file if need be, and mend the end that `read` found."""
        self._file = self.path.open("ab")
        if self._unfinished_at is not None:
            self._file.truncate(self._unfinished_at)
        if self._lacks_newline:
            self._file.write(b"\n")

    def append(self, record: Json) -> None:
        # The JSON is ASCII, since some readers also end a line at U+2028 or U+0085.
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        with _explained(self.path):
            if not self._file:
                self.open()
            assert self._file
            self._file.write(line)
            self._file.flush()

    def close(self) -> None:
        if self._file:
            with _explained(self.path), self._file:
                self._file.flush()
                os.fsync(self._file.fileno())


class Results:
    """Writes what becomes of each line. Make one with `open_results`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.errors_path = path.parent / f"{path.stem}.errors{path.suffix}"
        self._answers = _Log(path)
        self._errors = _Log(self.errors_path)

    def resume(self, backlog: Backlog) -> None:
        """Mark what earlier runs answered. Both files are checked before either is changed."""
        with _explained(self.path):
            for record in self._answers.read():
                backlog.mark_answered(self._line_answered_by(record, backlog))
        with _explained(self.errors_path):
            old_errors = _Log(self.errors_path)
            for record in old_errors.read():
                if record.is_answer:
                    raise old_errors.foreign(record.line)
            self.errors_path.unlink(missing_ok=True)
        with _explained(self.path):
            self._answers.open()

    def add_reply(self, reply: Reply) -> None:
        record = {
            "id": _ID_PREFIX + reply.request.digest,
            "custom_id": reply.request.custom_id,
            "response": {
                "status_code": reply.status,
                "request_id": reply.request_id,
                "body": reply.body,
            },
            "error": None,
        }
        if reply.status == 200:
            self._answers.append(record)
        else:
            self._errors.append(record | {"line": reply.request.line})

    def add_bad_line(self, bad: BadLine) -> None:
        self._errors.append(
            {
                "id": f"{_ID_PREFIX}line_{bad.line}",
                "custom_id": bad.custom_id,
                "response": None,
                "error": {"code": "invalid_line", "message": bad.problem},
                "line": bad.line,
            }
        )

    def close(self) -> None:
        try:
            self._answers.close()
        finally:
            self._errors.close()

    def _line_answered_by(self, record: _Record, backlog: Backlog) -> int:
        if not record.is_answer or record.custom_id is None:
            raise self._answers.foreign(record.line)
        answers = f"line {record.line} of {self.path} answers {record.custom_id[:60]!r}"
        found = backlog.find(record.custom_id)
        if not found:
            raise InvalidSettings(
                f"{answers}, but the input has no such request",
                fix="put the request back, delete that result, or name another file with --output",
            )
        line, digest = found
        if digest != record.digest:
            raise InvalidSettings(
                f"{answers}, but line {line} of the input, or --model, has changed since",
                fix="delete that result to have it made again, or name another file with --output",
            )
        return line


@contextmanager
def open_results(path: Path) -> Iterator[Results]:
    """Lock the results file, so that no second run writes to it."""
    results = Results(path)
    with ExitStack() as stack:
        with _explained(path):
            for each in path, results.errors_path:
                if each.exists() and not each.is_file():
                    raise InvalidSettings(f"{each} is not a plain file; name one with --output")
            real = path.resolve()
            real.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(real.with_name(f".{real.name}.lock"), 0))
            except filelock.Timeout:
                raise InvalidSettings(
                    f"another `booster batch` is writing {path}",
                    fix="wait for it to end, or name another file with --output",
                ) from None
        stack.callback(results.close)
        yield results


def _parse_record(text: bytes, line: int) -> _Record | None:
    with suppress(ValueError):
        match from_json(text):
            case {"id": str(id_), "custom_id": str() | None as custom_id, "response": response}:
                if id_.startswith(_ID_PREFIX):
                    is_answer = isinstance(response, dict) and response.get("status_code") == 200
                    digest = id_.removeprefix(_ID_PREFIX)
                    return _Record(
                        line=line, custom_id=custom_id, digest=digest, is_answer=is_answer
                    )
    return None


def _is_unfinished(raw: bytes, line: int) -> bool:
    """Whether this is the start of a record whose writing was cut short."""
    # After a power failure, some file systems leave zeros where the last writes should be.
    written = raw.rstrip(b"\0")
    if not written:
        return line > 1
    return not written.endswith(b"\n") and _LINE_START.startswith(written[: len(_LINE_START)])


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BoosterError(
            f"{path} cannot be written ({error.strerror})",
            fix="check the free disk space and the permissions, and run the same command again",
        ) from None
