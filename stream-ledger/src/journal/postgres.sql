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
