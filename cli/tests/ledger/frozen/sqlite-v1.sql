-- A ledger as release 0.1 wrote it. Never edit this: every later release must open it.
CREATE TABLE packets (id INTEGER PRIMARY KEY, condition BLOB NOT NULL UNIQUE, packet_id BLOB NOT NULL, amount TEXT NOT NULL, asset_code TEXT NOT NULL, asset_scale INTEGER NOT NULL, tag TEXT, receipt_nonce BLOB, booked_at INTEGER NOT NULL, batch INTEGER NOT NULL, void INTEGER NOT NULL DEFAULT 0) STRICT;
CREATE TABLE receipt_counters (counter BLOB PRIMARY KEY, serial INTEGER NOT NULL, booked TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE receipts (counter BLOB NOT NULL, serial INTEGER NOT NULL, condition BLOB NOT NULL, amount TEXT NOT NULL, total TEXT NOT NULL, voided_after INTEGER, PRIMARY KEY (counter, serial)) STRICT, WITHOUT ROWID;
CREATE INDEX receipts_by_condition ON receipts (condition);

INSERT INTO packets (condition, packet_id, amount, asset_code, asset_scale, tag, receipt_nonce, booked_at, batch, void) VALUES
    (x'a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1', x'b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1', '18446744073709551615', 'USD', 2, 'a\0\\', NULL, 1800000000001, 1, 0),
    (x'a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2', x'b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2', '10', 'USD', 2, NULL, x'01010101010101010101010101010101', 1800000000002, 2, 1),
    (x'a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3', x'b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3', '20', 'USD', 2, NULL, x'01010101010101010101010101010101', 1800000000002, 2, 0);
INSERT INTO receipt_counters VALUES (x'0101010101010101010101010101010101', 2, '20');
INSERT INTO receipts VALUES
    (x'0101010101010101010101010101010101', 1, x'a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2', '10', '10', 2),
    (x'0101010101010101010101010101010101', 2, x'a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3', '20', '30', NULL);
PRAGMA application_id = 1229738067;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
