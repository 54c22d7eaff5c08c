//! The commands, and the way from the arguments to an exit code.

mod reference;

use std::{env, process::ExitCode};

use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand, error::ContextValue};
use ilp_stream_ledger::Location;

use crate::{
    decode, demo, failure::Failure, input, ledger, logging, net, output::Output, pay, pipe,
    receive, settle, signals, sim, threads,
};

const EXAMPLES: &str = "\
Examples:
  ilp-stream demo                      a whole payment, with nothing else running
  ilp-stream net                       a local network; then, in other terminals:
  ilp-stream receive --spsp 8080
  ilp-stream pay http://127.0.0.1:8080/bob --send 12.50USD

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 ended with money in doubt.";

const DEMO_EXAMPLES: &str = "\
Examples:
  ilp-stream demo
  ilp-stream demo --send 250USD";

const RECEIVE_EXAMPLES: &str = "\
Examples:
  ilp-stream receive --spsp 8080 --echo
  ilp-stream receive --spsp 8080 --ledger books.db --token shop        (after `init`)
  ilp-stream receive --stateless --listen 7770 --address test.shop --asset USD:9 --token ...";

const LEDGER_EXAMPLES: &str = "\
Examples:
  ilp-stream ledger --ledger books.db
  ilp-stream ledger --ledger postgres://localhost/shop --csv > packets.csv
  ilp-stream ledger --ledger books.db --invoices --status open
  ilp-stream ledger --ledger books.db --follow --json --after CURSOR";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  ilp-stream completions bash > ~/.local/share/bash-completion/completions/ilp-stream
  ilp-stream completions fish > ~/.config/fish/completions/ilp-stream.fish";

/// Pay, receive and keep books over Interledger STREAM.
#[derive(Debug, Parser)]
#[command(name = "ilp-stream", version, max_term_width = 100, after_help = EXAMPLES)]
#[command(after_long_help = reference::ALL)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object a line on stdout, and nothing else there
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Log more to stderr, up to three times. ILP_STREAM_LOG takes a filter instead
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Pay a local receiver over a local network, and show both ends' totals
    #[command(after_help = DEMO_EXAMPLES, after_long_help = reference::DEMO)]
    Demo(demo::Args),
    /// Pay a receiver, or a file of payouts
    #[command(after_help = pay::EXAMPLES, after_long_help = reference::PAY)]
    Pay(pay::Args),
    /// Show what a payment would cost and deliver, moving no money
    #[command(after_help = pay::quote::EXAMPLES, after_long_help = reference::QUOTE)]
    Quote(pay::TermsArgs),
    /// Create a ledger, for `pay --id`, `receive` and `invoice`
    #[command(after_help = ledger::init::EXAMPLES, after_long_help = reference::INIT)]
    Init(ledger::init::Args),
    /// Record what became of money in doubt, from a total or from lists of packets
    #[command(after_help = settle::EXAMPLES, after_long_help = reference::SETTLE)]
    Settle(settle::Args),
    /// Take money until a signal comes, and keep books of it
    #[command(after_help = RECEIVE_EXAMPLES, after_long_help = reference::RECEIVE)]
    Receive(Box<receive::Args>),
    /// Create an invoice, which limits what a tag receives, or show, cancel or wait for one
    #[command(after_help = ledger::invoice::EXAMPLES, after_long_help = reference::INVOICE)]
    Invoice(ledger::invoice::Args),
    /// Show a ledger's totals by tag, export or follow its packets, or list its invoices, payments and doubts
    #[command(after_help = LEDGER_EXAMPLES, after_long_help = reference::LEDGER)]
    Ledger(ledger::command::Args),
    /// Write a checked snapshot of a ledger to a new file
    #[command(after_help = ledger::backup::EXAMPLES, after_long_help = reference::BACKUP)]
    Backup(ledger::backup::BackupArgs),
    /// Make a ledger from a backup
    #[command(after_help = ledger::backup::EXAMPLES, after_long_help = reference::BACKUP)]
    Restore(ledger::backup::RestoreArgs),
    /// Copy stdin to a stream, and the stream to stdout
    #[command(after_help = pipe::EXAMPLES, after_long_help = reference::PIPE)]
    Pipe(pipe::Args),
    /// Run a local development network, where any token gets an address
    #[command(after_help = net::EXAMPLES, after_long_help = reference::NET)]
    Net(net::Args),
    /// Explain an ILP or BTP packet
    #[command(after_help = decode::EXAMPLES, after_long_help = reference::DECODE)]
    Decode(decode::Args),
    /// Run seeded simulations of the protocol under faults
    #[command(after_help = sim::EXAMPLES, after_long_help = reference::SIM)]
    Sim(sim::Args),
    /// Print a completion script for a shell
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Demo(args) => demo::run(args, output).await,
            Self::Pay(args) => pay::run(args, output).await,
            Self::Quote(args) => pay::quote::run(args, output).await,
            Self::Init(args) => ledger::init::run(args, output).await,
            Self::Settle(args) => settle::run(args, output).await,
            Self::Pipe(args) => pipe::run(args, output).await,
            Self::Net(args) => net::run(args, output).await,
            Self::Decode(args) => decode::run(&args, output),
            Self::Sim(args) => sim::run(&args, output).await,
            Self::Receive(args) => receive::run(*args, output).await,
            Self::Invoice(args) => ledger::invoice::run(args, output).await,
            Self::Ledger(args) => ledger::command::run(args, output).await,
            Self::Backup(args) => ledger::backup::back_up(args, output).await,
            Self::Restore(args) => ledger::backup::restore(args, output).await,
            Self::Completions { shell } => print_completions(shell, output),
        }
    }
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error) => return explain_usage(&error),
    };
    let output = Output::new(cli.json);
    logging::start(cli.verbose);
    match run(cli.command, output) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(output),
    }
}

