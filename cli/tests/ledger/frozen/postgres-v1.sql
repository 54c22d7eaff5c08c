-- A ledger as release 0.1 wrote it. Never edit this: every later release must open it.
CREATE TABLE ilp_stream_ledger (version integer NOT NULL);
INSERT INTO ilp_stream_ledger VALUES (1);
CREATE TABLE packets (id bigint GENERATED ALWAYS AS IDENTITY, condition bytea PRIMARY KEY, packet_id bytea NOT NULL, amount numeric(20) NOT NULL, asset_code text COLLATE "C" NOT NULL, asset_scale smallint NOT NULL, tag text COLLATE "C", receipt_nonce bytea, booked_at timestamptz NOT NULL, batch bigint NOT NULL, void boolean NOT NULL DEFAULT false);
CREATE TABLE receipt_counters (counter bytea PRIMARY KEY, serial bigint NOT NULL DEFAULT 0, booked numeric(39) NOT NULL DEFAULT 0) WITH (fillfactor = 70);
CREATE TABLE receipts (counter bytea NOT NULL, serial bigint NOT NULL, condition bytea NOT NULL, amount numeric(20) NOT NULL, total numeric(20) NOT NULL, voided_after bigint, PRIMARY KEY (counter, serial));
CREATE INDEX receipts_by_condition ON receipts (condition);

INSERT INTO packets (condition, packet_id, amount, asset_code, asset_scale, tag, receipt_nonce, booked_at, batch, void) VALUES
    ('\xa1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1', '\xb1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1b1', '18446744073709551615', 'USD', 2, 'a\0\\', NULL, '2027-01-15 08:00:00.001+00', 1, false),
    ('\xa2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2', '\xb2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2', '10', 'USD', 2, NULL, '\x01010101010101010101010101010101', '2027-01-15 08:00:00.002+00', 2, true),
    ('\xa3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3', '\xb3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3b3', '20', 'USD', 2, NULL, '\x01010101010101010101010101010101', '2027-01-15 08:00:00.002+00', 2, false);
INSERT INTO receipt_counters VALUES ('\x0101010101010101010101010101010101', 2, '20');
INSERT INTO receipts VALUES
    ('\x0101010101010101010101010101010101', 1, '\xa2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2', '10', '10', 2),
    ('\x0101010101010101010101010101010101', 2, '\xa3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3a3', '20', '30', NULL);
