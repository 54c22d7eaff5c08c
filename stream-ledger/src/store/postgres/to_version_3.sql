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
