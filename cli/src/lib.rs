//! The `sotto` command: arguments and output only.

mod build;
mod connect;
mod get;
mod host;
mod keys;
mod keys_file;
mod load;
mod output;
mod parse;
mod plan;
mod report;
mod selftest;
mod serve;
mod store;
mod table;
mod usage;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
pub use host::{Host, Standalone};
pub use report::Bars;
use sotto_pipeline::{Progress, Report};

/// A build allocates and frees gigabytes in large pieces. The system's allocator would fault each in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Compare the schemes for some data, and recommend one
    Plan(Box<plan::Args>),
    /// Build a version from a data lake and publish it to a store
    Build(Box<build::Args>),
    /// Answer lookups from a store's newest version
    Serve(Box<serve::Args>),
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
    /// List what each client of a chargeable table has used
    Usage(usage::Args),
    /// Make a key pair for signing versions, or a key for blinding a table
    Keygen(keys::Args),
    /// Check and time this machine's kernels and GPUs
    Selftest(selftest::Args),
    /// Measure a daemon with real queries
    Load(load::Args),
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Lets each flag of the commands that run unattended be a variable too: `--keep-for` is `SOTTO_KEEP_FOR`.
fn with_variables(command: clap::Command) -> clap::Command {
    let variable = |flag: clap::Arg| match flag
        .get_long()
        .map(|name| format!("SOTTO_{}", name.to_uppercase().replace('-', "_")))
    {
        Some(name) if flag.get_action().takes_values() => flag.env(name).hide_env_values(true),
        Some(name) => flag.env(name).hide_env_values(true).value_parser(clap::builder::BoolishValueParser::new()),
        None => flag,
    };
    ["build", "serve", "get", "load"]
        .iter()
        .fold(command, |all, name| all.mut_subcommand(name, |one| one.mut_args(variable)))
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sotto", &mut script);
    output::result(script)
}

/// Runs the command with these arguments, the first being its name, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>, host: &dyn Host) -> u8 {
    let command = match with_variables(Cli::command())
        .try_get_matches_from(arguments)
        .and_then(|given| Cli::from_arg_matches(&given))
    {
        Ok(cli) => cli.command,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { FAILED } else { 0 };
        }
    };
    let status = match command {
        Command::Plan(args) => plan::run(*args, host).map(|()| 0),
        Command::Usage(args) => usage::run(args).map(|()| 0),
        Command::Build(args) => build::run(*args, host).map(|()| 0),
        Command::Serve(args) => serve::run(*args).map(|()| 0),
        Command::Get(args) => get::run(args).map(|all_found| if all_found { 0 } else { MISSED }),
        Command::Versions(args) => store::versions(args).map(|()| 0),
        Command::Verify(args) => store::verify(args).map(|()| 0),
        Command::Rollback(args) => store::rollback(args).map(|()| 0),
        Command::Gc(args) => store::gc(args).map(|()| 0),
        Command::Keygen(args) => keys::generate(args).map(|()| 0),
        Command::Selftest(args) => selftest::run(args).map(|()| 0),
        Command::Load(args) => load::run(args).map(|()| 0),
        Command::Completions { shell } => completions(shell).map(|()| 0),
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
