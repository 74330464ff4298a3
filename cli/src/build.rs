//! `sotto build`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::ProgressBar;
use sotto_pipeline::{InProcess, OnDuplicate, OnNullKey, Options, Progress, Report, SchemeName, Stage, StageReport};
use sotto_pir::Seed;
use sotto_pir::fuse::Arity;
use sotto_pir::plan::{Goals, Shape};
use sotto_schemas::keys::KeyFormat;

use crate::output::{self, count, size};
use crate::parse::{self, choice};

#[derive(clap::Args)]
pub struct Args {
    /// Parquet files, or folders of them
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// The key's column, or several for a composite key
    #[arg(long, required = true, value_name = "COL[,COL]", value_delimiter = ',')]
    key: Vec<String>,
    /// The value's columns [default: all but the key's]
    #[arg(long, value_name = "COL[,COL]", value_delimiter = ',')]
    value: Vec<String>,
    /// The store: a folder, or an s3://, gs:// or az:// URL
    #[arg(long, value_name = "STORE")]
    to: String,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    /// Print the summary of the build that would be made, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// How text keys are compared
    #[arg(long, help_heading = "Rows", default_value = "exact",
        value_parser = choice(&[("exact", KeyFormat::Exact), ("lowercase", KeyFormat::Lowercase), ("hex", KeyFormat::Hex)]))]
    key_format: KeyFormat,
    /// What to do when rows share a key; rows are in order of file name, then of place in the file
    #[arg(long, help_heading = "Rows", default_value = "error",
        value_parser = choice(&[("error", OnDuplicate::Error), ("first", OnDuplicate::First), ("last", OnDuplicate::Last)]))]
    on_duplicate: OnDuplicate,
    /// What to do with a row whose key is null
    #[arg(long, help_heading = "Rows", default_value = "error",
        value_parser = choice(&[("error", OnNullKey::Error), ("skip", OnNullKey::Skip)]))]
    on_null_key: OnNullKey,
    /// Publish a version even if it has no keys
    #[arg(long, help_heading = "Rows")]
    allow_empty: bool,

    /// How the table is read privately
    #[arg(long, help_heading = "Plan", default_value = "simple", value_parser = choice(&[("simple", SchemeName::Simple)]))]
    scheme: SchemeName,
    /// `frodo` makes the hint smallest and the query largest
    #[arg(long, help_heading = "Plan", default_value = "balanced",
        value_parser = choice(&[("balanced", Shape::Balanced), ("frodo", Shape::Frodo)]))]
    layout: Shape,
    /// How many columns a key has
    #[arg(long, help_heading = "Plan", default_value = "4", value_parser = choice(&[("3", Arity::Three), ("4", Arity::Four)]))]
    arity: Arity,
    /// Lookups that a client makes per hint download; fewer make the hint smaller and the query larger
    #[arg(long, help_heading = "Plan", value_name = "N", default_value_t = Goals::default().lookups,
        value_parser = clap::value_parser!(u64).range(1..))]
    lookups: u64,
    /// The largest hint that clients may be asked to download
    #[arg(long, help_heading = "Plan", value_name = "SIZE", default_value = "512MiB", value_parser = parse::size)]
    max_hint: u64,
    /// 64 hex digits that make the build repeatable [default: random]
    #[arg(long, help_heading = "Plan", value_name = "HEX", value_parser = parse::seed)]
    seed: Option<Seed>,
    /// Build the whole table anew
    #[arg(long, help_heading = "Plan")]
    full: bool,

    /// Threads to use [default: one a core]
    #[arg(long, help_heading = "Resources", value_name = "N", value_parser = parse::threads)]
    threads: Option<usize>,
    /// The most memory to use, mapped files aside [default: as many tasks at once as fit in 2GiB]
    #[arg(long, help_heading = "Resources", value_name = "SIZE", value_parser = parse::size)]
    memory: Option<u64>,
}

impl Args {
    fn options(&self) -> Options {
        let mut options = Options::new(self.sources.clone(), self.key.clone(), self.to.clone());
        options.value = self.value.clone();
        options.scheme = self.scheme;
        options.goals = Goals { shape: self.layout, arity: self.arity, lookups: self.lookups, max_hint: self.max_hint };
        options.key_format = self.key_format;
        options.on_duplicate = self.on_duplicate;
        options.on_null_key = self.on_null_key;
        options.allow_empty = self.allow_empty;
        options.seed = self.seed;
        options.dry_run = self.dry_run;
        options
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let bars = Bars(Mutex::new(ProgressBar::hidden()));
    let report = sotto_pipeline::build(&args.options(), &InProcess::new(args.threads, args.memory), &bars);
    bars.current().finish_and_clear();
    if args.json { output::json(&report?) } else { output::result(summary(&report?, &args.to)) }
}

struct Bars(Mutex<ProgressBar>);

impl Bars {
    fn current(&self) -> MutexGuard<'_, ProgressBar> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for Bars {
    fn begin(&self, stage: Stage, tasks: usize) {
        *self.current() = output::bar(stage, tasks as u64, "{pos}/{len}");
    }

    fn advance(&self) {
        self.current().inc(1);
    }

    fn end(&self, report: &StageReport) {
        self.current().finish_and_clear();
        let written = if report.bytes > 0 { format!(", wrote {}", size(report.bytes)) } else { String::new() };
        output::note(format_args!(
            "{:>8} {:6.2} s  {}{written}",
            report.stage,
            report.seconds,
            count(report.tasks as u64, "task")
        ));
    }
}

fn summary(report: &Report, store: &str) -> String {
    let Report { summary, input, seconds, .. } = report;
    let sizes = summary.sizes;
    let headline = if summary.published {
        format!("published version {} to {store} in {seconds:.1} s", summary.version)
    } else {
        format!("would publish version {} to {store}; nothing was written", summary.version)
    };
    let mut rows = format!("{} in {}", count(input.source_rows, "row"), count(input.source_files as u64, "file"));
    for (number, noun) in [(input.duplicates, "duplicate"), (input.null_keys, "null key")] {
        if number > 0 {
            rows += &format!(", less {}", count(number, noun));
        }
    }
    let lines = [
        headline,
        format!("  keys    {} ({rows})", indicatif::HumanCount(summary.keys)),
        format!(
            "  table   {} on the server ({} × {})",
            size(sizes.table_bytes),
            count(sizes.rows, "row"),
            count(sizes.columns, "column")
        ),
        format!("  hint    {} for each client to download", size(sizes.hint_bytes)),
        format!("  lookup  {} up, {} down", size(sizes.query_bytes), size(sizes.answer_bytes)),
    ];
    lines.join("\n") + "\n"
}
