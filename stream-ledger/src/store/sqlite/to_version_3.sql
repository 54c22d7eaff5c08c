-- What is new in schema 3. A new ledger gets it in the same way as a migrated one.
ALTER TABLE payments ADD breach TEXT; -- how the path cheated: underdelivered or unreadable_replies

ALTER TABLE invoices ADD paid_at INTEGER;
UPDATE invoices SET paid_at = paid.at FROM (
    SELECT tag, max(happened_at) AS at FROM events WHERE status = 'paid' GROUP BY tag) paid
WHERE invoices.tag = paid.tag AND status = 'paid';
CREATE INDEX invoices_by_folded_tag ON invoices (lower(tag));

-- What the id of these books is drawn from.
CREATE TABLE books (seed INTEGER NOT NULL) STRICT;
INSERT INTO books VALUES (random());

-- Packets whose senders were told that they would never be booked.
CREATE TABLE bars (condition BLOB PRIMARY KEY, until INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX bars_to_expire ON bars (until);

-- Ties the file to its write-ahead log. log.rs says how.
CREATE TABLE log (
    begun    INTEGER NOT NULL, -- the latest generation
    complete INTEGER NOT NULL, -- the latest that has reached the file
    home     TEXT              -- set where the log's commits are missing
) STRICT;
INSERT INTO log VALUES (0, 0, NULL);
