-- The tables that schema 1 had too, as a new ledger gets them.
-- Amounts are decimal text, because they can exceed SQLite's integers. Times are Unix milliseconds.
-- In tags, memos and asset codes, a backslash is doubled and NUL is written \0.
CREATE TABLE packets (
    id            INTEGER PRIMARY KEY,
    condition     BLOB NOT NULL UNIQUE,
    packet_id     BLOB NOT NULL,
    amount        TEXT NOT NULL,
    asset_code    TEXT NOT NULL,
    asset_scale   INTEGER NOT NULL,
    tag           TEXT,
    receipt_nonce BLOB,
    booked_at     INTEGER NOT NULL,
    batch         INTEGER NOT NULL,
    void          INTEGER NOT NULL DEFAULT 0,
    connection_id TEXT NOT NULL,
    memo          TEXT,
    shares        TEXT -- with receipts: 'stream serial amount total_before', with commas between
) STRICT;

CREATE TABLE receipt_counters (
    counter BLOB PRIMARY KEY, -- nonce, stream id and tag
    serial  INTEGER NOT NULL,
    booked  TEXT NOT NULL,
    signed  TEXT NOT NULL
) STRICT, WITHOUT ROWID;
