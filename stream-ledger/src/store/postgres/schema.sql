CREATE TABLE ilp_stream_ledger (version integer NOT NULL);
INSERT INTO ilp_stream_ledger VALUES (1);

-- In tags and asset codes, a backslash is doubled and NUL is written \0.
CREATE TABLE packets (
    id            bigint GENERATED ALWAYS AS IDENTITY,
    condition     bytea PRIMARY KEY,
    packet_id     bytea NOT NULL,
    amount        numeric(20) NOT NULL,
    asset_code    text COLLATE "C" NOT NULL,
    asset_scale   smallint NOT NULL,
    tag           text COLLATE "C",
    receipt_nonce bytea,
    booked_at     timestamptz NOT NULL,
    batch         bigint NOT NULL,
    void          boolean NOT NULL DEFAULT false
);

CREATE TABLE receipt_counters (
    counter bytea PRIMARY KEY, -- nonce, stream id and tag
    serial  bigint NOT NULL DEFAULT 0,
    booked  numeric(39) NOT NULL DEFAULT 0
) WITH (fillfactor = 70);

CREATE TABLE receipts (
    counter      bytea NOT NULL,
    serial       bigint NOT NULL,
    condition    bytea NOT NULL,
    amount       numeric(20) NOT NULL,
    total        numeric(20) NOT NULL,
    voided_after bigint, -- the counter's serial when the packet became void
    PRIMARY KEY (counter, serial)
);

CREATE INDEX receipts_by_condition ON receipts (condition);
