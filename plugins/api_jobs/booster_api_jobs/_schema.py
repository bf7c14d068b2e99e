"""Defines the database's tables, and the migrations from each older format."""

from booster_core import SqliteFile

VERSION = 3
PADDED = ("jobs", "sessions", "messages")

# The partial indexes and the counters in `tallies` keep each query's cost independent of the number
# of jobs. Columns with users' text must follow the padding, or deleting a row could leave a copy.
_TABLES = f"""
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    id TEXT NOT NULL,
    session TEXT,
    queue TEXT NOT NULL,
    place INTEGER,
    posted REAL NOT NULL,
    started REAL,
    ended REAL,
    {SqliteFile.PADDING},
    settings TEXT NOT NULL,
    system TEXT,
    prompt TEXT NOT NULL,
    result TEXT,
    UNIQUE (tenant, key)
);
CREATE INDEX jobs_by_place ON jobs (tenant, queue, place) WHERE place IS NOT NULL;
CREATE INDEX jobs_by_session ON jobs (tenant, session, number) WHERE ended IS NULL;
CREATE INDEX jobs_by_posted ON jobs (posted) WHERE started IS NULL AND ended IS NULL;
CREATE INDEX jobs_by_ended ON jobs (ended) WHERE ended IS NOT NULL;
CREATE INDEX ended_jobs_by_session ON jobs (tenant, session)
    WHERE ended IS NOT NULL AND session IS NOT NULL;
CREATE TABLE sessions (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    idle_since REAL,
    trimmed INTEGER NOT NULL DEFAULT 0,
    {SqliteFile.PADDING},
    system TEXT,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX sessions_by_idle_since ON sessions (tenant, idle_since) WHERE idle_since IS NOT NULL;
CREATE TABLE messages (
    tenant TEXT NOT NULL,
    session TEXT NOT NULL,
    position INTEGER NOT NULL,
    role TEXT NOT NULL,
    job INTEGER,
    {SqliteFile.PADDING},
    content TEXT NOT NULL,
    PRIMARY KEY (tenant, session, position),
    FOREIGN KEY (tenant, session) REFERENCES sessions ON DELETE CASCADE
);
CREATE INDEX messages_by_job ON messages (job);
CREATE TABLE erased (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE revoked (tenant TEXT PRIMARY KEY NOT NULL, since REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE tallies (
    tenant TEXT PRIMARY KEY NOT NULL,
    unfinished INTEGER NOT NULL DEFAULT 0,
    sessions INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TRIGGER job_added AFTER INSERT ON jobs WHEN new.ended IS NULL BEGIN
    INSERT INTO tallies (tenant, unfinished) VALUES (new.tenant, 1)
    ON CONFLICT (tenant) DO UPDATE SET unfinished = unfinished + 1;
END;
CREATE TRIGGER job_ended AFTER UPDATE OF ended ON jobs WHEN old.ended IS NULL BEGIN
    UPDATE tallies SET unfinished = unfinished - 1 WHERE tenant = old.tenant;
END;
CREATE TRIGGER job_deleted AFTER DELETE ON jobs WHEN old.ended IS NULL BEGIN
    UPDATE tallies SET unfinished = unfinished - 1 WHERE tenant = old.tenant;
END;
CREATE TRIGGER session_added AFTER INSERT ON sessions BEGIN
    INSERT INTO tallies (tenant, sessions) VALUES (new.tenant, 1)
    ON CONFLICT (tenant) DO UPDATE SET sessions = sessions + 1;
END;
CREATE TRIGGER session_deleted AFTER DELETE ON sessions BEGIN
    UPDATE tallies SET sessions = sessions - 1 WHERE tenant = old.tenant;
END;
"""

_DROP_TALLIES = """
DROP TRIGGER job_added;
DROP TRIGGER job_ended;
DROP TRIGGER job_deleted;
DROP TRIGGER session_added;
DROP TRIGGER session_deleted;
DROP TABLE tallies;
"""

# Before format 3, a message did not name its job. Turns finish in order and jobs expire in order,
# so a session's last two messages belong to its last finished job, and so on backwards.
_LINK_MESSAGES = """
CREATE TABLE links (message INTEGER PRIMARY KEY, job INTEGER);
INSERT INTO links SELECT message, number FROM (
    SELECT rowid AS message, {tenant} AS tenant, session,
        (row_number() OVER (PARTITION BY {tenant}, session ORDER BY position DESC) + 1) / 2 AS turn
    FROM old_messages
) JOIN (
    SELECT number, tenant, session,
        row_number() OVER (PARTITION BY tenant, session ORDER BY number DESC) AS turn
    FROM jobs WHERE session IS NOT NULL AND json_extract(result, '$.status') = 'finished'
) USING (tenant, session, turn);
"""


def upgrade_script(version: int) -> str:
    """Return the SQL that upgrades a file in one transaction. An empty file has format 0."""
    steps = {
        0: _TABLES,
        1: _rebuild_tables(tenant="''"),
        2: _DROP_TALLIES + _rebuild_tables(tenant="tenant"),
    }[version]
    return f"BEGIN; {steps} PRAGMA user_version={VERSION}; COMMIT;"


def _rebuild_tables(*, tenant: str) -> str:
    """SQLite cannot change a table's keys or the order of its columns, so the rows are copied.

    `tenant` is the SQL for an old row's tenant. Format 1 had none.
    """
    job_columns = (
        "key, id, session, queue, place, posted, started, ended, settings, system, prompt, result"
    )
    return f"""
DROP INDEX jobs_by_place;
DROP INDEX jobs_by_session;
DROP INDEX jobs_by_posted;
DROP INDEX jobs_by_ended;
DROP INDEX sessions_by_idle_since;
ALTER TABLE jobs RENAME TO old_jobs;
ALTER TABLE sessions RENAME TO old_sessions;
ALTER TABLE messages RENAME TO old_messages;
{_TABLES}
INSERT INTO jobs (number, tenant, {job_columns})
    SELECT number, {tenant}, {job_columns} FROM old_jobs;
INSERT INTO sessions (tenant, name, idle_since, trimmed, system)
    SELECT {tenant}, name, idle_since, trimmed, system FROM old_sessions;
{_LINK_MESSAGES.format(tenant=tenant)}
INSERT INTO messages (tenant, session, position, role, job, content)
    SELECT {tenant}, session, position, role, job, content
    FROM old_messages LEFT JOIN links ON message = old_messages.rowid;
DROP TABLE links;
DROP TABLE old_messages;
DROP TABLE old_sessions;
DROP TABLE old_jobs;
"""
