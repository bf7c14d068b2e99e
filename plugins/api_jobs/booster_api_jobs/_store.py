"""Keeps jobs and sessions in SQLite. Each public method of the Store is one transaction.

Each tenant has a queue for each model. A job has a `place` in that queue from when it may run until
it ends. Only a session's oldest turn has a place; when that turn ends, the next joins at the back.

A transaction that deletes text also adds the text's cache record to the `erased` table. The record
stays there until the Eraser has removed the other copies, so a crash cannot leave those behind.
"""

import json
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from sqlite3 import Connection, Row
from typing import Any, Concatenate, ParamSpec, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from booster_core import Float, Int, InvalidRequest, Message, NotFound, TooManyRequests

from ._database import Database
from ._listing import PageQuery, read_page
from ._requests import Job, cache_record, canonical_id

P = ParamSpec("P")
T = TypeVar("T")
Result = dict[str, Any]
"""How a job ended: `status`, `reason`, `output`, and what else `GET /jobs/ID` then shows."""

_SWEEP_ROWS = 200  # in one transaction, so that requests never wait long behind a sweep
_DEFAULT_SEQUENCES = 16  # assumed for a model that is not loaded yet
_RETRY_AFTER_S = 5
_MAX_INTEGER = 2**63 - 1
_UNSTARTED = "started IS NULL AND ended IS NULL"


