"""Jobs and sessions as rows. Each public method is one transaction."""

import json
import time
from collections.abc import Callable, Coroutine, Mapping
from sqlite3 import Connection, Row
from typing import Any, Concatenate, ParamSpec, TypeVar

from booster_core import InvalidRequest, Message, NotFound, TooManyRequests

from ._database import Database
from ._options import Options
from ._requests import Posted, id_key

P = ParamSpec("P")
T = TypeVar("T")
Result = dict[str, Any]
"""How a job ended: `status`, `reason`, `output`, and what else `GET /jobs/ID` then shows."""

_SWEEP_ROWS = 200  # in one transaction, so that requests never wait long behind a sweep
_WINDOW = 16  # for a model that loads on demand
_RETRY_AFTER_S = 5
_UNSTARTED = "started IS NULL AND ended IS NULL"


def _transaction(
    method: Callable[Concatenate["Store", Connection, P], T],
) -> Callable[Concatenate["Store", P], Coroutine[None, None, T]]:
    async def call(store: "Store", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await store.database.run(lambda db: method(store, db, *args, **kwargs))

    return call


class Store:
    """A job has a `place` in its tenant's queue for its model, from when it may run to its end.

    Of a session's turns only the oldest has one, and the next then joins the back of the queue.
    """

    def __init__(self, database: Database, options: Options) -> None:
        self.database = database
        self._options = options
        self._deadline_s = options.deadline_s or float("inf")

    @_transaction
    def reopen(self, db: Connection) -> None:
        """An earlier server may have kept more sessions."""
        for (tenant,) in db.execute("SELECT tenant FROM tallies").fetchall():
            self._forget_sessions(db, tenant)

    @_transaction
    def check_room(self, db: Connection, tenant: str) -> None:
        self._check_room(db, tenant)

    @_transaction
    def add(self, db: Connection, tenant: str, job: Posted, queue: str) -> None:
        key, system = id_key(job.id), job.system
        if _first(db, "SELECT 1 FROM jobs WHERE tenant = ? AND key = ?", tenant, key):
            raise InvalidRequest(f"id: {job.id!r} is taken by another job; use a new one", "id")
        self._check_room(db, tenant)
        if job.session:
            # The system text is settled now, so that it outlives a turn that is stopped.
            db.execute(
                "INSERT INTO sessions (tenant, name, system) VALUES (?, ?, ?) "
                "ON CONFLICT (tenant, name) "
                "DO UPDATE SET idle_since = NULL, system = coalesce(excluded.system, system)",
                (tenant, job.session, system),
            )
            sql = "SELECT system FROM sessions WHERE tenant = ? AND name = ?"
            system = _first(db, sql, tenant, job.session)
        number = db.execute(
            "INSERT INTO jobs (tenant, key, id, session, queue, posted, settings, system, prompt) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                tenant,
                key,
                job.id,
                job.session,
                queue,
                time.time(),
                job.settings,
                system,
                job.prompt,
            ),
        ).lastrowid
        if job.session:
            self._advance(db, tenant, job.session)
        else:
            _enqueue(db, number)

    @_transaction
    def find(self, db: Connection, tenant: str, job_id: str) -> Row:
        sql = "SELECT number, id, session, prompt, result FROM jobs WHERE tenant = ? AND key = ?"
        job: Row | None = db.execute(sql, (tenant, id_key(job_id))).fetchone()
        if job is None:
            raise NotFound(
                f"there is no job {job_id[:100]!r}; "
                f"a job is kept for {self._options.retention_s:.10g} s after its end"
            )
        return job

    @_transaction
    def fronts(self, db: Connection, sequences: Mapping[str, int]) -> list[int]:
        """Of each tenant's queue for each model, as many first jobs as it has sequences."""
        numbers: list[int] = []
        tenant, queue, last_place = "", "", 2**63 - 1
        while following := db.execute(
            "SELECT tenant, queue FROM jobs WHERE place IS NOT NULL "
            "AND (tenant, queue, place) > (?, ?, ?) ORDER BY tenant, queue, place LIMIT 1",
            (tenant, queue, last_place),
        ).fetchone():
            tenant, queue = following
            front = db.execute(
                "SELECT number FROM jobs WHERE tenant = ? AND queue = ? AND place IS NOT NULL "
                "ORDER BY place LIMIT ?",
                (tenant, queue, sequences.get(queue) or _WINDOW),
            )
            numbers += (number for (number,) in front)
        return numbers

    @_transaction
    def load(self, db: Connection, number: int) -> tuple[Row, list[Message]] | None:
        """The job and what is kept of its session's history, or None if it has ended."""
        if not (job := _unended(db, number)):
            return None
        history = db.execute(
            "SELECT role, content FROM messages WHERE tenant = ?1 AND session = ?2 AND position >= "
            "(SELECT trimmed FROM sessions WHERE tenant = ?1 AND name = ?2) ORDER BY position",
            (job["tenant"], job["session"]),
        )
        return job, [Message(role=role, content=content) for role, content in history]

    @_transaction
    def start(self, db: Connection, number: int) -> bool:
        """Whether the job may go on. From now on the deadline cannot drop it."""
        job = _unended(db, number)
        if job and job["started"] is None:
            if job["posted"] + self._deadline_s <= time.time():
                self._drop(db, number)
                return False
            db.execute("UPDATE jobs SET started = ? WHERE number = ?", (time.time(), number))
        return job is not None

    @_transaction
    def end(self, db: Connection, number: int, result: Result) -> str | None:
        """End the job. If it had ended before, change nothing and return that status."""
        if before := _first(db, "SELECT result FROM jobs WHERE number = ?", number):
            return str(json.loads(before)["status"])
        self._end(db, number, result)
        return None

    @_transaction
    def sweep(self, db: Connection) -> tuple[bool, float]:
        """Drop late jobs and delete old ones. Returns if any was dropped, and when more are due."""
        now, retention_s = time.time(), self._options.retention_s
        sql = f"SELECT number FROM jobs WHERE {_UNSTARTED} AND posted <= ? ORDER BY posted LIMIT ?"
        late = db.execute(sql, (now - self._deadline_s, _SWEEP_ROWS)).fetchall()
        for (number,) in late:
            self._drop(db, number)
        db.execute(
            "DELETE FROM jobs WHERE number IN (SELECT number FROM jobs WHERE ended <= ? LIMIT ?)",
            (now - retention_s, _SWEEP_ROWS),
        )
        posted = _first(db, f"SELECT min(posted) FROM jobs WHERE {_UNSTARTED}") or now
        ended = _first(db, "SELECT min(ended) FROM jobs WHERE ended IS NOT NULL") or now
        return bool(late), min(posted + self._deadline_s, ended + retention_s)

    def _check_room(self, db: Connection, tenant: str) -> None:
        most = self._options.max_unfinished
        if (_first(db, "SELECT unfinished FROM tallies WHERE tenant = ?", tenant) or 0) >= most:
            raise TooManyRequests(
                f"a key may have at most {most} unfinished jobs; wait for one to end, "
                "or raise the server's frontends.jobs.max_unfinished",
                _RETRY_AFTER_S,
            )

    def _drop(self, db: Connection, number: int) -> None:
        error = f"the job had not started {self._deadline_s:.10g} s after it was posted"
        result = {"status": "stopped", "output": "", "reason": "deadline", "error": error}
        self._end(db, number, result)

    def _end(self, db: Connection, number: int, result: Result) -> None:
        job = _unended(db, number)
        db.execute(
            "UPDATE jobs SET place = NULL, ended = ?, result = ? WHERE number = ?",
            (time.time(), json.dumps(result, ensure_ascii=False), number),
        )
        if not (job and (session := job["session"])):
            return
        tenant = job["tenant"]
        if result["status"] == "finished":
            sql = "SELECT max(position) FROM messages WHERE tenant = ? AND session = ?"
            last = _first(db, sql, tenant, session)
            db.execute(
                "INSERT INTO messages "
                "VALUES (?1, ?2, ?3, 'user', ?4), (?1, ?2, ?3 + 1, 'assistant', ?5)",
                (tenant, session, 0 if last is None else last + 1, job["prompt"], result["output"]),
            )
            sql = "UPDATE sessions SET trimmed = trimmed + ? WHERE tenant = ? AND name = ?"
            db.execute(sql, (result["dropped_messages"], tenant, session))
        self._advance(db, tenant, session)

    def _advance(self, db: Connection, tenant: str, session: str) -> None:
        """Let the session's oldest turn run, or mark the session idle if it has none."""
        sql = "SELECT min(number) FROM jobs WHERE tenant = ? AND session = ? AND ended IS NULL"
        if turn := _first(db, sql, tenant, session):
            _enqueue(db, turn)
        else:
            sql = "UPDATE sessions SET idle_since = ? WHERE tenant = ? AND name = ?"
            db.execute(sql, (time.time(), tenant, session))
        self._forget_sessions(db, tenant)

    def _forget_sessions(self, db: Connection, tenant: str) -> None:
        if limit := self._options.max_sessions:
            held = _first(db, "SELECT sessions FROM tallies WHERE tenant = ?", tenant)
            db.execute(
                "DELETE FROM sessions WHERE rowid IN (SELECT rowid FROM sessions "
                "WHERE tenant = ? AND idle_since IS NOT NULL ORDER BY idle_since LIMIT ?)",
                (tenant, max(0, held - limit)),
            )


def _first(db: Connection, sql: str, *values: object) -> Any:
    """The first column of the first row, or None."""
    row = db.execute(sql, values).fetchone()
    return None if row is None else row[0]


def _unended(db: Connection, number: int) -> Row | None:
    sql = "SELECT * FROM jobs WHERE number = ? AND ended IS NULL"
    job: Row | None = db.execute(sql, (number,)).fetchone()
    return job


def _enqueue(db: Connection, number: int | None) -> None:
    db.execute(
        "UPDATE jobs SET place = (SELECT coalesce(max(place), 0) + 1 FROM jobs AS other "
        "WHERE other.tenant = jobs.tenant AND other.queue = jobs.queue AND place IS NOT NULL) "
        "WHERE number = ? AND place IS NULL",
        (number,),
    )
