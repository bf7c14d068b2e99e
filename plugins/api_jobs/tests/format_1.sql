-- A database of format 1, as servers have written it. Every later version must open it.
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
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
    result TEXT
);
CREATE INDEX jobs_by_place ON jobs (queue, place) WHERE place IS NOT NULL;
CREATE INDEX jobs_by_session ON jobs (session, number) WHERE ended IS NULL;
CREATE INDEX jobs_by_posted ON jobs (posted) WHERE started IS NULL AND ended IS NULL;
CREATE INDEX jobs_by_ended ON jobs (ended) WHERE ended IS NOT NULL;
CREATE TABLE sessions (
    name TEXT PRIMARY KEY NOT NULL,
    idle_since REAL,
    trimmed INTEGER NOT NULL DEFAULT 0,
    system TEXT
);
CREATE INDEX sessions_by_idle_since ON sessions (idle_since) WHERE idle_since IS NOT NULL;
CREATE TABLE messages (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    role TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (session, position)
);
INSERT INTO jobs VALUES (
    1, '11111111-1111-4111-8111-111111111111', '11111111-1111-4111-8111-111111111111',
    'chat', 'tiny', NULL, 1790000000.0, 1790000000.1, 1790000001.0,
    '{"sampling": {}}', 'Be brief.', 'Hi',
    '{"status": "finished", "output": "Hello.", "model": "tiny", "dropped_messages": 0,
      "reason": "stop", "usage": {"prompt_tokens": 37, "cached_tokens": 0, "output_tokens": 7,
      "queue_s": 0.1, "prompt_s": 0.2, "output_s": 0.7}}'
), (
    2, '22222222-2222-4222-8222-222222222222', '22222222-2222-4222-8222-222222222222',
    'chat', 'tiny', 1, 1790000002.0, NULL, NULL,
    '{"max_tokens": 4, "sampling": {"temperature": 0.0}}', 'Be brief.', 'And now?', NULL
);
INSERT INTO sessions VALUES ('chat', NULL, 2, 'Be brief.');
INSERT INTO messages VALUES
    ('chat', 0, 'user', 'This was trimmed.'), ('chat', 1, 'assistant', 'So was this.'),
    ('chat', 2, 'user', 'Hi'), ('chat', 3, 'assistant', 'Hello.');
PRAGMA user_version = 1;