fn parse() -> Result<Cli, clap::Error> {
    // An empty variable counts as unset, as it does in the library.
    let unless_empty = |arg: clap::Arg| match arg.get_env().map(env::var) {
        Some(Ok(value)) if input::trim(&value).is_empty() => arg.env(None),
        _ => arg,
    };
    let command = with_examples_first(Cli::command())
        .mut_subcommands(|command| with_examples_first(command).mut_args(unless_empty));
    Cli::from_arg_matches(&command.try_get_matches()?)
}

/// `-h` ends with the examples. `--help` would show the reference in their place, and shows both.
fn with_examples_first(command: clap::Command) -> clap::Command {
    let texts = command.get_after_help().zip(command.get_after_long_help());
    match texts.map(|(examples, reference)| format!("{examples}\n\n{reference}")) {
        Some(both) => command.after_long_help(both),
        None => command,
    }
}

fn run(command: Command, output: Output) -> Result<(), Failure> {
    let runtime = threads::start()
        .map_err(|error| Failure::new(format_args!("cannot start threads: {error}")))?;
    let result = runtime.block_on(async {
        signals::survive_file_size_limit()?;
        command.run(output).await
    });
    // A read of stdin cannot be interrupted, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    result
}

/// Clap quotes the argument that it refuses, which may be a database's URL that lacks its `--ledger`.
fn without_passwords(error: &clap::Error) -> String {
    let quoted = error.context().filter_map(|(_, value)| match value {
        ContextValue::String(text) if !text.starts_with("--") => Some(text),
        _ => None,
    });
    let secrets = quoted.filter(|text| Location::may_hold_password(text));
    secrets.fold(error.to_string(), |text, secret| text.replace(secret, "..."))
}

fn explain_usage(error: &clap::Error) -> ExitCode {
    let text = without_passwords(error);
    if error.use_stderr() && env::args_os().any(|argument| argument == "--json") {
        let summary = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let summary = summary.split_whitespace().collect::<Vec<_>>().join(" ");
        return Failure::usage(summary).report(Output::new(true));
    }
    if error.use_stderr() {
        // It quotes arguments, which may have been pasted from anywhere.
        text.lines().for_each(|line| Output::new(false).note(line));
    } else {
        // Nobody is left to tell if this fails.
        error.print().ok();
    }
    ExitCode::from(if error.use_stderr() { 2 } else { 0 })
}

fn print_completions(shell: clap_complete::Shell, output: Output) -> Result<(), Failure> {
    if output.is_json() {
        return Err(Failure::usage("a completion script has no JSON form"));
    }
    // The generator panics when a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ilp-stream", &mut script);
    // Its bash script spells our hyphen in two ways, and so completes no command's flags.
    let script = String::from_utf8_lossy(&script).replace("ilp__subcmd__stream", "ilp__stream");
    output.write(script.as_bytes());
    Ok(())
}
