-- Runs after schema.sql, once the totals are filled in.

-- A receiver of the old release gives no connection id, so its inserts fail from here on.
ALTER TABLE packets ADD connection_id TEXT CHECK (connection_id IS NOT NULL OR id <= {last_packet});
ALTER TABLE packets ADD memo TEXT;
ALTER TABLE packets ADD shares TEXT;

ALTER TABLE receipt_counters ADD signed TEXT NOT NULL DEFAULT '0';
UPDATE receipt_counters AS c SET signed = coalesce(
    (SELECT total FROM receipts r WHERE r.counter = c.counter AND voided_after IS NULL
     ORDER BY serial DESC LIMIT 1), '0');

CREATE TEMP VIEW old_shares AS
SELECT r.*, coalesce(prior.total, '0') AS total_before,
    16 * instr('123456789ABCDEF', substr(hex(r.counter), 33, 1))
        + instr('123456789ABCDEF', substr(hex(r.counter), 34, 1)) AS stream
FROM receipts r LEFT JOIN receipts prior ON prior.counter = r.counter AND prior.serial = r.serial - 1;

UPDATE packets SET shares = (
    SELECT group_concat(stream || ' ' || serial || ' ' || s.amount || ' ' || total_before)
    FROM old_shares s WHERE s.condition = packets.condition)
WHERE receipt_nonce IS NOT NULL;

INSERT INTO void_shares
SELECT counter, serial, s.amount, total_before, p.id, voided_after, EXISTS (
    SELECT 1 FROM receipts later
    WHERE later.counter = s.counter AND later.voided_after IS NULL
        AND later.serial BETWEEN s.serial AND s.voided_after)
FROM old_shares s JOIN packets p USING (condition) WHERE voided_after IS NOT NULL;

DROP VIEW old_shares;
DROP TABLE receipts;

INSERT INTO events (happened_at, kind, first_packet, last_packet)
SELECT max(booked_at), 'packets', min(id), max(id) FROM packets GROUP BY id / 1024 ORDER BY 3;
INSERT INTO events (happened_at, kind, first_packet, last_packet)
SELECT booked_at, 'void', id, id FROM packets WHERE void ORDER BY id;
