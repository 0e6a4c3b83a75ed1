-- What a version has served in one hour or day, which is `length` milliseconds from `start`, as counts in JSON.
CREATE TABLE traffic (
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    length BIGINT NOT NULL,
    start BIGINT NOT NULL,
    tally TEXT NOT NULL,
    PRIMARY KEY (name, version, length, start),
    FOREIGN KEY (name, version) REFERENCES versions (name, version) ON DELETE CASCADE
);
CREATE INDEX traffic_by_age ON traffic (length, start);

-- A log that is deleted and turned on again has a new id, so that rows of the old one cannot land in it.
CREATE TABLE logs (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE REFERENCES models (name),
    key_column TEXT NOT NULL,
    settings TEXT NOT NULL,
    created_at TEXT NOT NULL,
    last_sequence BIGINT NOT NULL,
    dropped BIGINT NOT NULL
);

-- `sequence` is the order in which a log's files were stored. Times are milliseconds since 1970.
CREATE TABLE log_files (
    id TEXT PRIMARY KEY,
    log TEXT NOT NULL REFERENCES logs (id),
    content TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    first_time BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    row_count BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    checksum BIGINT NOT NULL,
    plain_bytes BIGINT NOT NULL
);
CREATE INDEX log_files_in_order ON log_files (log, content, sequence);
