//! `sotto usage`.

use std::path::PathBuf;

use anyhow::Context;
use sotto_schemas::Digest;

use crate::{connect, output};

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's --state folder
    state: PathBuf,
    /// Name each client by the line of its token in this file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut accounts = sotto_daemon::usage(&args.state)
        .with_context(|| format!("can't read the accounts in {}", args.state.display()))?;
    let tokens = String::from_utf8_lossy(&connect::read(&args.token_file)?.unwrap_or_default()).into_owned();
    for (number, token) in
        (1..).zip(tokens.lines()).filter_map(|(number, line)| Some((number, sotto_schemas::dial::tokens(line).next()?)))
    {
        let digest = Digest::of(token.as_bytes()).to_string();
        accounts
            .iter_mut()
            .filter(|account| digest.starts_with(&account.client))
            .for_each(|account| account.client = format!("line {number}"));
    }
    if args.json {
        return output::json(&accounts);
    }
    let line = |store: &str, client: &str, counts: [String; 3]| {
        format!("{store:<32}  {client:<32}{}\n", counts.map(|count| format!("{count:>12}")).concat())
    };
    let rows = accounts.iter().map(|one| {
        line(&one.store_id, &one.client, [one.lookups, one.hits, one.oprf_calls].map(|count| count.to_string()))
    });
    output::result(
        line("store", "client", ["lookups", "hits", "OPRF calls"].map(String::from)) + &rows.collect::<String>(),
    )
}
