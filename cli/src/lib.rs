//! The `sotto` command: arguments and output only.

mod build;
mod get;
mod host;
mod keys;
mod keys_file;
mod output;
mod parse;
mod report;
mod selftest;
mod serve;
mod store;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
pub use host::{Host, Standalone};
pub use report::Bars;
use sotto_pipeline::{Progress, Report};

/// The exit status when `get` missed a key.
const MISSED: u8 = 1;
/// The exit status of any error.
const FAILED: u8 = 2;

/// Private key/value lookup for data lakes: the server answers without learning the key.
#[derive(Parser)]
#[command(
    name = "sotto",
    bin_name = "sotto",
    version,
    after_help = "Exit status: 0; 1 if `get` missed a key; 2 for any error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Build a version from a data lake and publish it to a store
    Build(Box<build::Args>),
    /// Answer lookups from a store's newest version
    Serve(serve::Args),
    /// Look keys up without showing them to the server
    Get(get::Args),
    /// List a store's versions
    Versions(store::VersionsArgs),
    /// Check every manifest and object of a store
    Verify(store::VerifyArgs),
    /// Publish an old version again, under a new number
    Rollback(store::RollbackArgs),
    /// Delete what no recent version or running build needs
    Gc(store::GcArgs),
    /// Make a key pair for signing versions
    Keygen(keys::Args),
    /// Check and time this machine's kernels and GPUs
    Selftest(selftest::Args),
}

/// Runs the command with these arguments, the first being its name, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>, host: &dyn Host) -> u8 {
    let command = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { FAILED } else { 0 };
        }
    };
    let status = match command {
        Command::Build(args) => build::run(*args, host).map(|()| 0),
        Command::Serve(args) => serve::run(args).map(|()| 0),
        Command::Get(args) => get::run(args).map(|all_found| if all_found { 0 } else { MISSED }),
        Command::Versions(args) => store::versions(args).map(|()| 0),
        Command::Verify(args) => store::verify(args).map(|()| 0),
        Command::Rollback(args) => store::rollback(args).map(|()| 0),
        Command::Gc(args) => store::gc(args).map(|()| 0),
        Command::Keygen(args) => keys::generate(args).map(|()| 0),
        Command::Selftest(args) => selftest::run(args).map(|()| 0),
    };
    status.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        FAILED
    })
}

/// Does what `sotto build` does with these arguments, but returns its report or error and prints neither.
pub fn build(arguments: Vec<OsString>, host: &dyn Host, progress: &dyn Progress) -> anyhow::Result<Report> {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Build {
        #[command(flatten)]
        args: build::Args,
    }

    let first_paragraph = |usage: clap::Error| {
        let text = usage.to_string();
        sotto_pipeline::Error::input(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    };
    Build::try_parse_from(arguments).map_err(first_paragraph)?.args.build(host, progress)
}
