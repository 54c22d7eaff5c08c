//! Passwords and secrets stay out of errors and logs, and out of files that others can read.

use std::{fs, os::unix::fs::PermissionsExt};

use ilp_stream_ledger::Location;

use crate::{
    harness::{Books, Cluster, PASSWORD, Payer, Receiver, command, server_secret},
    process::{Net, Run, assert_says, ilp_stream, text},
    sqlite::File,
};

#[test]
fn a_mistyped_url_is_no_file_name_and_its_password_is_not_shown() {
    let file = File::absent();
    for url in [
        "postgres:/ann:hunter2@localhost/books",
        "postgres//ann:hunter2@localhost/books",
        "postgres:ann:hunter2@localhost",
        "postgres:ann:hunter2",
        "postgres/ann/hunter2@localhost/books",
        "postgress://ann:hunter2@localhost/books",
        "'postgres://ann:hunter2@localhost/books'",
        "postgres:\\\\ann:hunter2@localhost\\books",
        "//ann:hunter2@localhost/books",
        "ann:hunter2@localhost",
        "localhost/books?password=hunter2",
        "user=ann PASSWORD = hunter2",
        "Server=localhost;Pwd=hunter2",
        "postgres://localhost:1/books&password=hunter2",
        "postgres://localhost:1/books?sslrootcert=ca.pem?password=hunter2",
    ] {
        let shown = format!("{:?}", Location::parse(url).unwrap_err());
        assert!(!shown.contains("hunter2"), "{shown}");
        for arguments in ["init -vvv --ledger", "ledger --json --ledger", "ledger", "ledger --json"]
        {
            let ended = ilp_stream(arguments).arg(url).current_dir(&file.folder).run().exited(2);
            assert!(!ended.printed().contains("hunter2"), "{ended:?}");
        }
    }
    assert_eq!(fs::read_dir(&file.folder).unwrap().count(), 0);

    fs::create_dir(file.folder.path().join("env=a:b@c")).unwrap();
    for name in ["env=a:b@c/books.db", "ann@shop.db", "books-12:00.db", "postgres.db"] {
        ilp_stream("init --ledger").arg(name).current_dir(&file.folder).run().exited(0);
    }
}

#[test]
fn a_secret_file_that_others_can_read_is_refused() {
    let (file, net) = (File::new(), Net::start(""));
    let path = format!("{}.secret", file.path);
    fs::write(&path, server_secret().to_base64()).unwrap();
    let receive = |mode| {
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        net.command(&format!("receive --json --ledger {}", file.path)).start().next_json()
    };
    for mode in [0o644, 0o640, 0o604, 0o620] {
        assert_says(&receive(mode)["message"].to_string(), &[&path, "chmod 600"]);
    }
    assert_eq!(receive(0o400)["event"], "ready");
}

#[test]
fn a_service_with_spsp_prints_no_secret_to_its_log() {
    let net = Net::start("");
    for (flags, second_row) in [("--spsp 0", "asset"), ("", "secret")] {
        let mut receiver = net.command(&format!("receive {flags}")).start();
        assert!(receiver.next_line().starts_with("address"));
        assert!(receiver.next_line().starts_with(second_row), "{flags}");
        receiver.signal("TERM");
        assert!(!receiver.finish().exited(0).printed().contains("secret"));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_gets_no_secret_of_one_receivers_making_and_repeats_no_password() {
    let (cluster, file) = (Cluster::start(), File::absent());
    let url = cluster.url();
    Books(&url).init();
    for flags in ["", "--secret-file ilp-stream.secret"] {
        let mut receive = ilp_stream(&format!("receive --json --ledger {url} {flags}"));
        let error = receive.current_dir(&file.folder).run().last("error", 2);
        assert_says(text(&error["message"]), &["share one server secret"]);
    }
    assert_eq!(fs::read_dir(&file.folder).unwrap().count(), 0);

    fs::write(&file.path, server_secret().to_base64()).unwrap();
    fs::set_permissions(&file.path, fs::Permissions::from_mode(0o600)).unwrap();
    let left = Receiver::start(&["--ledger", &url]).await;
    let flags = ["--ledger", &url, "--secret-file", &file.path];
    let right = Receiver::start_from(command(), &flags).await;
    assert!(right.takes(&Payer::of(&left.ready).packet(1)).await);

    // The server quotes the user's name, which has the password in it here.
    let mut ledger =
        ilp_stream(&format!("ledger -vvv --ledger {}", url.replace("books:", "books;")));
    let printed = ledger.env("PGPASSWORD", "wrong").run().exited(1).printed();
    assert!(printed.contains("authentication failed") && !printed.contains(PASSWORD), "{printed}");
    let elsewhere = ilp_stream(&format!("ledger --ledger {url}2")).run().exited(2);
    assert_says(&elsewhere.stderr, &["no ledger at", "/postgres2"]);
}
