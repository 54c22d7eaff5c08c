//! The `ilp-stream` command.

fn main() -> std::process::ExitCode {
    ilp_stream::main()
}
