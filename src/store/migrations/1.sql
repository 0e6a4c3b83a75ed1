-- Has a row once the folder has been opened, which tells a new database from one that was lost.
CREATE TABLE folder (created_at TEXT NOT NULL);

CREATE TABLE datasets (
    id TEXT PRIMARY KEY,
    name TEXT,
    created_at TEXT NOT NULL,
    row_count BIGINT NOT NULL,
    column_count BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    checksum BIGINT NOT NULL,
    description TEXT NOT NULL
);

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    status TEXT NOT NULL,
    dataset TEXT NOT NULL,
    validation_dataset TEXT,
    attempts BIGINT NOT NULL,
    model TEXT,
    created_at TEXT NOT NULL,
    started_at TEXT,
    finished_at TEXT,
    spec TEXT NOT NULL,
    progress TEXT,
    error TEXT
);
CREATE INDEX jobs_by_status ON jobs (status, id);

-- A row outlives the model's versions, so that no number is used twice.
CREATE TABLE models (
    name TEXT PRIMARY KEY,
    last_version BIGINT NOT NULL
);

CREATE TABLE versions (
    name TEXT NOT NULL REFERENCES models (name),
    version BIGINT NOT NULL,
    file TEXT NOT NULL,
    checksum BIGINT NOT NULL,
    job TEXT,
    created_at TEXT NOT NULL,
    summary TEXT NOT NULL,
    PRIMARY KEY (name, version)
);

CREATE TABLE aliases (
    name TEXT NOT NULL,
    alias TEXT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (name, alias),
    FOREIGN KEY (name, version) REFERENCES versions (name, version)
);
