-- The tables that are new in schema 2.
CREATE TABLE totals (
    tag          TEXT NOT NULL, -- empty for packets that have none
    asset_code   TEXT NOT NULL,
    asset_scale  INTEGER NOT NULL,
    received     TEXT NOT NULL,
    packets      INTEGER NOT NULL,
    void         TEXT NOT NULL,
    void_packets INTEGER NOT NULL,
    covered      TEXT NOT NULL,
    PRIMARY KEY (tag, asset_code, asset_scale)
) STRICT, WITHOUT ROWID;

CREATE TABLE void_shares (
    counter      BLOB NOT NULL,
    serial       INTEGER NOT NULL,
    amount       TEXT NOT NULL,
    total_before TEXT NOT NULL,
    packet       INTEGER NOT NULL,
    voided_after INTEGER NOT NULL, -- the counter's serial when the packet became void
    covered      INTEGER NOT NULL,
    PRIMARY KEY (counter, serial)
) STRICT, WITHOUT ROWID;

CREATE INDEX void_shares_by_packet ON void_shares (packet);

CREATE TABLE invoices (
    tag         TEXT PRIMARY KEY,
    asset_code  TEXT NOT NULL,
    asset_scale INTEGER NOT NULL,
    amount      TEXT NOT NULL,
    tolerance   TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    expires_at  INTEGER,
    status      TEXT NOT NULL, -- open, paid or expired
    received    TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX invoices_to_expire ON invoices (expires_at)
    WHERE status = 'open' AND expires_at IS NOT NULL;

-- The feed. One row stands for all the packets of a commit.
CREATE TABLE events (
    position     INTEGER PRIMARY KEY,
    happened_at  INTEGER NOT NULL,
    kind         TEXT NOT NULL, -- packets, void or invoice
    first_packet INTEGER,
    last_packet  INTEGER,
    tag          TEXT,
    status       TEXT,
    received     TEXT
) STRICT;

-- What a test of the disk writes.
CREATE TABLE ballast (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL) STRICT;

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
