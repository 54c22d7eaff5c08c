-- What is new in schema 3. A new ledger gets it in the same way as a migrated one.
ALTER TABLE payments ADD breach text; -- how the path cheated: underdelivered or unreadable_replies

-- A receiver of an older release would book packets that are barred. It does not fill this column,
-- so its bookings fail from here on.
ALTER TABLE events ADD heeds_bars boolean, ADD CONSTRAINT the_receiver_must_be_upgraded
    CHECK (kind <> 'packets' OR heeds_bars IS NOT NULL) NOT VALID;

ALTER TABLE invoices ADD paid_at bigint;
UPDATE invoices SET paid_at = paid.at FROM (
    SELECT tag, max(happened_at) AS at FROM events WHERE status = 'paid' GROUP BY tag) paid
WHERE invoices.tag = paid.tag AND status = 'paid';
CREATE INDEX invoices_by_folded_tag ON invoices (lower(tag));

-- What the id of these books is drawn from.
CREATE TABLE books (seed uuid NOT NULL);
INSERT INTO books VALUES (gen_random_uuid());

-- Packets whose senders were told that they would never be booked.
CREATE TABLE bars (condition bytea PRIMARY KEY, until bigint NOT NULL);
CREATE INDEX bars_to_expire ON bars (until);

-- What a batch added to an invoice, until its receiver has heard that it committed. A receiver that
-- never hears rejects those packets and voids them, and their payers may try another meanwhile.
CREATE TABLE unconfirmed (
    tag    text COLLATE "C",
    batch  bigint,
    amount numeric(39) NOT NULL,
    until  timestamptz NOT NULL DEFAULT clock_timestamp() + interval '1 minute',
    PRIMARY KEY (tag, batch)
);

CREATE INDEX unconfirmed_by_batch ON unconfirmed (batch);

-- The payer's journal.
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
ALTER TABLE payments ADD stand_ins bigint; -- 1 once a total has chosen which packets count as paid
ALTER TABLE open_records ADD books bigint; -- the receiver's, as it named them
ALTER TABLE open_records ADD receiver_says text; -- unpaid
