"""Keeps a file's requests in a temporary SQLite database, which sorts them on disk.

So memory does not grow with the file, and editing the file does not disturb a run. SQLite deletes
the database however the process ends.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from booster_core import BoosterError, Task

from .._parsing import Json
from .lines import TASKS, BadLine, BatchRequest

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE requests (
    line INTEGER PRIMARY KEY,
    custom_id TEXT NOT NULL UNIQUE,
    digest TEXT NOT NULL,
    url TEXT NOT NULL,
    task TEXT NOT NULL,
    model TEXT NOT NULL,
    sort_key BLOB NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX requests_by_model ON requests (task, model);
CREATE TABLE answered (line INTEGER PRIMARY KEY);
CREATE VIEW unanswered AS SELECT * FROM requests WHERE line NOT IN answered;
CREATE TABLE bad_lines (line INTEGER PRIMARY KEY, custom_id TEXT, problem TEXT NOT NULL);
"""
# The fields that make up a prompt, in about the order in which a chat template writes them.
_PROMPT_FIELDS = ("tools", "functions", "instructions", "messages", "input", "prompt")
_KEY_START_BYTES = 256
_BLOCKS_PER_OFFSET = 32  # so the key tells a shared length to within about 3%


class Wanted(NamedTuple):
    """The kind of model that some lines need, and the name that they give. That may be empty."""

    task: Task
    model: str


class Backlog:
    """The lines of the input file, and which of them earlier runs have answered."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.executescript(_TABLES)

    def add(self, entry: BatchRequest | BadLine) -> None:
        """Add a line. A request that repeats an earlier one's `custom_id` is a bad line."""
        if isinstance(entry, BadLine):
            problem = entry.problem
        elif earlier := self.find(entry.custom_id):
            problem = f"custom_id: line {earlier[0]} has the same; give each line its own"
        else:
            self._add_request(entry)
            return
        row = entry.line, entry.custom_id, problem
        self._db.execute("INSERT INTO bad_lines VALUES (?, ?, ?)", row)

    def find(self, custom_id: str) -> tuple[int, str] | None:
        """The line and the digest of the request that has this id."""
        sql = "SELECT line, digest FROM requests WHERE custom_id = ?"
        found: tuple[int, str] | None = self._db.execute(sql, (custom_id,)).fetchone()
        return found

    def mark_answered(self, line: int) -> None:
        self._db.execute("INSERT OR IGNORE INTO answered VALUES (?)", (line,))

    def count_lines(self) -> int:
        sql = "SELECT (SELECT count(*) FROM requests) + (SELECT count(*) FROM bad_lines)"
        return int(self._db.execute(sql).fetchone()[0])

    def count_answered(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM answered").fetchone()[0])

    def bad_lines(self) -> Iterator[BadLine]:
        for line, custom_id, problem in self._db.execute("SELECT * FROM bad_lines ORDER BY line"):
            yield BadLine(line=line, custom_id=custom_id, problem=problem)

    def wanted_models(self) -> list[Wanted]:
        """What the unanswered requests ask for, in the order of first mention."""
        sql = "SELECT task, model FROM unanswered GROUP BY task, model ORDER BY min(line)"
        return [Wanted(*row) for row in self._db.execute(sql)]

    def unanswered(self, task: Task, models: Sequence[str], *, sort: bool) -> Iterator[int]:
        """The lines that ask for any of these names of a model, in the order in which to run them.

        With `sort`, the requests that share a prefix are next to each other.
        """
        sql = (
            "SELECT line FROM unanswered "
            "WHERE task = ? AND model IN (SELECT value FROM json_each(?)) "
            f"ORDER BY {'sort_key, line' if sort else 'line'}"
        )
        return (line for (line,) in self._db.execute(sql, (task, json.dumps(models))))

    def request(self, line: int) -> BatchRequest:
        sql = "SELECT custom_id, url, body, digest FROM requests WHERE line = ?"
        custom_id, url, body, digest = self._db.execute(sql, (line,)).fetchone()
        return BatchRequest(
            line=line, custom_id=custom_id, url=url, body=json.loads(body), digest=digest
        )

    def _add_request(self, request: BatchRequest) -> None:
        task = TASKS[request.url]
        name = request.body.get("model")
        model = name if isinstance(name, str) and name != "default" else ""
        # Only a model that generates has a prefix cache.
        sort_key = _sort_key(request.body) if task == "generate" else b""
        body = json.dumps(request.body, ensure_ascii=False)
        row = request.line, request.custom_id, request.digest, request.url, task, model
        self._db.execute(
            "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, sort_key, body)
        )


def _sort_key(body: Json) -> bytes:
    """A short key that two requests share for about as far as they share their prompts.

    SQLite holds many keys in memory as it sorts, so the key cannot be the whole prompt. It is the
    prompt's start, and then a checksum of each further block. Blocks grow with their offset.
    """
    parts = [body.get(field) for field in _PROMPT_FIELDS]
    prompt = json.dumps(parts, sort_keys=True, ensure_ascii=False).encode()
    key = bytearray(prompt[:_KEY_START_BYTES])
    start = _KEY_START_BYTES
    while start < len(prompt):
        end = start + start // _BLOCKS_PER_OFFSET
        key += zlib.crc32(prompt[start:end]).to_bytes(4)
        start = end
    return bytes(key)


@contextmanager
def open_backlog() -> Iterator[Backlog]:
    try:
        with closing(sqlite3.connect("")) as db:  # the empty name asks for a temporary file
            yield Backlog(db)
    except sqlite3.OperationalError as error:
        raise BoosterError(
            f"the requests cannot be kept in a temporary file ({error})",
            fix="set TMPDIR to a folder with room for a copy of the input",
        ) from None
