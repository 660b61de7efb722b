-- A ledger as schema version 1 wrote it. Every later release must open this: never edit it.
PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
PRAGMA application_id = 1346532716;
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    purpose TEXT,
    input_price TEXT,
    output_price TEXT,
    cache_read_price TEXT,
    cache_write_price TEXT
);
CREATE INDEX series_by_model ON series (provider, model);
CREATE TABLE calls (
    series INTEGER NOT NULL REFERENCES series,
    started_ms INTEGER NOT NULL,
    run INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    code TEXT,
    duration_ms INTEGER,
    first_token_ms INTEGER,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cache_read_tokens INTEGER,
    cache_write_tokens INTEGER,
    reasoning_tokens INTEGER,
    total_tokens INTEGER,
    PRIMARY KEY (series, started_ms, run, serial)
) WITHOUT ROWID;
INSERT INTO series VALUES
    (1, 'dsh-native:my%20gateway', 'large', NULL, '3', '15', '0.3', NULL),
    (2, 'dsh-native:my%20gateway', 'large', 'session-title', '1.5', '7.5', NULL, NULL),
    (3, 'dsh-native:local', 'small', NULL, NULL, NULL, NULL, NULL);
INSERT INTO calls VALUES
    (1, 1780000000000, 71, 0, 'succeeded', NULL, 2400, 310, 1000, 400, 3000, NULL, 150, 4400),
    (1, 1780000060000, 71, 1, 'failed', 'RATE_LIMIT', 90, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
    (1, 1780000120000, 71, 2, 'cancelled', NULL, 800, 290, NULL, NULL, NULL, NULL, NULL, NULL),
    (2, 1780000180000, 71, 3, 'succeeded', NULL, 700, 250, 250, 50, NULL, NULL, NULL, NULL),
    (3, 1780090000000, 72, 0, 'failed', 'INTERRUPTED', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
