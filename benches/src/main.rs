//! The measurements that need to be inside the product. Each prints JSON; `benches/run.py` makes the stores, and judges.

mod limits;
mod pai;
mod scan;
mod synthetic;

use std::hint::black_box;
use std::time::Instant;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let pool = |threads: &str| anyhow::Ok(rayon::ThreadPoolBuilder::new().num_threads(threads.parse()?).build()?);
    let figures = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["everything", threads, store] => pool(threads)?.install(|| scan::everything(store)),
        ["lookups", threads, ref stores @ ..] => scan::lookups(stores, &pool(threads)?),
        ["synthetic", cases] => pool("1")?.install(|| synthetic::scans(cases)),
        ["membership", store, members] => scan::membership(store, members.parse()?),
        ["pai", server, cache, keys] => pai::lookups(server, cache, keys),
        ["pai-core", records, bytes] => pai::core(records.parse()?, bytes.parse()?),
        _ => anyhow::bail!("no such measurement"),
    };
    println!("{}", figures?);
    Ok(())
}

fn timed<T>(times: &mut Vec<f64>, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let output = black_box(work());
    times.push(start.elapsed().as_secs_f64());
    output
}

/// 0 if there are none.
fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}
