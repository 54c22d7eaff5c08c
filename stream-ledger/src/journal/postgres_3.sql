-- What schema 3 adds to the payer's journal.
ALTER TABLE payments RENAME attempt TO stamp; -- each write names the last one, and draws a new one
ALTER TABLE payments ADD holder bigint; -- the writer that has it open, if that still has its lock
ALTER TABLE payments ADD abandoned_at bigint;
ALTER TABLE payments ADD failure text; -- why the last attempt ended short
ALTER TABLE payments ADD failure_kind text; -- retryable or final
ALTER TABLE payments ADD failure_code text; -- of a Reject
ALTER TABLE payments ADD receipt text; -- in hex
ALTER TABLE payments ADD incoming_url text; -- of an Open Payments incoming payment
ALTER TABLE payments ADD incoming_baseline numeric(20); -- what it has that is not from this payment
ALTER TABLE payments ADD incoming_code text;
ALTER TABLE payments ADD incoming_scale bigint;
ALTER TABLE open_records ADD books bigint; -- the receiver's, as it named them
ALTER TABLE open_records ADD receiver_says text; -- unpaid
