-- What schema 3 adds to the payer's journal.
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
ALTER TABLE open_records ADD books INTEGER; -- the receiver's, as it named them
ALTER TABLE open_records ADD receiver_says TEXT; -- unpaid
