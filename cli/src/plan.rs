//! `sotto plan`.

use anyhow::bail;
use sotto_pipeline::{Candidate, Comparison, Data, InProcess};

use crate::output::{self, count, size};
use crate::report::Bars;
use crate::{Host, parse, table};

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

pub fn run(args: Args, host: &dyn Host) -> anyhow::Result<()> {
    anyhow::ensure!(args.link_speed > 0, "--link-speed must be above 0");
    let options = args.table.options(&args.sources, &args.key, "")?;
    let data = match (args.keys, args.value_bytes) {
        (Some(_), None) if options.goals.form.length().is_none() => bail!("--keys needs --value-bytes, or --set"),
        (Some(keys), length) => Data::uniform(keys, length.unwrap_or(0), &options)?,
        (None, _) => sotto_pipeline::measure(&options, &InProcess::new(None, None), host.importer(), &Bars::default())?,
    };
    let comparison = sotto_pipeline::compare(&data, &options, args.link_speed as f64);
    if comparison.schemes.iter().all(|one| one.sizes.is_none()) {
        bail!(
            "no scheme can do this:{}",
            comparison
                .schemes
                .iter()
                .map(|one| format!("\n  {}: {}", one.scheme, one.refusal.as_deref().unwrap_or_default()))
                .collect::<String>()
        );
    }
    if args.json { output::json(&comparison) } else { output::result(table(&comparison)) }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..0.0001 => "< 0.1 ms".into(),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}

fn table(Comparison { keys, lookups, schemes, recommended, .. }: &Comparison) -> String {
    let line = |scheme: &str, cells: [&str; 7], reveals: &str| {
        format!("{scheme:<8}{}  {reveals}\n", cells.map(|cell| format!(" {cell:>10}")).concat())
    };
    let row = |one: &Candidate| {
        let Some(sizes) = one.sizes else {
            return format!("{:<8}  {}\n", one.scheme, one.refusal.as_deref().unwrap_or_default());
        };
        let [hint, set_up, lookup, memory, traffic] = [
            sizes.hint_bytes,
            sizes.setup_bytes,
            sizes.query_bytes + sizes.answer_bytes,
            sizes.table_bytes,
            one.traffic_bytes,
        ]
        .map(|bytes| if bytes == 0 { "none".into() } else { size(bytes) });
        line(
            one.scheme,
            [&hint, &set_up, &lookup, &memory, &time(one.daemon_seconds), &traffic, &time(one.total_seconds)],
            &one.reveals,
        )
    };
    let mut text = format!(
        "{}, and {} by each client of each version (--lookups)\n\n",
        count(*keys, "key"),
        count(*lookups, "lookup")
    );
    text +=
        &line("scheme", ["hint", "set-up", "lookup", "memory", "scan", "all bytes", "all time"], "the daemon learns");
    text.extend(schemes.iter().map(row));
    text += "\nSizes are a build's. Times are estimates, with the scan on one core.\n";
    if let Some(best) = schemes.iter().find(|one| Some(one.scheme) == *recommended) {
        text += &format!("recommended: --scheme {}\n", best.scheme);
        for other in schemes.iter().filter(|other| other.sizes.is_some() && other.total_seconds < best.total_seconds) {
            text += &format!(
                "--scheme {} is faster still, if the daemon may keep a copy for each client and link its lookups\n",
                other.scheme
            );
        }
    }
    text
}
