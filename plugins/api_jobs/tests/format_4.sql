-- A database of format 4, as servers have written it. Every later version must open it.
PRAGMA page_size = 1024;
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
    padding BLOB NOT NULL DEFAULT (zeroblob(1024)),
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
    padding BLOB NOT NULL DEFAULT (zeroblob(1024)),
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
    padding BLOB NOT NULL DEFAULT (zeroblob(1024)),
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
ALTER TABLE jobs ADD COLUMN messages TEXT;
CREATE INDEX listed_jobs ON jobs (tenant, posted, key);
CREATE INDEX listed_unfinished_jobs ON jobs (tenant, posted, key) WHERE ended IS NULL;
CREATE INDEX listed_turns ON jobs (tenant, session, posted, key) WHERE session IS NOT NULL;
INSERT INTO jobs VALUES (
    1, 'a', '11111111-1111-4111-8111-111111111111', '11111111-1111-4111-8111-111111111111',
    'chat', 'tiny', NULL, 1790000000.0, 1790000000.1, 1790000001.0, zeroblob(1024),
    '{"sampling": {}}', 'Be brief.', 'Hi',
    '{"status": "finished", "output": "Hello.", "model": "tiny", "dropped_messages": 0,
      "reason": "stop", "usage": {"prompt_tokens": 37, "cached_tokens": 0, "output_tokens": 7,
      "queue_s": 0.1, "prompt_s": 0.2, "output_s": 0.7, "reasoning_tokens": 0}}',
    NULL
), (
    2, 'a', '22222222-2222-4222-8222-222222222222', '22222222-2222-4222-8222-222222222222',
    'chat', 'tiny', 1, 1790000002.0, NULL, NULL, zeroblob(1024),
    '{"max_tokens": 4, "sampling": {"temperature": 0.0}}', 'Be brief.', 'And now?', NULL, NULL
), (
    3, 'a', '33333333-3333-4333-8333-333333333333', '33333333-3333-4333-8333-333333333333',
    NULL, 'tiny', 2, 1790000003.0, NULL, NULL, zeroblob(1024),
    '{"max_tokens": 4, "sampling": {"temperature": 0.0}}', NULL, '', NULL,
    '[{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Hi"}]'
);
INSERT INTO sessions (tenant, name, idle_since, trimmed, system) VALUES
    ('a', 'chat', NULL, 2, 'Be brief.'), ('', 'chat', 1790000000.0, 0, NULL);
INSERT INTO messages (tenant, session, position, role, job, content) VALUES
    ('a', 'chat', 0, 'user', NULL, 'This was trimmed.'),
    ('a', 'chat', 1, 'assistant', NULL, 'So was this.'),
    ('a', 'chat', 2, 'user', 1, 'Hi'), ('a', 'chat', 3, 'assistant', 1, 'Hello.'),
    ('', 'chat', 0, 'user', NULL, 'This is another key''s.'),
    ('', 'chat', 1, 'assistant', NULL, 'So it is.');
INSERT INTO erased VALUES (1, 'jobs/00000000000000000000000000000000');
INSERT INTO revoked VALUES ('b', 1790000000.0);
PRAGMA user_version = 4;
