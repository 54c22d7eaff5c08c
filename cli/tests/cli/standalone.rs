//! What needs nothing else running: `demo`, `sim`, help and completions.

use crate::process::{Run, amount, assert_says, ilp_stream, text, totals};

const COMMANDS: [&str; 15] = [
    "demo",
    "pay",
    "quote",
    "init",
    "settle",
    "receive",
    "invoice",
    "pipe",
    "net",
    "decode",
    "sim",
    "ledger",
    "backup",
    "restore",
    "completions",
];

#[test]
fn the_demo_pays_many_packets_across_a_rate() {
    let done = ilp_stream("demo --json").run().last("done", 0);
    // 12.50 USD at 0.92, less 0.5%.
    assert_eq!(totals(&done), [12_500_000_000, 11_442_500, 0]);
    assert_eq!((amount(&done["received"]), text(&done["asset"])), (11_442_500, "EUR"));
    assert_eq!([&done["packets"], &done["bytes"]], [1250, 1 << 20]);
    let plain = ilp_stream("demo --send 1USD").run().exited(0);
    assert_says(&plain.stdout, &["delivered  0.9154 EUR", "received   0.9154 EUR in 100 packets"]);
}

#[test]
fn the_digest_depends_on_the_seeds_and_not_on_the_threads() {
    let sim = |flags| ilp_stream(&format!("sim --json {flags}")).run().last("done", 0);
    let (one, three) = (sim("--seeds 6 --threads 1"), sim("--seeds 6 --threads 3"));
    for field in ["digest", "steps", "faults", "endings"] {
        assert!(one[field] == three[field] && !one[field].is_null(), "{field}");
    }
    assert_eq!(one["seeds"], 6);
    assert_ne!(sim("--seeds 6 --first 1")["digest"], one["digest"]);
    assert_eq!(sim("--seed 4")["digest"], sim("--seeds 1 --first 4")["digest"]);
}

#[test]
fn a_seed_replays_byte_for_byte() {
    let replay = || ilp_stream("sim --seed 4").run().exited(0).stdout;
    let trace = replay();
    assert!(
        trace == replay() && trace.lines().take_while(|line| !line.contains("digest")).count() > 5
    );
}

#[test]
fn a_seed_of_the_whole_stack_replays_in_another_process_and_on_any_thread() {
    let sim = |flags| ilp_stream(&format!("sim --stack --json {flags}")).run().last("done", 0);
    let (one, three) = (sim("--seeds 6 --threads 1"), sim("--seeds 6 --threads 3"));
    assert!(one["digest"] == three["digest"] && one["faults"]["socket: short read"].is_u64());
    let replay = || ilp_stream("sim --stack --seed 4").run().exited(0).stdout;
    let trace = replay();
    assert!(trace == replay() && trace.contains("logs in"));
}

#[test]
fn help_has_examples_and_hides_the_environment() {
    let names =
        ["LINK", "TOKEN", "INCOMING_TOKEN", "SECRET", "SERVER_SECRET", "LEDGER", "CALLBACK_URL"];
    for command in COMMANDS.into_iter().chain([""]) {
        let mut help = ilp_stream(&format!("{command} --help"));
        help.envs(names.map(|name| (format!("ILP_STREAM_{name}"), "hunter2")));
        let help = help.run().exited(0).stdout;
        assert!(help.contains("Examples:") && !help.contains("hunter2"), "{help}");
    }
}

#[test]
fn every_flag_in_the_manual_exists() {
    let flags = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
        let is_flag = |word: &&str| word.starts_with("--") && !word.starts_with("---");
        words.filter(is_flag).map(String::from).collect()
    };
    let helps = COMMANDS.map(|command| ilp_stream(&format!("{command} -h")).run().stdout);
    // Those of Cargo and of PostgreSQL's tools come first.
    let others = "--locked --path --git --profile --no-default-features --format --clean --single-transaction";
    let known = flags(&format!("{others} {}", helps.concat()));
    for page in ["cli", "deploying", "money", "payouts", "security", "tutorial", "wallets"] {
        let path = format!("{}/../docs/{page}.md", env!("CARGO_MANIFEST_DIR"));
        for flag in flags(&std::fs::read_to_string(path).unwrap()) {
            assert!(known.contains(&flag), "docs/{page}.md has {flag}, and no command does");
        }
    }
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = ilp_stream(&format!("completions {shell}")).run().exited(0).stdout;
        assert_says(&script, &COMMANDS);
    }
}

#[test]
fn bash_has_a_case_for_every_command_that_it_recognises() {
    let script = ilp_stream("completions bash").run().stdout;
    let names = script.lines().filter_map(|line| line.trim().strip_prefix("cmd=\"ilp"));
    let cases: Vec<_> = names.map(|name| format!(" ilp{})", name.trim_end_matches('"'))).collect();
    assert!(cases.len() > COMMANDS.len());
    assert_eq!(cases.iter().find(|case| !script.contains(*case)), None);
}

#[test]
fn closed_outputs_are_no_failure() {
    let closed = || std::io::pipe().unwrap().1;
    for (command, code) in [
        ("--help", 0),
        ("completions bash", 0),
        ("sim --seed 1", 0),
        ("demo --json --send 0.05USD -vvv", 0),
        ("decode 0e0c46303206746573742e610000", 0),
        ("decode ff", 1),
        ("pay", 2),
    ] {
        ilp_stream(command).stdout(closed()).stderr(closed()).run().exited(code);
    }
}
