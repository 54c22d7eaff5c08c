use Settlement::{Delivered, Paid, Unpaid};
use ilp_stream_tokio::{
    Asset, Ratio, Timestamp, Totals,
    journal::{Entry, Record},
};

use super::*;

/// `$A` and `$B` are in doubt, with a minimum of 99 each. `$C` is not.
const NAMES: [(&str, u8); 3] = [("$A", 0xa1), ("$B", 0xb2), ("$C", 0xc3)];

fn fill(template: &str) -> String {
    NAMES
        .iter()
        .fold(template.into(), |text, (name, byte)| text.replace(name, &hex::encode([*byte; 32])))
}

fn read_bytes(bytes: &[u8]) -> Result<[Option<Settlement>; 2], String> {
    let conditions = [0, 1].map(|at| Condition::new([NAMES[at].1; 32]));
    let mut history =
        History::new(Totals::default()).terms(Ratio::ONE, Ratio::ONE, Some(Asset::new("USD", 2)));
    for condition in conditions {
        history
            .apply(&Entry::Opened(Record::new(condition, 100, 99, Timestamp::default())))
            .unwrap();
    }
    let statement = Statement::read(&crate::settle::text::read(bytes)?, &history)?;
    Ok(conditions.map(|condition| statement.of(condition)))
}

fn read(template: &str) -> Result<[Option<Settlement>; 2], String> {
    read_bytes(fill(template).as_bytes())
}

#[test]
fn a_list_is_read_however_it_was_pasted() {
    for list in [
        "$A\n$C\n",
        "$A",
        "\u{feff}$C\r\n\r\n$A\r\n",
        "$C\r$A\r",
        "$C, $A;$A\t$C",
        "Paid on 3 May 2026\n\"$A\"\n'$C\n",
        "0x$A \\x$C",
        "=\"$A\",,,\n,,,\n",
        "condition\n$A\n",
    ] {
        assert_eq!(read(list), Ok([Some(Paid), None]), "{list:?}");
    }
    assert_eq!(read_bytes(fill("$B").to_uppercase().as_bytes()), Ok([None, Some(Paid)]));
}

const EXPORT: &str = "\"tag\",\"amount\",\"asset\",\"scale\",\"status\",\"condition\",\"memo\"
\"a, \"\"b\"\"; c\",100,\"USD\",2,\"booked\",\"$A\",\"\"
\"José\",100,\"USD\",2,\"void\",\"$B\",\"$A\"
\"\",5,\"EUR\",6,\"booked\",\"$C\",\"\"
";

#[test]
fn a_table_is_read_as_spreadsheets_save_it() {
    let expected = Ok([Some(Delivered(100)), Some(Unpaid)]);
    for separator in [",", ";", "\t", "|"] {
        let table =
            fill(&EXPORT.replace("\",", "\"\0").replace(",\"", "\0\"").replace('\0', separator));
        let padding = separator.repeat(6);
        for text in [
            table.clone(),
            format!("\u{feff}{}", table.replace('\n', "\r\n")),
            format!("sep={separator}\n{table}"),
            format!("Arrivals in May{padding}\n{padding}\n{table}{padding}\n\n"),
            table.to_uppercase(),
            table.repeat(2),
        ] {
            assert_eq!(read_bytes(text.as_bytes()), expected, "{text}");
            let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
            assert_eq!(
                read_bytes(&units().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
                expected
            );
            assert_eq!(
                read_bytes(&units().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
                expected
            );
        }
        let latin: Vec<u8> = table.chars().map(|c| c as u8).collect();
        assert_eq!(read_bytes(&latin), expected);
    }
}

#[test]
fn a_header_alone_says_that_nothing_arrived_unless_something_is_known_to_have() {
    let refusal =
        Statement::read("condition,amount\n,\n", &History::new(Totals::new(1, 1, 0))).err();
    assert!(refusal.is_some_and(|why| why.contains("it has no rows")));
    assert_eq!(read("tag,amount,condition\n"), Ok([None, None]));
}

#[test]
fn what_cannot_be_wholly_understood_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "it is empty"),
        ("\u{feff} \r\n,,\n", "it is empty"),
        ("error: cannot use the ledger\n", "it names no condition"),
        ("$A\nand one more\n", "line 2: \"and\" is not a condition"),
        ("title\nanother\n$A\n", "line 2:"),
        ("$A0\n$B\n", "line 1:"),
        ("1.23457E+63\n$B\n", "line 1:"),
        ("oaGhoaGhoaGhoaGhoaGhoaGhoaGhoaGhoaGhoaGhoaE=\n$B\n", "line 1:"),
        ("tag,100,$A\n", "no column is headed `condition`"),
        ("$A\ncondition\n$B\n", "line 2:"),
        ("{\"event\":\"packet\",\"condition\":\"$A\"}\n", "it is JSON"),
        ("PK\x03\x04", "a workbook"),
        ("a\0b\0", "not text"),
        ("condition,amount\n$A,1E+02\n", "line 2: the amount"),
        ("title\ncondition;amount\n\n$C;1.000\n", "line 4: the amount"),
        ("condition,amount\n$A,\n", "the amount"),
        ("condition,amount\n$A,1\n", "was worth 99"),
        ("condition,amount\n$A,1000\n", "was worth 99"),
        ("condition,state\n$A,Rejected\n", "no column is headed `status`"),
        ("condition,amount\n$A,100\n$B", "line 3: it has 1 cells"),
        ("condition,amount\n$A,100\n,100\n", "not a condition"),
        ("condition,amount,scale\n$A,100,6\n", "the receiver's asset"),
        ("condition,status\n$A,pending\n", "neither booked nor void"),
        ("condition,status\n$A,booked\n$A,void\n", "something else"),
        ("condition,memo\n$A,\"open\n$B,\n", "not closed"),
        ("condition,\"memo\n$A,x\n", "not closed"),
        ("condition,Condition\n$A,$B\n", "two columns"),
    ] {
        let refusal = read(text).expect_err(text);
        assert!(refusal.contains(cause), "{text:?}: {refusal}");
    }
}

#[test]
fn no_cut_of_an_export_within_a_row_hides_that_row() {
    let export = fill(&EXPORT.replace('é', "e"));
    let [start, end] = [0, 1].map(|line| export.match_indices('\n').nth(line).unwrap().0);
    for len in start + 3..end {
        if let Ok([first, _]) = read_bytes(&export.as_bytes()[..len]) {
            assert_eq!(first, Some(Delivered(100)), "{}", &export[..len]);
        }
    }
}
