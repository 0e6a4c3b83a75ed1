-- 1 once the place for files has been marked as this database's.
ALTER TABLE folder ADD COLUMN marked BIGINT NOT NULL DEFAULT 0;
-- 1 while a backup or a restore is filling the database, and if that broke off.
ALTER TABLE folder ADD COLUMN filling BIGINT NOT NULL DEFAULT 0;

-- The estimate, in bytes.
ALTER TABLE jobs ADD COLUMN memory BIGINT NOT NULL DEFAULT 0;
-- New with each start, and good until `lease_end`: milliseconds since 1970, by the database's clock.
ALTER TABLE jobs ADD COLUMN lease TEXT;
ALTER TABLE jobs ADD COLUMN lease_end BIGINT NOT NULL DEFAULT 0;

-- Counts the changes to a model's versions and aliases.
ALTER TABLE models ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;

-- What each request with an Idempotency-Key made.
CREATE TABLE receipts (
    idempotency_key TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    made TEXT NOT NULL,
    created_at TEXT NOT NULL
);
CREATE INDEX receipts_by_age ON receipts (created_at);
