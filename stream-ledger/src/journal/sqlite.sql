-- The payer's journal. Times are Unix milliseconds.
CREATE TABLE payments (
    id              TEXT PRIMARY KEY,
    number          INTEGER NOT NULL UNIQUE, -- in the order of creation
    destination     TEXT NOT NULL,
    goal            TEXT NOT NULL, -- send, deliver, or unpriced
    amount          TEXT NOT NULL,
    sent_code       TEXT NOT NULL,
    sent_scale      INTEGER NOT NULL,
    delivered_code  TEXT,
    delivered_scale INTEGER,
    rate_floor      TEXT,
    high_rate       TEXT,
    sent            TEXT NOT NULL,
    delivered       TEXT NOT NULL,
    assumed         TEXT NOT NULL,
    attempt         INTEGER NOT NULL, -- only the latest may write
    updated_at      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Prepares that may have left, until their fate is known.
CREATE TABLE open_records (
    payment      INTEGER NOT NULL,
    condition    BLOB NOT NULL,
    amount       TEXT NOT NULL,
    min_delivery TEXT NOT NULL,
    expires_at   INTEGER NOT NULL,
    PRIMARY KEY (payment, condition)
) STRICT, WITHOUT ROWID;
