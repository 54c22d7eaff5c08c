use Settlement::{Delivered, Paid, Unpaid};
use ilp_stream_ledger::PaymentJournal;
use ilp_stream_tokio::{
    Asset, Condition, Ratio, Totals,
    journal::{Entry, History, Record},
};

use super::*;

/// `$A` and `$B` are in doubt. Each sent 200, for a minimum of 99. `$C` is not in doubt.
const NAMES: [(&str, u8); 3] = [("$A", 0xa1), ("$B", 0xb2), ("$C", 0xc3)];

const PACKETS: &str = "\"tag\",\"amount\",\"asset\",\"scale\",\"status\",\"condition\",\"memo\"
\"a, \"\"b\"\"; c\",100,\"USD\",2,\"booked\",\"$A\",\"\"
\"condition\",100,\"USD\",2,\"void\",\"$B\",\"$A\"
\"\",5,\"EUR\",6,\"booked\",\"$C\",\"\"
";
const DOUBTS: &str = "id,condition,amount,expires_at,receiver_says\nmay,$A,200,1970-01-01,\n";

fn fill(template: &str) -> String {
    NAMES
        .iter()
        .fold(template.into(), |text, (name, byte)| text.replace(name, &hex::encode([*byte; 32])))
}

/// What becomes of `$A` and `$B`.
fn settled(paid: &str, unpaid: &str) -> Result<[Option<Settlement>; 2], String> {
    let conditions = [0, 1].map(|at| Condition::new([NAMES[at].1; 32]));
    let (rate, as_of) =
        (Ratio::percent(50), Timestamp::default().saturating_add(PaymentJournal::CLOCK_MARGIN));
    let mut history = History::new(Totals::default()).terms(rate, rate, Some(Asset::new("USD", 2)));
    for condition in conditions {
        history
            .apply(&Entry::Opened(Record::new(condition, 200, 99, Timestamp::default())))
            .unwrap();
    }
    let mut findings = Findings::new([&history]);
    for (text, verdict) in [(fill(paid), Verdict::Paid), (fill(unpaid), Verdict::Unpaid(as_of))] {
        let table = Table::new(text.as_bytes()).unwrap();
        statement::read(table, |claim| findings.add(&claim, verdict))
            .map_err(|it| it.to_string())?;
    }
    Ok(conditions.map(|condition| findings.of(condition)))
}

#[test]
fn a_list_settles_what_it_names_and_nothing_else() {
    for list in
        ["$A\n$C\n", "$A\n$A", "\"$A\"\n'$C\n", "0x$A\n\\x$C", "=\"$A\",,\n", "Condition\n$A"]
    {
        assert_eq!(settled(list, ""), Ok([Some(Paid), None]), "{list:?}");
        assert_eq!(settled("", list), Ok([Some(Unpaid), None]), "{list:?}");
    }
    for list in
        ["$A,100\n$B", "$A 100\n$B", "sep=;\n$A;100\n$B;", "amount\tcondition\n100\t$A\n\t$B"]
    {
        assert_eq!(settled(list, ""), Ok([Some(Delivered(100)), Some(Paid)]), "{list:?}");
    }
    assert_eq!(settled(&fill("$B").to_uppercase(), "$A,0"), Ok([Some(Unpaid), Some(Paid)]));
    assert_eq!(settled("condition,amount\n", ""), Ok([None, None]));
}

#[test]
fn a_void_row_frees_money_only_under_unpaid() {
    for export in [PACKETS.into(), PACKETS.to_uppercase(), PACKETS.repeat(2)] {
        assert_eq!(settled(&export, ""), Ok([Some(Delivered(100)), None]));
    }
    let voids: String = PACKETS.split_inclusive('\n').filter(|it| !it.contains("booked")).collect();
    for unpaid in [&voids, "$B"] {
        assert_eq!(settled(PACKETS, unpaid), Ok([Some(Delivered(100)), Some(Unpaid)]));
    }
}

