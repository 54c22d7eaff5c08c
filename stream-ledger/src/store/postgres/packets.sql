-- The tables that schema 1 had too, as a new ledger gets them.
CREATE TABLE ilp_stream_ledger (version integer NOT NULL);
INSERT INTO ilp_stream_ledger VALUES (2);

-- In tags, memos and asset codes, a backslash is doubled and NUL is written \0.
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
    void          boolean NOT NULL DEFAULT false,
    connection_id text COLLATE "C" NOT NULL,
    memo          text COLLATE "C",
    shares        text -- with receipts: 'stream serial amount total_before', with commas between
);

CREATE TABLE receipt_counters (
    counter bytea PRIMARY KEY, -- nonce, stream id and tag
    serial  bigint NOT NULL DEFAULT 0,
    booked  numeric(39) NOT NULL DEFAULT 0,
    signed  numeric(20) NOT NULL DEFAULT 0
) WITH (fillfactor = 70);
