//! The `fellow` binary.

fn main() -> std::process::ExitCode {
    fellow::cli::main(None)
}
