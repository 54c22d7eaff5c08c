//! Large ledgers of schema 1, made in SQL.

use super::Cluster;

/// A new ledger of schema 1, with `rows` packets beside the three frozen ones. Each run of 20 has
/// its own tag, and every other run has receipts.
pub(crate) fn sqlite(path: &str, rows: u32) {
    let sql = format!(
        "{}; PRAGMA cache_size = -500000; BEGIN;
         WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {rows})
         INSERT INTO packets SELECT i + 20, randomblob(32), randomblob(32), '7', 'USD', 2,
             'order-' || (i / 20), iif(i / 20 % 2, zeroblob(16), NULL),
             1800000000000 + i, i / 100, 0
         FROM n;
         INSERT INTO receipts
         SELECT unhex(hex(receipt_nonce) || '01' || hex(tag)), id % 20 + 1, condition, amount,
             7 * (id % 20 + 1), NULL
         FROM packets WHERE receipt_nonce = zeroblob(16);
         INSERT OR IGNORE INTO receipt_counters SELECT DISTINCT counter, 20, '140' FROM receipts;
         COMMIT",
        include_str!("../frozen/sqlite-v1.sql")
    );
    rusqlite::Connection::open(path).unwrap().execute_batch(&sql).unwrap();
}

/// As [`sqlite`], in a new schema. Gives its URL.
pub(crate) async fn postgres(cluster: &Cluster, schema: &str, rows: u32) -> String {
    let (url, client) = cluster.new_schema(schema).await;
    let sql = format!(
        r"{};
          INSERT INTO packets OVERRIDING SYSTEM VALUE
          SELECT i + 20, sha256(int4send(i)), sha256(int8send(i)), 7, 'USD', 2, 'order-' || i / 20,
              CASE WHEN i / 20 % 2 = 1 THEN decode(repeat('00', 16), 'hex') END, now(), i / 100
          FROM generate_series(0, {rows} - 1) i;
          ALTER TABLE packets ALTER id RESTART {};
          INSERT INTO receipts
          SELECT receipt_nonce || '\x01'::bytea || tag::bytea, id % 20 + 1, condition, amount,
              7 * (id % 20 + 1)
          FROM packets WHERE id >= 20 AND receipt_nonce IS NOT NULL;
          INSERT INTO receipt_counters SELECT DISTINCT counter, 20, 140 FROM receipts
          ON CONFLICT DO NOTHING; ANALYZE packets, receipts, receipt_counters",
        include_str!("../frozen/postgres-v1.sql"),
        rows + 20
    );
    client.batch_execute(&sql).await.unwrap();
    url
}
