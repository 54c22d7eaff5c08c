-- Runs after schema.sql.

-- A void share is covered if a packet that stands was booked while it still counted.
INSERT INTO totals
SELECT coalesce(tag, ''), asset_code, asset_scale,
    coalesce(sum(amount) FILTER (WHERE NOT void), 0), count(*) FILTER (WHERE NOT void),
    coalesce(sum(amount) FILTER (WHERE void), 0), count(*) FILTER (WHERE void),
    coalesce(sum(CASE WHEN p.void THEN (
        SELECT sum(r.amount) FROM receipts r
        WHERE r.condition = p.condition AND EXISTS (
            SELECT FROM receipts later
            WHERE later.counter = r.counter AND later.voided_after IS NULL
                AND later.serial BETWEEN r.serial AND r.voided_after))
    END), 0)
FROM packets p GROUP BY 1, 2, 3;

-- A receiver of the old release gives no connection id, so its inserts fail from here on. Its voids
-- fail for want of the table of receipts.
ALTER TABLE packets ADD connection_id text COLLATE "C" NOT NULL DEFAULT '',
    ADD memo text COLLATE "C", ADD shares text;
ALTER TABLE packets ALTER connection_id DROP DEFAULT;

ALTER TABLE receipt_counters ADD signed numeric(20) NOT NULL DEFAULT 0;
UPDATE receipt_counters c SET signed = coalesce(
    (SELECT total FROM receipts r WHERE r.counter = c.counter AND voided_after IS NULL
     ORDER BY serial DESC LIMIT 1), 0);

UPDATE packets p SET shares = s.shares FROM (
    SELECT condition,
        string_agg(concat_ws(' ', get_byte(counter, 16), serial, amount, total_before), ',') AS shares
    FROM (SELECT *, coalesce(lag(total) OVER (PARTITION BY counter ORDER BY serial), 0) AS total_before
          FROM receipts) r
    GROUP BY condition) s
WHERE p.condition = s.condition;

INSERT INTO void_shares
SELECT counter, serial, r.amount,
    coalesce((SELECT total FROM receipts prior
              WHERE prior.counter = r.counter AND prior.serial = r.serial - 1), 0),
    p.id, voided_after,
    EXISTS (SELECT FROM receipts later
            WHERE later.counter = r.counter AND later.voided_after IS NULL
                AND later.serial BETWEEN r.serial AND r.voided_after)
FROM receipts r JOIN packets p USING (condition) WHERE voided_after IS NOT NULL;

DROP TABLE receipts;

INSERT INTO events (happened_at, kind, first_packet, last_packet)
SELECT extract(epoch FROM max(booked_at)) * 1000, 'packets', min(id), max(id)
FROM packets GROUP BY id / 1024 ORDER BY 3;
INSERT INTO events (happened_at, kind, first_packet, last_packet)
SELECT extract(epoch FROM booked_at) * 1000, 'void', id, id FROM packets WHERE void ORDER BY id;
