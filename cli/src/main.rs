//! The `sotto` command.

/// A build allocates and frees gigabytes in large blocks. The system's allocator would fault each in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    sotto_pipeline::silence_caught_panics();
    sotto_cli::run(std::env::args_os(), &sotto_cli::Standalone).into()
}
