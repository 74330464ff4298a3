//! What a build shows while it runs and when it ends.

use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{HumanCount, ProgressBar};
use sotto_pipeline::{Change, Error, Progress, Report, Stage, StageReport};

use crate::output::{self, count, size};

/// A bar for the stage that runs and a line for each that has ended, on standard error.
pub struct Bars(Mutex<ProgressBar>);

impl Default for Bars {
    fn default() -> Self {
        Self(Mutex::new(ProgressBar::hidden()))
    }
}

impl Bars {
    fn current(&self) -> MutexGuard<'_, ProgressBar> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.current().finish_and_clear();
    }
}

impl Progress for Bars {
    fn begin(&self, stage: Stage, tasks: usize) {
        *self.current() = output::bar(stage, tasks as u64, "{pos}/{len}");
    }

    fn advance(&self) -> Result<(), Error> {
        self.current().inc(1);
        Ok(())
    }

    fn end(&self, StageReport { stage, tasks, seconds, bytes, .. }: &StageReport) {
        self.current().finish_and_clear();
        let written = if *bytes > 0 { format!(", wrote {}", size(*bytes)) } else { String::new() };
        output::note(format_args!("{stage:>10} {seconds:6.2} s  {}{written}", count(*tasks as u64, "task")));
    }

    fn note(&self, note: &str) {
        self.current().suspend(|| output::note(note));
    }
}

pub fn summary(Report { summary, work, seconds, .. }: &Report, store: &str) -> String {
    let (version, sizes) = (summary.version, summary.sizes);
    let headline = match work.change {
        Change::None => {
            return format!("nothing to publish: the source is unchanged, and {store} stays at version {version}\n");
        }
        _ if summary.published => format!("published version {version} to {store} in {seconds:.1} s"),
        _ => format!("would publish version {version} to {store}; nothing was written"),
    };
    let mut rows = format!("{} in {}", count(work.source_rows, "row"), count(work.source_files as u64, "file"));
    for (number, noun) in [(work.duplicates, "duplicate"), (work.null_keys, "null key")] {
        if number > 0 {
            rows += &format!(", less {}", count(number, noun));
        }
    }
    let [added, changed, deleted] = [work.added, work.changed, work.deleted].map(HumanCount);
    let (change, hint) = match work.change {
        Change::Layer => (
            format!("a layer of {added} new, {changed} changed and {deleted} deleted keys"),
            format!("for a new client, and {} for one that has the version before", size(sizes.new_hint_bytes)),
        ),
        _ if summary.partitions > 1 => (
            "a new base".into(),
            format!(
                "at most for each of {}, so up to {} in the store",
                count(summary.partitions.into(), "partition"),
                size(sizes.hint_bytes * u64::from(summary.partitions))
            ),
        ),
        _ => ("a new base".into(), "for each client to download".into()),
    };
    let mut lines = vec![
        headline,
        format!("  made    {change}, since {}", work.reason),
        format!("  keys    {} ({rows})", HumanCount(summary.keys)),
        format!(
            "  table   {} on the server ({} × {})",
            size(sizes.table_bytes),
            count(sizes.rows, "row"),
            count(sizes.columns, "column")
        ),
        match (sizes.setup_bytes, sizes.hint_bytes) {
            (0, 0) => format!("  hint    none: the manifest's {} are the whole download", size(sizes.manifest_bytes)),
            (0, bytes) => format!("  hint    {} {hint}", size(bytes)),
            (bytes, _) => format!("  set-up  {} of traffic for each client", size(bytes)),
        },
        format!("  lookup  {} up, {} down", size(sizes.query_bytes), size(sizes.answer_bytes)),
        format!("  device  {} ({})", work.device, work.processor),
    ];
    lines.extend(summary.false_positive_rate.map(|rate| match rate {
        0.5.. => "  set     any absent key is found by at most half of all clients".into(),
        _ => format!("  set     an absent key is found at most once in 2^{} lookups", -rate.log2()),
    }));
    lines.extend((summary.reveal_bits > 0).then(|| {
        format!(
            "  leak    each lookup reveals {0} bits of its key's hash; clients must pass --allow-reveal-bits {0}",
            summary.reveal_bits
        )
    }));
    lines.extend(summary.blinded.then(|| "  secret  keys are blinded; serve it with the same --blind-key".into()));
    lines.extend(summary.snapshot.iter().map(|snapshot| format!("  source  snapshot {snapshot}")));
    if work.reused_shards > 0 {
        let (shards, hints) = (count(work.reused_shards as u64, "shard"), count(work.reused_hints as u64, "hint"));
        lines.push(format!("  reused  {shards} and {hints} of a build that was stopped"));
    }
    lines.join("\n") + "\n"
}
