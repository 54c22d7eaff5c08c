-- What is new in schema 2.
CREATE INDEX packets_by_id ON packets (id);

CREATE TABLE totals (
    tag          text COLLATE "C", -- empty for packets that have none
    asset_code   text COLLATE "C",
    asset_scale  smallint,
    received     numeric(39) NOT NULL,
    packets      bigint NOT NULL,
    void         numeric(39) NOT NULL DEFAULT 0,
    void_packets bigint NOT NULL DEFAULT 0,
    covered      numeric(39) NOT NULL DEFAULT 0,
    PRIMARY KEY (tag, asset_code, asset_scale)
) WITH (fillfactor = 70);

CREATE TABLE void_shares (
    counter      bytea,
    serial       bigint,
    amount       numeric(20) NOT NULL,
    total_before numeric(20) NOT NULL,
    packet       bigint NOT NULL,
    voided_after bigint NOT NULL, -- the counter's serial when the packet became void
    covered      boolean NOT NULL,
    PRIMARY KEY (counter, serial)
);

CREATE INDEX void_shares_by_packet ON void_shares (packet);

-- Its times are Unix milliseconds, as are those of the events.
CREATE TABLE invoices (
    tag         text COLLATE "C" PRIMARY KEY,
    asset_code  text COLLATE "C" NOT NULL,
    asset_scale smallint NOT NULL,
    amount      numeric(20) NOT NULL,
    tolerance   numeric(20) NOT NULL,
    created_at  bigint NOT NULL,
    expires_at  bigint,
    status      text NOT NULL, -- open, paid or expired
    received    numeric(39) NOT NULL
) WITH (fillfactor = 70);

CREATE INDEX invoices_to_expire ON invoices (expires_at)
    WHERE status = 'open' AND expires_at IS NOT NULL;

-- The feed. One row stands for all the packets of a commit. The ids of two commits can interleave,
-- so it names the batch too. Positions are in the order of commits.
CREATE TABLE events (
    position     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    happened_at  bigint NOT NULL,
    kind         text NOT NULL, -- packets, void or invoice
    first_packet bigint,
    last_packet  bigint,
    batch        bigint,
    tag          text COLLATE "C",
    status       text,
    received     numeric(39)
);

-- The payer's journal. Times are Unix milliseconds.
CREATE TABLE payments (
    id              text COLLATE "C" PRIMARY KEY,
    number          bigint GENERATED ALWAYS AS IDENTITY UNIQUE, -- in the order of creation
    destination     text NOT NULL,
    goal            text NOT NULL, -- send, deliver, or unpriced
    amount          numeric(20) NOT NULL,
    sent_code       text NOT NULL,
    sent_scale      smallint NOT NULL,
    delivered_code  text,
    delivered_scale smallint,
    rate_floor      text,
    high_rate       text,
    sent            numeric(20) NOT NULL DEFAULT 0,
    delivered       numeric(20) NOT NULL DEFAULT 0,
    assumed         numeric(20) NOT NULL DEFAULT 0,
    attempt         bigint NOT NULL DEFAULT 0, -- only the latest may write
    updated_at      bigint NOT NULL
) WITH (fillfactor = 70);

-- Prepares that may have left, until their fate is known.
CREATE TABLE open_records (
    payment      bigint,
    condition    bytea,
    amount       numeric(20) NOT NULL,
    min_delivery numeric(20) NOT NULL,
    expires_at   bigint NOT NULL,
    PRIMARY KEY (payment, condition)
);
