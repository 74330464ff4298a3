//! `sotto versions`, `verify`, `rollback` and `gc`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use indicatif::HumanCount;
use sotto_schemas::Summary;
use sotto_store::{Reconfiguration, Retention, Store};

use crate::output::{self, count, size};
use crate::{keys, parse};

/// The arguments of `sotto versions`.
#[derive(clap::Args)]
pub struct VersionsArgs {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    store: String,
    /// Print a JSON array, oldest first
    #[arg(long)]
    json: bool,
}

/// Prints a store's versions, as a table or as JSON.
pub fn versions(args: VersionsArgs) -> anyhow::Result<()> {
    let summaries = Store::open(&args.store)?.summaries()?;
    if args.json {
        return output::json(&summaries);
    }
    if summaries.is_empty() {
        output::note(format_args!("{} holds no version", args.store));
        return Ok(());
    }
    let mut text = aligned_line(["version", "created", "keys", "table", "layers", "hint", "new hint", ""]);
    text.extend(summaries.iter().map(version_line));
    output::result(text)
}

/// One version's line in the output of `sotto versions`.
fn version_line(summary: &Summary) -> String {
    aligned_line([
        &summary.version.to_string(),
        &summary.created.map(|time| format!("{time:?}")).unwrap_or_default(),
        &HumanCount(summary.keys).to_string(),
        &size(summary.sizes.table_bytes),
        &summary.layers.to_string(),
        &size(summary.sizes.hint_bytes),
        &size(summary.sizes.new_hint_bytes),
        &summary.restores.map(|version| format!("restores {version}")).unwrap_or_default(),
    ])
}

/// Sets the cells of one line of `sotto versions` in their columns.
fn aligned_line([version, created, keys, table, layers, hint, new_hint, note]: [&str; 8]) -> String {
    let line =
        format!("{version:>7}  {created:<20}  {keys:>13}  {table:>9}  {layers:>6}  {hint:>9}  {new_hint:>9}  {note}");
    format!("{}\n", line.trim_end())
}

/// The arguments of `sotto verify`.
#[derive(clap::Args)]
pub struct VerifyArgs {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    store: String,
}

/// Checks a store, prints each fault, and fails if there is any.
pub fn verify(args: VerifyArgs) -> anyhow::Result<()> {
    let report = Store::open(&args.store)?.verify()?;
    for (version, fault) in &report.faults {
        output::note(format_args!("version {version}: {fault}"));
    }
    if !report.faults.is_empty() {
        let faults = count(report.faults.len() as u64, "fault");
        let or_roll_back = match report.whole.last() {
            Some(version) => format!(", or roll back to version {version}, which is whole"),
            None => String::new(),
        };
        bail!("found {faults} in {}\n  help: build again with --full{or_roll_back}", args.store);
    }
    let versions = count(report.whole.len() as u64, "version");
    let collected = match report.collected.len() {
        0 => String::new(),
        collected => format!("; {collected} older collected"),
    };
    output::result(format!("{versions} whole ({} read){collected}\n", size(report.bytes)))
}

/// The arguments of `sotto rollback`.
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

/// Publishes an old version again, and prints its new number.
pub fn rollback(args: RollbackArgs) -> anyhow::Result<()> {
    let key = keys::signing(args.sign_key.as_deref())?;
    let reconfiguration = if args.reconfigure { Reconfiguration::Allow } else { Reconfiguration::Refuse };
    let (version, _before) = Store::open(&args.store)?.rollback(args.version, key.as_ref(), reconfiguration)?;
    output::result(format!("published version {}, which restores version {}\n", version.number(), args.version))
}

/// The arguments of `sotto gc`.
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

/// Deletes what a store no longer needs, and prints how much that was.
pub fn gc(args: GcArgs) -> anyhow::Result<()> {
    let retention = Retention { versions: args.keep as usize, min_age: args.min_age };
    let report = Store::open(&args.store)?.collect(retention)?;
    let files = count(report.files, "file");
    let versions = count(report.kept as u64, "version");
    output::result(format!("deleted {files} ({}), kept {versions}\n", size(report.bytes)))
}
