-- What a job's encoded features take besides its `memory`, in bytes. They go to disk if there is no room.
ALTER TABLE jobs ADD COLUMN spillable BIGINT NOT NULL DEFAULT 0;

-- The datasets whose files a combined one reads.
CREATE TABLE dataset_parts (
    dataset TEXT NOT NULL,
    part TEXT NOT NULL,
    PRIMARY KEY (dataset, part)
);
CREATE INDEX dataset_parts_by_part ON dataset_parts (part);

-- A running import is alive until `lease_end`: milliseconds since 1970, by the database's clock.
CREATE TABLE imports (
    id TEXT PRIMARY KEY,
    url TEXT NOT NULL,
    status TEXT NOT NULL,
    created_at TEXT NOT NULL,
    finished_at TEXT,
    lease_end BIGINT NOT NULL,
    progress TEXT NOT NULL,
    dataset TEXT,
    error TEXT
);