class Options(BaseModel):
    """The settings under `frontends.jobs`, some of which are flags of `booster serve` too."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    deadline_s: Float | None = Field(default=None, ge=0)
    """A job that has not started this long after it was posted is dropped. Unset or 0 is never."""
    any_id: bool = False
    """Accept job ids that are not UUIDs."""
    max_sessions: Int | None = Field(default=None, ge=0, lt=2**63)
    """Sessions per key; the least recently used idle one is evicted. Unset or 0 is no limit."""
    max_unfinished: Int = Field(default=100_000, ge=1)
    """The most queued and running jobs that one key may have. More are refused."""
    retention_s: Float = Field(default=7 * 24 * 3600, gt=0)
    """How long a job is kept after it has ended."""


def _transaction(
    method: Callable[Concatenate["Store", Connection, P], T],
) -> Callable[Concatenate["Store", P], Coroutine[None, None, T]]:
    """Make a method async, and run it on the database's thread with the connection passed in."""

    async def call(store: "Store", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await store.database.run(lambda db: method(store, db, *args, **kwargs))

    return call


class Store:
    """The jobs and sessions of all tenants. A job's `number` is its row id."""

    def __init__(self, database: Database, options: Options) -> None:
        self.database = database
        self._options = options
        self._deadline_s = options.deadline_s or float("inf")

    @_transaction
    def apply_session_limit(self, db: Connection) -> None:
        """Apply `max_sessions` at the start, since an earlier server may have allowed more."""
        for (tenant,) in db.execute("SELECT tenant FROM tallies").fetchall():
            self._evict_sessions(db, tenant)

    @_transaction
    def add(self, db: Connection, tenant: str, job: Job, queue: str) -> None:
        key, system = canonical_id(job.id), job.system
        if _scalar(db, "SELECT 1 FROM jobs WHERE tenant = ? AND key = ?", tenant, key):
            raise InvalidRequest(f"id: {job.id!r} is taken by another job; use a new one", "id")
        self._check_quota(db, tenant)
        if job.session:
            # Store the system text now, so that later turns have it even if this one is stopped.
            db.execute(
                "INSERT INTO sessions (tenant, name, system) VALUES (?, ?, ?) "
                "ON CONFLICT (tenant, name) "
                "DO UPDATE SET idle_since = NULL, system = coalesce(excluded.system, system)",
                (tenant, job.session, system),
            )
            sql = "SELECT system FROM sessions WHERE tenant = ? AND name = ?"
            system = _scalar(db, sql, tenant, job.session)
        texts = job.settings, system, job.prompt, job.messages
        number = db.execute(
            "INSERT INTO jobs "
            "(tenant, key, id, session, queue, posted, settings, system, prompt, messages) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (tenant, key, job.id, job.session, queue, time.time(), *texts),
        ).lastrowid
        if job.session:
            self._advance_session(db, tenant, job.session)
        else:
            _enqueue(db, number)

    @_transaction
    def runnable(self, db: Connection, sequences: Mapping[str, int]) -> dict[int, str]:
        """Return the jobs that should be running, as a map from job number to tenant.

        These are the first jobs of each queue, as many as the queue's model has sequences.
        """
        tenants: dict[int, str] = {}
        tenant = queue = ""
        # Seek through the index from one queue to the next, so that no backlog is scanned.
        while following := db.execute(
            "SELECT tenant, queue FROM jobs WHERE place IS NOT NULL "
            "AND (tenant, queue, place) > (?, ?, ?) ORDER BY tenant, queue, place LIMIT 1",
            (tenant, queue, _MAX_INTEGER),
        ).fetchone():
            tenant, queue = following
            front = db.execute(
                "SELECT number FROM jobs WHERE tenant = ? AND queue = ? AND place IS NOT NULL "
                "ORDER BY place LIMIT ?",
                (tenant, queue, sequences.get(queue) or _DEFAULT_SEQUENCES),
            )
            tenants |= {number: tenant for (number,) in front}
        return tenants

    @_transaction
    def load(self, db: Connection, number: int) -> tuple[Row, list[Message]] | None:
        """Return the job and its session's untrimmed history, or None if the job has ended."""
        job = _unfinished_job(db, number)
        if not job:
            return None
        history = db.execute(
            "SELECT role, content FROM messages WHERE tenant = ?1 AND session = ?2 AND position >= "
            "(SELECT trimmed FROM sessions WHERE tenant = ?1 AND name = ?2) ORDER BY position",
            (job["tenant"], job["session"]),
        )
        return job, [Message(role=role, content=content) for role, content in history]

    @_transaction
    def page(self, db: Connection, tenant: str, query: PageQuery) -> tuple[list[Row], str | None]:
        return read_page(db, tenant, query)

    @_transaction
    def start(self, db: Connection, number: int) -> bool:
        """Mark the job as started, and return whether it may run. Its deadline ends here."""
        job = _unfinished_job(db, number)
        if job and job["started"] is None:
            if job["posted"] + self._deadline_s <= time.time():
                self._drop_late(db, number)
                return False
            db.execute("UPDATE jobs SET started = ? WHERE number = ?", (time.time(), number))
        return job is not None

    @_transaction
    def end(self, db: Connection, number: int, result: Result) -> str | None:
        """End the job. If it had ended before, change nothing and return that status."""
        if before := _scalar(db, "SELECT result FROM jobs WHERE number = ?", number):
            return str(json.loads(before)["status"])
        self._end(db, number, result)
        return None

    @_transaction
    def sweep(self, db: Connection) -> tuple[bool, float]:
        """Drop jobs that missed their deadline, and delete those past their retention.

        Returns whether any job was dropped, and the Unix time at which the next sweep is due.
        """
        now, retention_s = time.time(), self._options.retention_s
        sql = f"SELECT number FROM jobs WHERE {_UNSTARTED} AND posted <= ? ORDER BY posted LIMIT ?"
        late = db.execute(sql, (now - self._deadline_s, _SWEEP_ROWS)).fetchall()
        for (number,) in late:
            self._drop_late(db, number)
        sql = "SELECT number, tenant, key, session FROM jobs WHERE ended <= ? LIMIT ?"
        for job in db.execute(sql, (now - retention_s, _SWEEP_ROWS)).fetchall():
            if not _is_kept_by_session(db, job["number"]):
                _note_erased(db, job["tenant"], session=job["session"], key=job["key"])
            db.execute("DELETE FROM jobs WHERE number = ?", (job["number"],))
        posted = _scalar(db, f"SELECT min(posted) FROM jobs WHERE {_UNSTARTED}") or now
        ended = _scalar(db, "SELECT min(ended) FROM jobs WHERE ended IS NOT NULL") or now
        return bool(late), min(posted + self._deadline_s, ended + retention_s)

    @_transaction
    def erase_job(self, db: Connection, tenant: str, job_id: str) -> list[int]:
        """Delete a job and its turn. Returns the jobs that may be running with its text."""
        job = self._find(db, tenant, job_id)
        number, session = job["number"], job["session"]
        was_in_history = db.execute("DELETE FROM messages WHERE job = ?", (number,)).rowcount > 0
        db.execute("DELETE FROM jobs WHERE number = ?", (number,))
        _note_erased(db, tenant, session=session, key=canonical_id(job_id))
        if session and job["result"] is None:
            self._advance_session(db, tenant, session)
        if was_in_history and (turn := _oldest_turn(db, tenant, session)):
            return [number, turn]
        return [number]

    @_transaction
    def erase_session(self, db: Connection, tenant: str, name: str) -> list[int]:
        """Delete a session and all its jobs. Returns the job that may be running, if any."""
        turn = _oldest_turn(db, tenant, name)
        deleted = 0
        for sql in (
            "DELETE FROM sessions WHERE tenant = ? AND name = ?",
            # Two statements, because ended and unfinished jobs are in different partial indexes.
            "DELETE FROM jobs WHERE tenant = ? AND session = ? AND ended IS NULL",
            "DELETE FROM jobs WHERE tenant = ? AND session = ? AND ended IS NOT NULL",
        ):
            deleted += db.execute(sql, (tenant, name)).rowcount
        if not deleted:
            raise NotFound(f"there is no session {name[:100]!r}")
        _note_erased(db, tenant, session=name)
        return [turn] if turn else []

    @_transaction
    def erased(self, db: Connection) -> dict[int, str]:
        """Return the cache records of deleted text that may still have copies, by row id."""
        return dict(db.execute("SELECT number, record FROM erased"))

    @_transaction
    def clear_erased(self, db: Connection, last_number: int) -> None:
        db.execute("DELETE FROM erased WHERE number <= ?", (last_number,))

    @_transaction
    def track_revoked(self, db: Connection, revoked: Collection[str]) -> bool:
        """Record when each of these tenants lost its key, and that all other tenants have one.

        A tenant's jobs are stopped after `retention_s` without a key, as they would otherwise never
        expire. Returns whether any job was stopped.
        """
        now, retention_s = time.time(), self._options.retention_s
        since = dict(db.execute("SELECT tenant, since FROM revoked"))
        for tenant in since.keys() - revoked:
            db.execute("DELETE FROM revoked WHERE tenant = ?", (tenant,))
        error = f"the job's key had been revoked for {retention_s:.10g} s"
        result = {"status": "stopped", "output": "", "reason": "revoked", "error": error}
        stopped = False
        for tenant in revoked:
            if tenant not in since:
                db.execute("INSERT INTO revoked VALUES (?, ?)", (tenant, now))
            elif since[tenant] + retention_s <= now:
                sql = "SELECT number FROM jobs WHERE tenant = ? AND ended IS NULL LIMIT ?"
                for (number,) in db.execute(sql, (tenant, _SWEEP_ROWS)).fetchall():
                    self._end(db, number, result)
                    stopped = True
        return stopped

    def _find(self, db: Connection, tenant: str, job_id: str) -> Row:
        columns = "number, id, session, prompt, messages, result"
        sql = f"SELECT {columns} FROM jobs WHERE tenant = ? AND key = ?"
        job: Row | None = db.execute(sql, (tenant, canonical_id(job_id))).fetchone()
        if job is None:
            raise NotFound(
                f"there is no job {job_id[:100]!r}; "
                f"a job is kept for {self._options.retention_s:.10g} s after its end"
            )
        return job

    def _check_quota(self, db: Connection, tenant: str) -> None:
        limit = self._options.max_unfinished
        if (_scalar(db, "SELECT unfinished FROM tallies WHERE tenant = ?", tenant) or 0) >= limit:
            raise TooManyRequests(
                f"a key may have at most {limit} unfinished jobs; wait for one to end, "
                "or raise the server's frontends.jobs.max_unfinished",
                _RETRY_AFTER_S,
            )

    # These two are steps of other transactions, and also transactions of their own.
    find = _transaction(_find)
    check_quota = _transaction(_check_quota)

    def _drop_late(self, db: Connection, number: int) -> None:
        error = f"the job had not started {self._deadline_s:.10g} s after it was posted"
        result = {"status": "stopped", "output": "", "reason": "deadline", "error": error}
        self._end(db, number, result)

    def _end(self, db: Connection, number: int, result: Result) -> None:
        job = _unfinished_job(db, number)
        db.execute(
            "UPDATE jobs SET place = NULL, ended = ?, result = ? WHERE number = ?",
            (time.time(), json.dumps(result, ensure_ascii=False), number),
        )
        if job and job["session"]:
            if result["status"] == "finished":
                _append_turn(db, job, result)
            self._advance_session(db, job["tenant"], job["session"])

    def _advance_session(self, db: Connection, tenant: str, session: str) -> None:
        """Let the session's oldest turn run, or mark the session idle if it has none."""
        if turn := _oldest_turn(db, tenant, session):
            _enqueue(db, turn)
        else:
            sql = "UPDATE sessions SET idle_since = ? WHERE tenant = ? AND name = ?"
            db.execute(sql, (time.time(), tenant, session))
        self._evict_sessions(db, tenant)

    def _evict_sessions(self, db: Connection, tenant: str) -> None:
        if limit := self._options.max_sessions:
            count = _scalar(db, "SELECT sessions FROM tallies WHERE tenant = ?", tenant)
            oldest = db.execute(
                "SELECT name FROM sessions WHERE tenant = ? AND idle_since IS NOT NULL "
                "ORDER BY idle_since LIMIT ?",
                (tenant, max(0, count - limit)),
            )
            for (name,) in oldest.fetchall():
                db.execute("DELETE FROM sessions WHERE tenant = ? AND name = ?", (tenant, name))
                _note_erased(db, tenant, session=name)


def _scalar(db: Connection, sql: str, *values: object) -> Any:
    """Return the first column of the query's first row, or None if there is no row."""
    row = db.execute(sql, values).fetchone()
    return None if row is None else row[0]


def _unfinished_job(db: Connection, number: int) -> Row | None:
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


def _oldest_turn(db: Connection, tenant: str, session: str) -> int | None:
    """Return the number of the session's job that is running, or that runs next."""
    sql = "SELECT min(number) FROM jobs WHERE tenant = ? AND session = ? AND ended IS NULL"
    number: int | None = _scalar(db, sql, tenant, session)
    return number


def _append_turn(db: Connection, job: Row, result: Result) -> None:
    """Add a finished job to its session's history, and record which messages it trimmed."""
    tenant, session = job["tenant"], job["session"]
    trimmed = _scalar(
        db, "SELECT trimmed FROM sessions WHERE tenant = ? AND name = ?", tenant, session
    )
    # Erased turns leave gaps among the positions, and the last one may be gone.
    sent = "FROM messages WHERE tenant = ? AND session = ? AND position >= ?"
    last = _scalar(db, f"SELECT max(position) {sent}", tenant, session, trimmed)
    position = trimmed if last is None else last + 1
    if dropped := result["dropped_messages"]:
        sql = f"SELECT position {sent} ORDER BY position LIMIT 1 OFFSET ?"
        first_kept = _scalar(db, sql, tenant, session, trimmed, dropped)
        db.execute(
            "UPDATE sessions SET trimmed = ? WHERE tenant = ? AND name = ?",
            (position if first_kept is None else first_kept, tenant, session),
        )
    db.execute(
        "INSERT INTO messages (tenant, session, position, role, job, content) "
        "VALUES (?1, ?2, ?3, 'user', ?4, ?5), (?1, ?2, ?3 + 1, 'assistant', ?4, ?6)",
        (tenant, session, position, job["number"], job["prompt"], result["output"]),
    )


def _is_kept_by_session(db: Connection, number: int) -> bool:
    """Whether a session still holds all of the job's text, so that the text may stay cached."""
    sql = (
        "SELECT 1 FROM jobs JOIN messages ON job = number "
        "JOIN sessions ON (sessions.tenant, name) = (jobs.tenant, jobs.session) "
        "WHERE number = ? AND (jobs.system IS NULL OR jobs.system = sessions.system)"
    )
    return _scalar(db, sql, number) is not None


def _note_erased(db: Connection, tenant: str, *, session: str | None, key: str = "") -> None:
    record = cache_record(tenant, session=session, key=key)
    db.execute("INSERT INTO erased (record) VALUES (?)", (record,))
