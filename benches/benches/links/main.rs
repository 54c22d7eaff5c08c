//! Prints the tables of `docs/performance.md` that need processes of their own. The words `http`
//! and `btp` pick sections. Everything is on loopback.
//!
//! The program starts copies of itself, as `serve SERVER` and `pay RUNTIME`.

mod btp;
mod http;
mod load;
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
        ["pay", runtime] => btp::row(effort, runtime),
        ref picked => {
            for (name, section) in [("http", http::table as fn(Effort)), ("btp", btp::table)] {
                if picked.is_empty() || picked.contains(&name) {
                    section(effort);
                }
            }
        }
    }
}
