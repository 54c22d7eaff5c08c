//! The commands, and the way from the arguments to an exit code.

use std::{env, process::ExitCode};

use clap::{ArgAction, CommandFactory, Parser, Subcommand};

use crate::{failure::Failure, logging, output::Output};

/// Pay, receive and keep books over Interledger STREAM.
#[derive(Debug, Parser)]
#[command(name = "ilp-stream", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object a line on stdout, and nothing else there
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Log more to stderr; repeat for more still. ILP_STREAM_LOG takes a filter instead
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Completions { shell } => print_completions(shell, output),
        }
    }
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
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

fn run(command: Command, output: Output) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Failure::new(format_args!("cannot start threads: {error}")))?;
    let result = runtime.block_on(command.run(output));
    // A read of stdin cannot be interrupted, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    result
}

fn explain_usage(error: &clap::Error) -> ExitCode {
    if error.use_stderr() && env::args_os().any(|argument| argument == "--json") {
        let text = error.to_string();
        let summary = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let summary = summary.split_whitespace().collect::<Vec<_>>().join(" ");
        return Failure::usage(summary).report(Output::new(true));
    }
    // Nobody is left to tell if this fails.
    error.print().ok();
    ExitCode::from(if error.use_stderr() { 2 } else { 0 })
}

fn print_completions(shell: clap_complete::Shell, output: Output) -> Result<(), Failure> {
    if output.is_json() {
        return Err(Failure::usage("a completion script has no JSON form"));
    }
    // The generator panics when a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ilp-stream", &mut script);
    output.write(&script);
    Ok(())
}
