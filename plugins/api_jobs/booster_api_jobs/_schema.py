"""The tables, and the way to them from each older format."""

VERSION = 2

# The partial indexes and the tallies keep each query's cost apart from the backlog and from the
# ended jobs.
_TABLES = """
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
CREATE TABLE sessions (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    idle_since REAL,
    trimmed INTEGER NOT NULL DEFAULT 0,
    system TEXT,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX sessions_by_idle_since ON sessions (tenant, idle_since) WHERE idle_since IS NOT NULL;
CREATE TABLE messages (
    tenant TEXT NOT NULL,
    session TEXT NOT NULL,
    position INTEGER NOT NULL,
    role TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (tenant, session, position),
    FOREIGN KEY (tenant, session) REFERENCES sessions ON DELETE CASCADE
);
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

# SQLite cannot change a table's keys, so the rows are copied. They had no tenant.
_FROM_1 = f"""
DROP INDEX jobs_by_place;
DROP INDEX jobs_by_session;
DROP INDEX jobs_by_posted;
DROP INDEX jobs_by_ended;
DROP INDEX sessions_by_idle_since;
ALTER TABLE jobs RENAME TO old_jobs;
ALTER TABLE sessions RENAME TO old_sessions;
ALTER TABLE messages RENAME TO old_messages;
{_TABLES}
INSERT INTO jobs SELECT number, '', key, id, session, queue, place, posted, started, ended,
    settings, system, prompt, result FROM old_jobs;
INSERT INTO sessions SELECT '', name, idle_since, trimmed, system FROM old_sessions;
INSERT INTO messages SELECT '', session, position, role, content FROM old_messages;
DROP TABLE old_messages;
DROP TABLE old_sessions;
DROP TABLE old_jobs;
"""


def upgrade_script(version: int) -> str:
    """One transaction, from that format to today's. An empty file has format 0."""
    return f"BEGIN; {(_TABLES, _FROM_1)[version]} PRAGMA user_version={VERSION}; COMMIT;"
