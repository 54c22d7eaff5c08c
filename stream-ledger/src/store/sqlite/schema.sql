-- Amounts are decimal text, because they can exceed SQLite's integers.
-- In tags and asset codes, a backslash is doubled and NUL is written \0.
CREATE TABLE packets (
    id            INTEGER PRIMARY KEY,
    condition     BLOB NOT NULL UNIQUE,
    packet_id     BLOB NOT NULL,
    amount        TEXT NOT NULL,
    asset_code    TEXT NOT NULL,
    asset_scale   INTEGER NOT NULL,
    tag           TEXT,
    receipt_nonce BLOB,
    booked_at     INTEGER NOT NULL, -- Unix milliseconds
    batch         INTEGER NOT NULL,
    void          INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE receipt_counters (
    counter BLOB PRIMARY KEY, -- nonce, stream id and tag
    serial  INTEGER NOT NULL,
    booked  TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE receipts (
    counter      BLOB NOT NULL,
    serial       INTEGER NOT NULL,
    condition    BLOB NOT NULL,
    amount       TEXT NOT NULL,
    total        TEXT NOT NULL,
    voided_after INTEGER, -- the counter's serial when the packet became void
    PRIMARY KEY (counter, serial)
) STRICT, WITHOUT ROWID;

CREATE INDEX receipts_by_condition ON receipts (condition);
