//! `sotto plan`, which compares the schemes for some data.

use anyhow::bail;
use sotto_pipeline::{Candidate, Comparison, Data, InProcess};

use crate::host::Host;
use crate::output::{self, count, size};
use crate::report::Bars;
use crate::{parse, table};

/// The headings of the table's columns of figures.
const HEADINGS: [&str; 7] = ["hint", "set-up", "lookup", "memory", "scan", "all bytes", "all time"];

#[derive(clap::Args)]
pub struct Args {
    /// The source, as for `sotto build`
    #[arg(value_name = "SOURCE", required_unless_present = "keys", requires = "key")]
    sources: Vec<String>,
    /// The key's column, or several for a composite key
    #[arg(long, value_name = "COL[,COL]", value_delimiter = ',')]
    key: Vec<String>,
    /// In place of a source: this many keys
    #[arg(long, value_name = "N", conflicts_with_all = ["sources", "key"], value_parser = clap::value_parser!(u64).range(..1 << 40))]
    keys: Option<u64>,
    /// The length of each of their values
    #[arg(long, value_name = "SIZE", requires = "keys", conflicts_with = "set", value_parser = parse::size)]
    value_bytes: Option<u64>,
    /// What a client's link carries in a second, for the estimates; the default is 100 Mbit/s
    #[arg(long, value_name = "SIZE", default_value = "12.5MB", value_parser = parse::size)]
    link_speed: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    table: table::Args,
}

/// Prints what each scheme would cost for a source, or for a number of keys.
pub fn run(args: Args, host: &dyn Host) -> anyhow::Result<()> {
    anyhow::ensure!(args.link_speed > 0, "--link-speed must be above 0");
    let options = args.table.options(&args.sources, &args.key, "")?;
    let data = match (args.keys, args.value_bytes) {
        (Some(_), None) if !options.is_set() => bail!("--keys needs --value-bytes, or --set"),
        (Some(keys), length) => Data::uniform(keys, length.unwrap_or(0), &options)?,
        (None, _) => sotto_pipeline::measure(&options, &InProcess::new(None, None), host.importer(), &Bars::default())?,
    };
    let comparison = sotto_pipeline::compare(&data, &options, args.link_speed as f64);
    if comparison.schemes.iter().all(|candidate| candidate.sizes.is_none()) {
        let line = |candidate: &Candidate| format!("\n  {}: {}", candidate.scheme, refusal(candidate));
        bail!("no scheme can do this:{}", comparison.schemes.iter().map(line).collect::<String>());
    }
    if args.json { output::json(&comparison) } else { output::result(comparison_text(&comparison)) }
}

/// The comparison as a table with a row for each scheme, and a recommendation.
fn comparison_text(Comparison { keys, lookups, schemes, recommended, .. }: &Comparison) -> String {
    let mut text = format!(
        "{}, and {} by each client of each version (--lookups)\n\n",
        count(*keys, "key"),
        count(*lookups, "lookup")
    );
    text += &line("scheme", HEADINGS, "the daemon learns");
    text.extend(schemes.iter().map(row));
    text += "\nSizes are a build's. Times are estimates, with the scan on one core.\n";
    if let Some(best) = schemes.iter().find(|candidate| Some(candidate.scheme) == *recommended) {
        text += &format!("recommended: --scheme {}\n", best.scheme);
        for other in schemes.iter().filter(|other| other.sizes.is_some() && other.total_seconds < best.total_seconds) {
            let drawback = if other.experimental {
                "but is experimental"
            } else {
                "if the daemon may keep a copy for each client and link its lookups"
            };
            text += &format!("--scheme {} is faster still, {drawback}\n", other.scheme);
        }
    }
    text
}

/// A scheme's row of the table: its costs, or why it can't be used.
fn row(candidate: &Candidate) -> String {
    let Some(sizes) = candidate.sizes else {
        return format!("{:<8}  {}\n", candidate.scheme, refusal(candidate));
    };
    let cells = [
        size_or_none(sizes.hint_bytes),
        size_or_none(sizes.setup_bytes),
        size_or_none(sizes.query_bytes + sizes.answer_bytes),
        size_or_none(sizes.table_bytes),
        time(candidate.daemon_seconds),
        size_or_none(candidate.traffic_bytes),
        time(candidate.total_seconds),
    ];
    line(candidate.scheme, cells.each_ref().map(String::as_str), &candidate.reveals)
}

/// One line of the table, with its cells aligned under the [`HEADINGS`].
fn line(scheme: &str, cells: [&str; HEADINGS.len()], reveals: &str) -> String {
    format!("{scheme:<8}{}  {reveals}\n", cells.map(|cell| format!(" {cell:>10}")).concat())
}

fn refusal(candidate: &Candidate) -> &str {
    candidate.refusal.as_deref().unwrap_or_default()
}

fn size_or_none(bytes: u64) -> String {
    if bytes == 0 { "none".into() } else { size(bytes) }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..0.0001 => "< 0.1 ms".into(),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}
