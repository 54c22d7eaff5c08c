//! Prints the tables of `docs/performance.md` that need processes of their own. The words `http`,
//! `btp` and `jobs` pick sections. Everything is on loopback.
//!
//! The program starts copies of itself, as `serve SERVER`, `RUNTIME pay` and `RUNTIME job`. A word
//! after the last picks the jobs that have it in their names.

mod btp;
mod http;
mod jobs;
mod load;
mod runtimes;
mod servers;

use std::process::Command;

use ilp_stream_benches::measure::Effort;

fn this_program() -> Command {
    Command::new(std::env::current_exe().expect("a path"))
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let effort = Effort::from_args();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", server] => servers::serve(server),
        [runtime, "pay"] => btp::row(effort, runtime),
        [runtime, "job"] => jobs::column(effort, runtime, ""),
        [runtime, "job", word] => jobs::column(effort, runtime, word),
        ref picked => {
            let http = http::table as fn(Effort);
            for (name, section) in [("http", http), ("btp", btp::table), ("jobs", jobs::table)] {
                if picked.is_empty() || picked.contains(&name) {
                    section(effort);
                }
            }
        }
    }
}
