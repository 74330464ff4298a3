//! `sotto versions`, `verify`, `rollback` and `gc`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use indicatif::HumanCount;
use sotto_schemas::Summary;
use sotto_store::{Retention, Store};

use crate::output::{self, count, size};
use crate::{keys, parse};

#[derive(clap::Args)]
pub struct VersionsArgs {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    store: String,
    /// Print a JSON array, oldest first
    #[arg(long)]
    json: bool,
}

pub fn versions(args: VersionsArgs) -> anyhow::Result<()> {
    let summaries = Store::open(&args.store)?.summaries()?;
    if args.json {
        return output::json(&summaries);
    } else if summaries.is_empty() {
        output::note(format_args!("{} holds no version", args.store));
        return Ok(());
    }
    let line = |[version, created, keys, table, layers, hint, new_hint, note]: [&str; 8]| {
        format!("{version:>7}  {created:<20}  {keys:>13}  {table:>9}  {layers:>6}  {hint:>9}  {new_hint:>9}  {note}")
            .trim_end()
            .to_owned()
            + "\n"
    };
    let row = |summary: &Summary| {
        line([
            &summary.version.to_string(),
            &summary.created.map(|time| format!("{time:?}")).unwrap_or_default(),
            &HumanCount(summary.keys).to_string(),
            &size(summary.sizes.table_bytes),
            &summary.layers.to_string(),
            &size(summary.sizes.hint_bytes),
            &size(summary.sizes.new_hint_bytes),
            &summary.restores.map(|version| format!("restores {version}")).unwrap_or_default(),
        ])
    };
    let heading = line(["version", "created", "keys", "table", "layers", "hint", "new hint", ""]);
    output::result(heading + &summaries.iter().map(row).collect::<String>())
}

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    store: String,
}

pub fn verify(args: VerifyArgs) -> anyhow::Result<()> {
    let verified = Store::open(&args.store)?.verify()?;
    for (version, fault) in &verified.faults {
        output::note(format_args!("version {version}: {fault}"));
    }
    if !verified.faults.is_empty() {
        let help = verified.whole.last().map(|version| format!(", or roll back to version {version}, which is whole"));
        let faults = count(verified.faults.len() as u64, "fault");
        bail!("found {faults} in {}\n  help: build again with --full{}", args.store, help.unwrap_or_default());
    }
    let collected = match verified.collected.len() {
        0 => String::new(),
        collected => format!("; {collected} older collected"),
    };
    output::result(format!(
        "{} whole ({} read){collected}\n",
        count(verified.whole.len() as u64, "version"),
        size(verified.bytes)
    ))
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    store: String,
    /// The version to publish again
    version: u64,
    /// Sign the new manifest with the key in this file
    #[arg(long, value_name = "FILE", env = "SOTTO_SIGN_KEY")]
    sign_key: Option<PathBuf>,
    /// Allow another signing key than that version's or the newest's, or other blinding than the newest's
    #[arg(long)]
    reconfigure: bool,
}

pub fn rollback(args: RollbackArgs) -> anyhow::Result<()> {
    let key = keys::signing(args.sign_key.as_deref())?;
    let (published, _) = Store::open(&args.store)?.rollback(args.version, key.as_ref(), args.reconfigure)?;
    output::result(format!("published version {}, which restores version {}\n", published.number(), args.version))
}

#[derive(clap::Args)]
pub struct GcArgs {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    store: String,
    /// Keep this many of the newest versions
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    keep: u32,
    /// Also keep whatever was written or served this recently
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = parse::duration)]
    min_age: Duration,
}

pub fn gc(args: GcArgs) -> anyhow::Result<()> {
    let collected =
        Store::open(&args.store)?.collect(Retention { versions: args.keep as usize, min_age: args.min_age })?;
    let (files, kept) = (count(collected.files, "file"), count(collected.kept as u64, "version"));
    output::result(format!("deleted {files} ({}), kept {kept}\n", size(collected.bytes)))
}
