//! `sotto load`.

use crate::{connect, output, parse};

#[derive(clap::Args)]
pub struct Args {
    /// Callers, each of which waits for its answer before it asks again
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse::threads)]
    callers: usize,
    /// Queries in all
    #[arg(long, value_name = "N", default_value = "100", value_parser = parse::count)]
    queries: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: connect::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let options = args.connect.options()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let measured =
        runtime.block_on(async { options.connect().await?.load(args.callers, args.queries as u64).await })?;
    let (queries, seconds, shed) = (measured.latencies.len(), measured.elapsed.as_secs_f64(), measured.shed);
    let percentile = |percent: usize| measured.latencies.get((queries * percent).div_ceil(100).saturating_sub(1));
    let [p50, p90, p99, most] =
        [50, 90, 99, 100].map(|percent| percentile(percent).map_or(0.0, |time| time.as_secs_f64() * 1e3));
    let rate = queries as f64 / seconds;
    if args.json {
        return output::json(&serde_json::json!({
            "queries": queries, "callers": args.callers, "seconds": seconds, "queries_per_second": rate, "shed": shed,
            "p50_ms": p50, "p90_ms": p90, "p99_ms": p99, "max_ms": most,
        }));
    }
    output::result(format!(
        "{rate:.1} queries a second: {queries} right answers in {seconds:.2} s, after {shed} refusals for overload\n\
         latency: p50 {p50:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms, max {most:.1} ms\n"
    ))
}
