use std::io::Write;

use super::{
    file::BatchFile,
    row::{Row, To},
};

const SECRET: &str = "7wcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwc";

/// Each payout in short.
fn read(text: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_ref()).unwrap();
    let batch = BatchFile::read(file.path())?;
    // What is paid comes from the copy.
    std::fs::write(file.path(), "eve,$evil.example/eve,9999USD\n").unwrap();
    let mut rows = batch.rows().unwrap();
    let short = |Row { id, to, is_delivery, amount, .. }| {
        let to = match &to {
            To::Pointer(pointer) => pointer.to_string(),
            To::Address(address, _) => address.to_string(),
        };
        format!("{id} {to} {} {amount}", if is_delivery { "gets" } else { "costs" })
    };
    let rows: Vec<_> = std::iter::from_fn(|| rows.next_row().unwrap()).map(short).collect();
    assert_eq!(rows.len() as u64, batch.len);
    Ok(rows)
}

#[test]
fn every_form_of_a_file_orders_the_same() {
    let expected = Ok(vec!["007 $a.example/ann costs 12.50 USD".to_owned()]);
    for text in [
        "007,$a.example/ann,12.50USD",
        "\u{feff}\r\n 007 , $a.example/ann , 12.50\u{a0}USD ,,\r\n,,\r\n",
        "To;Asset;ID;Send;Incoming payment\n$a.example/ann;USD;007;12,50\n",
        "sep=;\nid;to;send;deliver\n=\"007\";https://a.example/ann;12,50 USD;\n",
        "id,to,deliver\nid,to,send,asset\n007,$a.example/ann,\"12,50\",USD:2\n",
    ] {
        assert_eq!(read(text), expected, "{text}");
    }
    let text = format!("id,to,deliver,secret\nJosé,test.bob,1.250KWD,{SECRET}");
    assert_eq!(read(text), Ok(vec!["José test.bob gets 1.250 KWD".into()]));
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let header = "id,to,send,deliver,asset,price,secret,incoming_payment\n";
    let first = "a,test.a,1USD,,,,,https://w.example/1\n\n";
    for (row, cause) in [
        ("a,$b.example,1USD", "line 2 has the same `id`"),
        ("b,test.b,1USD,,,,,https://W.example/1", "line 2 has the same `incoming_payment`"),
        ("b,$b.example,1250", "needs its asset code"),
        ("b,$b.example,12.50", "needs its asset code"),
        ("b,$b.example,0.00USD", "more than zero"),
        ("b,$b.example,-1USD", "negative"),
        ("b,$b.example,$12,,USD", "a number and then its asset code"),
        ("b,$b.example,\"1,250\",,USD", "thousands or decimals"),
        ("b,$b.example,\"1,250.00\",,USD", "thousands separator"),
        ("b,$b.example,1USD,,EUR", "not the one under `asset`"),
        ("b,$b.example,1,,250", "`asset`: expected a code"),
        ("b,$b.example,1USD,1EUR", "both"),
        ("b,$b.example", "no amount"),
        ("b,$b.example,1USD,,,0", "`price`"),
        (",$b.example,1USD", "no `id`"),
        ("Total,,1USD", "no `to`"),
        ("1.23457E+11,$b.example,1USD", "rounded"),
        ("Jos\u{fffd},$b.example,1USD", "not UTF-8"),
        ("b,b.example/bob,1USD", "not a payment pointer"),
        ("b,http://b.example,1USD", "https"),
        ("b,$b.example,1USD,,,,,https://w.example/2", "only for an ILP address"),
        ("b,test.b,1USD,,,,c2hvcnQ=", "`secret`"),
        ("b,$b.example,1USD,,,,,,hold", "cell 9 is in no column"),
        ("id,to,send,status", "\"status\" is not one of"),
        ("id,to,send,Send", "two columns"),
    ] {
        let why = read(format!("{header}{first}{row}\n")).unwrap_err();
        assert!(why.starts_with("line 4: ") && why.contains(cause), "{row}: {why}");
    }
    for (text, cause) in [
        (&b"Payouts for May\nid,to,send\n"[..], "line 1: it is neither a header"),
        (b"a;$a.example;1.250 USD", "thousands or decimals"),
        (b"a\t$a.example\t1.250 USD", "thousands or decimals"),
        (b"a|$a.example|1.250 USD", "thousands or decimals"),
        (b"Jos\xe9,$a.example,1USD", "not UTF-8"),
        (b"id,to,send\n", "no payouts"),
    ] {
        assert!(read(text).is_err_and(|why| why.contains(cause)), "{:?}", read(text));
    }
}

#[test]
fn no_refusal_repeats_a_secret_in_whichever_column_it_is() {
    let header = "id,to,send,deliver,asset,price,memo,secret,incoming_payment";
    for secret in [SECRET, &SECRET[1..]] {
        for column in 1..10 {
            let mut cells = ["a", "test.a", "1USD", "", "", "", "", "", "", ""];
            cells[column] = secret;
            let rows = read(format!("{header}\n{}\n", cells.join(",")));
            assert!(!format!("{rows:?}").contains(&SECRET[1..12]), "{rows:?}");
        }
        let why = read(format!("id,to,send,{secret}")).unwrap_err();
        assert!(!why.contains(&SECRET[1..12]), "{why}");
    }
}
