-- A ledger of schema 2, as its release wrote it. Never edit this: every later release must open it.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.events (
    "position" bigint NOT NULL,
    happened_at bigint NOT NULL,
    kind text NOT NULL,
    first_packet bigint,
    last_packet bigint,
    batch bigint,
    tag text COLLATE pg_catalog."C",
    status text,
    received numeric(39,0)
);
ALTER TABLE public.events ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.events_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.ilp_stream_ledger (
    version integer NOT NULL
);
CREATE TABLE public.invoices (
    tag text NOT NULL COLLATE pg_catalog."C",
    asset_code text NOT NULL COLLATE pg_catalog."C",
    asset_scale smallint NOT NULL,
    amount numeric(20,0) NOT NULL,
    tolerance numeric(20,0) NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint,
    status text NOT NULL,
    received numeric(39,0) NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.open_records (
    payment bigint NOT NULL,
    condition bytea NOT NULL,
    amount numeric(20,0) NOT NULL,
    min_delivery numeric(20,0) NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE public.packets (
    id bigint NOT NULL,
    condition bytea NOT NULL,
    packet_id bytea NOT NULL,
    amount numeric(20,0) NOT NULL,
    asset_code text NOT NULL COLLATE pg_catalog."C",
    asset_scale smallint NOT NULL,
    tag text COLLATE pg_catalog."C",
    receipt_nonce bytea,
    booked_at timestamp with time zone NOT NULL,
    batch bigint NOT NULL,
    void boolean DEFAULT false NOT NULL,
    connection_id text NOT NULL COLLATE pg_catalog."C",
    memo text COLLATE pg_catalog."C",
    shares text
);
ALTER TABLE public.packets ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.packets_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.payments (
    id text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    destination text NOT NULL,
    goal text NOT NULL,
    amount numeric(20,0) NOT NULL,
    sent_code text NOT NULL,
    sent_scale smallint NOT NULL,
    delivered_code text,
    delivered_scale smallint,
    rate_floor text,
    high_rate text,
    sent numeric(20,0) DEFAULT 0 NOT NULL,
    delivered numeric(20,0) DEFAULT 0 NOT NULL,
    assumed numeric(20,0) DEFAULT 0 NOT NULL,
    attempt bigint DEFAULT 0 NOT NULL,
    updated_at bigint NOT NULL
)
WITH (fillfactor='70');
ALTER TABLE public.payments ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.payments_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.receipt_counters (
    counter bytea NOT NULL,
    serial bigint DEFAULT 0 NOT NULL,
    booked numeric(39,0) DEFAULT 0 NOT NULL,
    signed numeric(20,0) DEFAULT 0 NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.totals (
    tag text NOT NULL COLLATE pg_catalog."C",
    asset_code text NOT NULL COLLATE pg_catalog."C",
    asset_scale smallint NOT NULL,
    received numeric(39,0) NOT NULL,
    packets bigint NOT NULL,
    void numeric(39,0) DEFAULT 0 NOT NULL,
    void_packets bigint DEFAULT 0 NOT NULL,
    covered numeric(39,0) DEFAULT 0 NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.void_shares (
    counter bytea NOT NULL,
    serial bigint NOT NULL,
    amount numeric(20,0) NOT NULL,
    total_before numeric(20,0) NOT NULL,
    packet bigint NOT NULL,
    voided_after bigint NOT NULL,
    covered boolean NOT NULL
);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (1, 1798877343275, 'invoice', NULL, NULL, NULL, 'paid', 'open', 0);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (2, 1798877343463, 'invoice', NULL, NULL, NULL, 'open', 'open', 0);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (3, 1798877343544, 'invoice', NULL, NULL, NULL, 'late', 'expired', 0);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (4, 1798877344492, 'packets', 1, 1, 5975461024942694536, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (5, 1798877344820, 'packets', 2, 2, 2370711023944013162, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (6, 1798877344820, 'invoice', NULL, NULL, NULL, 'paid', 'paid', 200);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (7, 1798877346245, 'packets', 3, 3, 3761145598485482460, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (8, 1798877346568, 'packets', 4, 4, 2228880143425434731, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (9, 1798877348049, 'packets', 5, 5, 71106146732879132, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (10, 1798877348402, 'packets', 6, 6, 5912293811300203054, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (11, 1798877349059, 'void', 3, 3, NULL, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (12, 1798877350305, 'packets', 7, 7, 8056795924434307379, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (13, 1798877350308, 'packets', 8, 8, 536655741681344519, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (14, 1798877350651, 'packets', 9, 9, 7169860556007768517, NULL, NULL, NULL);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (15, 1798877350673, 'packets', 10, 10, 7474477717033734564, NULL, NULL, NULL);
INSERT INTO public.ilp_stream_ledger VALUES (2);
INSERT INTO public.invoices VALUES ('late', 'USD', 2, 500, 5, 1798877343543, 1798877343544, 'expired', 0);
INSERT INTO public.invoices VALUES ('paid', 'USD', 2, 200, 2, 1798877343258, NULL, 'paid', 200);
INSERT INTO public.invoices VALUES ('open', 'USD', 2, 500, 5, 1798877343435, NULL, 'open', 100);
INSERT INTO public.open_records VALUES (2, '\x0aa3fac973da94a3085afe12d3f8e0c028e17b3aa3bf31c83b9e080495b51c2e', 100, 99, 1798877380473);
INSERT INTO public.open_records VALUES (2, '\x1c9e0916e72f04219a31bab88f3f74fa7450a8517b4f08052b30a886cedd727c', 100, 99, 1798877380473);
INSERT INTO public.open_records VALUES (2, '\x6124c93b991ef31fd58fb2592cc3512fad80e768498f11dca407bd5e34ed5092', 100, 99, 1798877383300);
INSERT INTO public.open_records VALUES (2, '\x87a23962c83fa6ca5f7b8dd1f13b85120b3914cf5c81cee3b39a8314b1eeb52e', 100, 99, 1798877383300);
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (1, '\x5c4e0f7b86539f85055dde64261328daad6495db117064888becd572113a78f0', '\xda5b866c18161ec7629d6f0216a33f18020f82e4f8d7c8d664596da6298af3d3', 100, 'USD', 2, 'paid', NULL, '2027-01-02 08:09:04.423+00', 5975461024942694536, false, '8ncfdhIqjsuhqzaP', 'café', NULL);
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (2, '\x26b20025baf5c18d7ba8b242d51a0f925de5324c938c3f62407e7a1205ea97c0', '\x039f829ad70f8c5c9d04175b9c1e2d9085959f711501df32a85f153b7a6ef316', 100, 'USD', 2, 'paid', NULL, '2027-01-02 08:09:04.817+00', 2370711023944013162, false, '8ncfdhIqjsuhqzaP', NULL, NULL);
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (4, '\x80665a0bee03722fcbd8f0494a393c8c55d2326b8890bfae2603ce083a64e9f2', '\x14abba0e4be673c4f771f425d60e1d4622d4584c7f0729a275588e3d5ecf0404', 100, 'USD', 2, 'open', '\x0be67e9f70d6448e2a592e8fb67c752f', '2027-01-02 08:09:06.561+00', 2228880143425434731, false, 'r2OIIpIY0Tl61vrQ', NULL, '1 2 100 100');
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (5, '\xefc41cb29695adc26c032ec200a483f58558630eb4cdd3cc73d8285eae2dc0e2', '\x0764a6066fb29b6eae2a5e9ee2f4f46b8db799c6b2b43af6c2b4de10dc45713c', 100, 'USD', 2, 'payee', NULL, '2027-01-02 08:09:08.032+00', 71106146732879132, false, 'CcX2tuWKY1J0WK3T', NULL, NULL);
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (6, '\x657d450a65ce69a290ec08bcedc3a90847148b3c1ea823a50a29591b99fecf73', '\xd545160dfe22931d26c6c26e545adbc2a1769363860c4afeebe3654f43455dfc', 50, 'USD', 2, 'payee', NULL, '2027-01-02 08:09:08.384+00', 5912293811300203054, false, 'CcX2tuWKY1J0WK3T', NULL, NULL);
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (3, '\x1075a26fae34268d02796ea52c6841cf999306f8f2ed15866ffac06513941688', '\x70f6718d83f3ff364a251f02f2536ad5276f020f438df95da19446aabf4730df', 100, 'USD', 2, 'open', '\x0be67e9f70d6448e2a592e8fb67c752f', '2027-01-02 08:09:06.236+00', 3761145598485482460, true, 'r2OIIpIY0Tl61vrQ', NULL, '1 1 100 0');
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (7, '\xef40d1ee2d9cc8911b1e6d2d5a14ff622d944c63015182da868cb2d914d91908', '\xfa30e0e9da73aaff4bfe38ba53b4604af214ce0cde627407568cb85d7534129e', 100, 'USD', 2, 'payee', NULL, '2027-01-02 08:09:10.304+00', 8056795924434307379, false, 'CcX2tuWKY1J0WK3T', NULL, NULL);
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (8, '\x910a1e1b15842f9963ce746f31ae1066e005bb434969b37dbef557942cb4e949', '\x6cb4b2709fd2cd5a7f8047fa0abcecf73f20e5f7ae9c44df0c690625aeef0b8b', 100, 'USD', 2, 'payee', NULL, '2027-01-02 08:09:10.305+00', 536655741681344519, false, 'CcX2tuWKY1J0WK3T', NULL, NULL);
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (9, '\x1c9e0916e72f04219a31bab88f3f74fa7450a8517b4f08052b30a886cedd727c', '\x10a268178f8f200f164de80ca818f5cd21b4605b91bf0b56440adfce9eef91cf', 100, 'USD', 2, 'payee', NULL, '2027-01-02 08:09:10.644+00', 7169860556007768517, false, 'CcX2tuWKY1J0WK3T', NULL, NULL);
INSERT INTO public.packets OVERRIDING SYSTEM VALUE VALUES (10, '\x0aa3fac973da94a3085afe12d3f8e0c028e17b3aa3bf31c83b9e080495b51c2e', '\x8936cdff84e83d4e290b64f4ba4df1eef9790f8edb40c1d3271415facdc52269', 100, 'USD', 2, 'payee', NULL, '2027-01-02 08:09:10.646+00', 7474477717033734564, false, 'CcX2tuWKY1J0WK3T', NULL, NULL);
INSERT INTO public.payments OVERRIDING SYSTEM VALUE VALUES ('complete', 1, 'test.net.8d9001d32c6a703d.C-cX2tuWKY1J0WK3TUWpOdIG2mDGlM6LZaNj5502Ieuah4s', 'deliver', 150, 'USD', 2, 'USD', 2, '99/100', '101/100', 150, 150, 0, 1, 1798877348573);
INSERT INTO public.payments OVERRIDING SYSTEM VALUE VALUES ('half', 2, 'test.net.8d9001d32c6a703d.C-cX2tuWKY1J0WK3TUWpOdIG2mDGlM6LZaNj5502Ieuah4s', 'send', 3000, 'USD', 2, 'USD', 2, '99/100', '101/100', 200, 200, 0, 2, 1798877353300);
INSERT INTO public.receipt_counters VALUES ('\x0be67e9f70d6448e2a592e8fb67c752f016f70656e', 2, 100, 200);
INSERT INTO public.totals VALUES ('paid', 'USD', 2, 200, 2, 0, 0, 0);
INSERT INTO public.totals VALUES ('open', 'USD', 2, 100, 1, 100, 1, 100);
INSERT INTO public.totals VALUES ('payee', 'USD', 2, 550, 6, 0, 0, 0);
INSERT INTO public.void_shares VALUES ('\x0be67e9f70d6448e2a592e8fb67c752f016f70656e', 1, 100, 0, 3, 2, true);
SELECT pg_catalog.setval('public.events_position_seq', 15, true);
SELECT pg_catalog.setval('public.packets_id_seq', 10, true);
SELECT pg_catalog.setval('public.payments_number_seq', 3, true);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.invoices
    ADD CONSTRAINT invoices_pkey PRIMARY KEY (tag);
ALTER TABLE ONLY public.open_records
    ADD CONSTRAINT open_records_pkey PRIMARY KEY (payment, condition);
ALTER TABLE ONLY public.packets
    ADD CONSTRAINT packets_pkey PRIMARY KEY (condition);
ALTER TABLE ONLY public.payments
    ADD CONSTRAINT payments_number_key UNIQUE (number);
ALTER TABLE ONLY public.payments
    ADD CONSTRAINT payments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.receipt_counters
    ADD CONSTRAINT receipt_counters_pkey PRIMARY KEY (counter);
ALTER TABLE ONLY public.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (tag, asset_code, asset_scale);
ALTER TABLE ONLY public.void_shares
    ADD CONSTRAINT void_shares_pkey PRIMARY KEY (counter, serial);
CREATE INDEX invoices_to_expire ON public.invoices USING btree (expires_at) WHERE ((status = 'open'::text) AND (expires_at IS NOT NULL));
CREATE INDEX packets_by_id ON public.packets USING btree (id);
CREATE INDEX void_shares_by_packet ON public.void_shares USING btree (packet);
