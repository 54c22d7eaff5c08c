//! Runs the commands of `docs/tutorial.md` as the page has them, but on ports that are free.
//!
//! Each `sh` block goes to a shell. A `text` block after it has lines that it must print, in which
//! `...` stands for anything. `ILP_TEST_BINARY` names a binary to run in place of this build's.

use std::{env, fs, os::unix::fs::symlink};

use crate::process::{Process, Run, isolated};

/// The page's scripts, each with the output that the page shows for it.
fn steps(page: &str) -> Vec<(&str, &str)> {
    let mut steps = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) if !script.starts_with("cargo install") => steps.push((script, "")),
            ("text", shown) => steps.last_mut().unwrap().1 = shown,
            _ => {}
        }
    }
    steps
}

#[track_caller]
fn assert_shows(printed: &str, shown: &str) {
    let mut lines = printed.lines();
    for wanted in shown.lines().filter(|line| *line != "...") {
        let (start, end) = wanted.split_once("...").unwrap_or((wanted, ""));
        let matches = |line: &str| line.starts_with(start.trim()) && line.ends_with(end.trim());
        assert!(lines.any(|line| matches(line.trim())), "{wanted:?} is missing from:\n{printed}");
    }
}

/// Waits until a server prints its own URL in `scheme`.
fn url_of(server: &mut Process, scheme: &str) -> String {
    loop {
        let line = server.next_line();
        if let Some(url) = line.split([' ', ',', '\n']).find(|word| word.starts_with(scheme)) {
            return url.into();
        }
    }
}

#[test]
fn a_shop_is_paid_and_a_killed_job_finishes() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tutorial.md"));
    let (page, folder) = (page.unwrap(), tempfile::tempdir().unwrap());
    let binary = env::var("ILP_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_ilp-stream").into());
    symlink(fs::canonicalize(binary).unwrap(), folder.path().join("ilp-stream")).unwrap();
    let path = format!("{}:{}", folder.path().display(), env::var("PATH").unwrap());

    let (mut link, mut servers, mut urls) = (None, Vec::new(), Vec::<(String, String)>::new());
    let mut all_printed = String::new();
    for (script, shown) in steps(&page) {
        let mut shell = isolated("sh");
        shell.current_dir(&folder).env("PATH", &path).arg("-c");
        shell.envs(link.iter().map(|url| ("ILP_STREAM_LINK", url)));
        if script.starts_with("ilp-stream net ") {
            let mut net = shell.arg(format!("exec {} --listen 0", script.trim())).start();
            link = Some(url_of(&mut net, "btp+ws://"));
            servers.push(net);
        } else if let Some((before, rest)) = script.split_once("--spsp ") {
            let (port, after) = rest.split_once(char::is_whitespace).unwrap();
            let mut receiver = shell.arg(format!("exec {before} --spsp 0 {after}")).start();
            urls.push((
                format!("http://127.0.0.1:{port}/"),
                url_of(&mut receiver, "http://") + "/",
            ));
            servers.push(receiver);
        } else {
            let script = urls.iter().fold(script.to_owned(), |it, (from, to)| it.replace(from, to));
            // A failure in the middle of a script does not reach its exit code.
            let (ended, fails) = (shell.arg(&script).run(), shown.starts_with("error:"));
            assert_eq!(ended.stderr.contains("error:"), fails, "{script}{ended:?}");
            let printed = ended.exited(fails.into()).printed();
            assert_shows(&printed, shown);
            all_printed += &printed;
        }
    }
    // Whatever becomes of the page, it has to reach these.
    assert_shows(
        &all_printed,
        "status ... paid\ncomplete ... 3 of 3 payouts\n201.00 USD ... (all)",
    );
}
