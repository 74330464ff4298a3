//! The `sotto` command.

fn main() -> std::process::ExitCode {
    sotto_cli::run(std::env::args_os(), &sotto_cli::Standalone).into()
}
