//! Files that are not ours, and the secret file.

use std::{collections::BTreeMap, ffi::OsString, fs, os::unix::fs::PermissionsExt};

use crate::{
    harness::{Payer, Receiver, command},
    sqlite::File,
};

const VERSION_1: &str = include_str!("frozen/sqlite-v1.sql");

/// Every file beside the ledger, but SQLite's shared memory, which holds no data.
fn snapshot(file: &File) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(&file.folder).unwrap().map(Result::unwrap);
    let entries = entries.filter(|entry| entry.file_name() != "books.db-shm");
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

fn assert_refused(file: &File, words: &str) {
    let before = snapshot(file);
    let message = file.books().refusal();
    assert!(message.contains(words) && message.contains(r#""retryable":false"#), "{message}");
    assert!(snapshot(file) == before, "the files changed");
}

#[test]
fn a_foreign_or_newer_file_is_refused_and_left_untouched() {
    for (sql, words) in [
        ("CREATE TABLE packets (a)", "other than a ledger"),
        ("PRAGMA journal_mode = WAL; PRAGMA user_version = 1; CREATE TABLE t (a)", "other than"),
        (&format!("{VERSION_1} PRAGMA user_version = 99"), "schema version 99"),
    ] {
        let file = File::absent();
        file.run(sql);
        assert_refused(&file, words);
    }
    for content in ["x", "tag,amount\nalice,5\n", "SQLite format 3\0"] {
        let file = File::absent();
        fs::write(&file.path, content).unwrap();
        assert_refused(&file, "other than a ledger");
    }
}

#[test]
fn a_newer_version_that_is_still_in_the_log_is_refused_too() {
    let file = File::absent();
    file.run(VERSION_1);
    let newer = file.run("PRAGMA user_version = 99");
    newer
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
        .unwrap();
    drop(newer);
    assert_eq!(fs::read(&file.path).unwrap()[63], 1);
    assert_refused(&file, "schema version 99");
}

#[test]
fn a_report_makes_no_ledger_and_repeats_no_password() {
    let file = File::absent();
    for (ledger, code) in
        [(&*file.path, 2), ("mysql://me:hunter2@db/a", 2), ("password=hunter2", 2)]
    {
        let mut command = command();
        let output = command
            .args(["ledger", "--ledger", ledger])
            .current_dir(&file.folder)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(code));
        assert!(!String::from_utf8(output.stderr).unwrap().contains("hunter2"));
    }
    assert!(snapshot(&file).is_empty());
}

#[test]
fn amounts_in_different_assets_are_not_added() {
    let file = File::absent();
    file.run(&format!("{VERSION_1} UPDATE packets SET asset_scale = 9 WHERE id = 1"));
    let done = file.books().totals();
    assert!(done["received"].is_null());
    assert_eq!([0, 1].map(|at| &done["assets"][at]["received"]), ["20", "18446744073709551615"]);
    let table = file.books().text(&[]);
    assert!(table.contains("(all in USD:2)") && table.contains("(all in USD:9)"), "{table}");
}

#[test]
fn a_void_names_what_it_passes_over() {
    let (file, [known, unknown]) = (File::absent(), ["a3", "ff"].map(|byte| byte.repeat(32)));
    file.run(VERSION_1);
    let voids = ["ledger", "--ledger", &file.path, "--void", &known, &unknown];
    let warnings = String::from_utf8(command().args(voids).output().unwrap().stderr).unwrap();
    assert!(
        warnings.contains(&format!("warning: {unknown}")) && !warnings.contains(&known),
        "{warnings}"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_export_that_cannot_be_written_fails() {
    let file = File::absent();
    file.run(VERSION_1);
    for flags in [&["--csv"][..], &["--csv", "--json"], &[]] {
        let full = fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
        let mut command = command();
        command.args(["ledger", "--ledger", &file.path]).args(flags).stdout(full);
        assert_eq!(command.output().unwrap().status.code(), Some(1), "{flags:?}");
    }
}

#[tokio::test]
async fn credentials_survive_a_restart_and_a_rotation() {
    let file = File::new();
    let secret_file = format!("{}.secret", file.path);
    let mut first = Receiver::start_from(command(), &["--ledger", &file.path]).await;
    let payer = Payer::of(&first.ready);
    first.stop().await;
    assert_eq!(fs::metadata(&secret_file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(snapshot(&file).keys().collect::<Vec<_>>(), ["books.db", "books.db.secret"]);
    let secret = fs::read_to_string(&secret_file).unwrap();
    assert!(!first.log().contains(secret.trim()) && !first.log().contains("keeps no records"));

    let second = Receiver::start_from(command(), &["--ledger", &file.path]).await;
    assert!(second.takes(&payer.packet(1)).await);

    fs::remove_file(&secret_file).unwrap();
    let rotated =
        Receiver::start_from(command(), &["--ledger", &file.path, "--retired-secret", &secret])
            .await;
    let new_payer = Payer::of(&rotated.ready);
    assert!(rotated.takes(&payer.packet(1)).await && rotated.takes(&new_payer.packet(1)).await);

    let last = Receiver::start_from(command(), &["--ledger", &file.path]).await;
    assert!(last.takes(&new_payer.packet(1)).await);
    assert!(matches!(last.send(&payer.packet(1)).await, ilp_stream_tokio::Reply::Reject(_)));
}

#[test]
fn a_damaged_secret_file_is_never_replaced_or_shown() {
    let file = File::absent();
    let path = file.folder.path().join("secret");
    fs::write(&path, "hunter2 hunter2").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    let flags = "receive --listen 0 --token t --address test.bob --asset USD:2 --secret-file";
    let output = command().args(flags.split(' ')).arg(&path).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(log.contains("nothing but the secret") && !log.contains("hunter2"), "{log}");
    assert_eq!(fs::read_to_string(path).unwrap(), "hunter2 hunter2");
}
