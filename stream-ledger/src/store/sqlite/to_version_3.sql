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

-- The payer's journal.
ALTER TABLE payments RENAME attempt TO stamp; -- each write names the last one, and draws a new one
ALTER TABLE payments ADD holder INTEGER; -- the writer that has it open, if that still has its lock
ALTER TABLE payments ADD abandoned_at INTEGER;
ALTER TABLE payments ADD failure TEXT; -- why the last attempt ended short
ALTER TABLE payments ADD failure_kind TEXT; -- retryable or final
ALTER TABLE payments ADD failure_code TEXT; -- of a Reject
ALTER TABLE payments ADD receipt TEXT; -- in hex
ALTER TABLE payments ADD incoming_url TEXT; -- of an Open Payments incoming payment
ALTER TABLE payments ADD incoming_baseline TEXT; -- what it has that is not from this payment
ALTER TABLE payments ADD incoming_code TEXT;
ALTER TABLE payments ADD incoming_scale INTEGER;
ALTER TABLE payments ADD stand_ins INTEGER; -- 1 once a total has chosen which packets count as paid
ALTER TABLE open_records ADD books INTEGER; -- the receiver's, as it named them
ALTER TABLE open_records ADD receiver_says TEXT; -- unpaid