#[test]
fn the_amounts_of_our_own_doubts_are_never_taken_for_what_arrived() {
    assert_eq!(settled(DOUBTS, ""), Ok([Some(Paid), None]));
    assert_eq!(settled("", DOUBTS), Ok([Some(Unpaid), None]));
    assert_eq!(settled(&DOUBTS.replace(",\n", ",unpaid\n"), ""), Ok([None, None]));
    assert!(
        settled(&DOUBTS.replace(",200,", ",100,"), "").unwrap_err().contains("sent 200, not 100")
    );
}

#[test]
fn what_is_not_understood_is_refused_at_its_line_under_either_flag() {
    for (text, cause) in [
        ("condition,state\n$A,failed\n", "line 1: the column \"state\""),
        ("condition,status\n$C,failed\n", "line 2: \"failed\" is not a status"),
        ("condition,status\n$A\n", "line 2: \"\" is not a status"),
        ("condition,memo\n$A,failed\n", "line 1: the column \"memo\""),
        ("condition\n$A,failed\n", "line 2: \"failed\" is in no column"),
        ("condition,expires_at,receiver_says\n$A,,failed\n", "line 2: \"failed\""),
        ("$A,failed\n", "line 1: \"failed\" is not an amount"),
        ("$A,100,failed\n", "line 1: \"failed\" is in no column"),
        ("Failed\n$A\n", "line 1: \"Failed\" is not a condition"),
        ("$A\n\nfailed:\n$B\n", "line 3:"),
        ("$A\ncondition\n$B\n", "line 2:"),
        ("$A $B\n", "line 1:"),
        ("$A0\n", "line 1:"),
        ("1.23457E+63\n", "line 1:"),
        ("{\"event\":\"packet\",\"condition\":\"$A\"}\n", "line 1:"),
        ("condition,amount\n$A,1E+02\n", "line 2: \"1E+02\" is not an amount"),
        ("condition;amount\n\n$C;1.000\n", "line 3: \"1.000\" is not an amount"),
        ("condition,amount\n,100\n", "line 2: \"\" is not a condition"),
        ("condition,Condition\n$A,$B\n", "line 1: two columns"),
    ] {
        for refusal in [settled(text, ""), settled("", text)] {
            assert!(
                refusal.as_ref().is_err_and(|it| it.starts_with(cause)),
                "{text:?}: {refusal:?}"
            );
        }
    }
}

#[test]
fn what_contradicts_the_flag_the_other_file_or_the_journal_is_refused() {
    for (paid, unpaid, cause) in [
        ("", PACKETS, "line 2: it says that money arrived"),
        ("", "condition,status\n$A,void\n$C,booked", "line 3: it says that money arrived"),
        ("", "$A,100", "line 1: it says that money arrived"),
        ("$A", "$B\n$A", "line 2: the file of --paid names this packet too"),
        (PACKETS, DOUBTS, "line 2: the file of --paid names this packet too"),
        ("condition,status\n$A,booked\n$A,void", "", "line 3: an earlier line"),
        ("condition,status\n$A,void\n$A,booked", "", "line 3: an earlier line"),
        ("$A,100\n$A,101", "", "line 2: an earlier line"),
        ("condition,status,amount,scale\n$A,booked,100,6", "", "the receiver has"),
        ("$A,98", "", "was worth 99"),
        ("$A,1000", "", "was worth 99"),
        (&PACKETS.replace(",2,", ",3,"), "", "the receiver has"),
    ] {
        let refusal = settled(paid, unpaid);
        assert!(refusal.as_ref().is_err_and(|it| it.contains(cause)), "{cause}: {refusal:?}");
    }
}

#[test]
fn no_cut_of_an_export_frees_money_or_changes_an_amount() {
    let export = fill(PACKETS);
    for len in 0..export.len() {
        if let Ok(found) = settled(&export[..len], "") {
            assert!(matches!(found, [None | Some(Delivered(100)), None]), "{}", &export[..len]);
        }
    }
}
