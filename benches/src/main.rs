//! Times the scan, the hint product and the client on a store's newest version, each beside the machine's own limit.
//!
//! `sotto-bench STORE THREADS` prints one JSON object. `benches/run.py` makes the stores and judges the figures.

mod limits;

use std::hint::black_box;
use std::time::Instant;

use anyhow::Context;
use bytes::Bytes;
use rayon::prelude::*;
use serde_json::{Value, json};
use sotto_kernels::{Kernel, Table};
use sotto_pir::KeyHash;
use sotto_pir::simple::DIMENSION;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Version};
use sotto_store::{Cache, Store};

/// A limit and what is measured against it take turns this often, so that both see the same noise.
const ROUNDS: usize = 15;
/// Rows for timing the hint product: about what one task of a build has.
const HINT_ROWS: usize = 5_000;
const BATCH: usize = 16;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, store, threads] = &arguments[..] else { anyhow::bail!("usage: sotto-bench STORE THREADS") };
    let store = Store::open(store)?;
    let version = store.newest()?.context("the store is empty")?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.parse()?).build()?;
    println!("{}", pool.install(|| measure(&store, &version))?);
    Ok(())
}

fn measure(store: &Store, version: &Version) -> anyhow::Result<Value> {
    let kernel = Kernel::detect()?;
    let (mut objects, mut hints) = (Vec::new(), Vec::new());
    for shard in version.shards() {
        objects.push(Cache::unnamed().fetch(Some(store), Kind::Table, shard.table)?);
        hints.push(Bytes::copy_from_slice(&store.map(Kind::Hint, shard.hint)?));
    }
    let (tables, scheme) = (version.tables(&objects)?, version.scheme());
    let client = version.client(kernel, &hints)?;
    let key = KeyHash([1; 16]);
    let mut queries = Vec::new();
    for prepared in client.prepare(BATCH)? {
        queries.push(prepared.aim(&key)?.0);
    }
    let queries: Vec<&[u8]> = queries.iter().map(Vec::as_slice).collect();

    let mut times: [Vec<f64>; 9] = Default::default();
    for _ in 0..ROUNDS {
        let [read, hash, scan, batch, full_batch, prepare, prepare_batch, aim, decode] = &mut times;
        timed(read, || limits::read(&objects));
        timed(hash, || objects.par_iter().chain(&hints).with_max_len(1).map(|object| Digest::of(object)).max());
        timed(batch, || scheme.answer(kernel, &tables, &queries))?;
        timed(full_batch, || scheme.answer(kernel, &tables, &queries.repeat(2)))?;
        timed(prepare_batch, || client.prepare(BATCH))?;
        let prepared = timed(prepare, || client.prepare(1))?.remove(0);
        let (query, pending) = timed(aim, || prepared.aim(&key))?;
        let answer = timed(scan, || scheme.answer(kernel, &tables, &[&query]))?.remove(0);
        anyhow::ensure!(
            timed(decode, || client.decode(pending.receive(&answer)?))?.is_none(),
            "an absent key was found"
        );
    }
    let [read, hash, scan, batch, full_batch, prepare, prepare_batch, aim, decode] = times.map(median);
    let (hint_rate, peak_rate) = hint_rates(kernel, version, &tables);
    Ok(json!({
        "kernel": kernel.name(),
        "table_bytes": objects.iter().map(Bytes::len).sum::<usize>(),
        "read_seconds": read,
        "hash_seconds": hash,
        "batch_of_32_seconds": full_batch,
        "scan_seconds": scan,
        "batch": BATCH,
        "batch_seconds": batch,
        "prepare_seconds": prepare,
        "prepare_batch_seconds": prepare_batch,
        "aim_seconds": aim,
        "decode_seconds": decode,
        "hint_products_per_second": hint_rate,
        "peak_products_per_second": peak_rate,
    }))
}

/// Byte products a second: in the hint product, with the expansion of A, and at the cores' peak.
fn hint_rates(kernel: Kernel, version: &Version, tables: &[Table<'_>]) -> (f64, Option<f64>) {
    let mut rows = 0;
    let wanted = |table: &&Table<'_>| {
        rows += table.rows();
        rows - table.rows() < HINT_ROWS
    };
    let tables: Vec<Table<'_>> = tables.iter().take_while(wanted).copied().collect();
    let products = 4 * DIMENSION * tables.iter().map(|table| table.rows() * table.columns()).sum::<usize>();
    let (mut times, mut peaks) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        peaks.extend(limits::peak(kernel));
        timed(&mut times, || kernel.multiply(&tables, version.scheme().columns(), version.scheme().hint_factor()));
    }
    (products as f64 / median(times), (!peaks.is_empty()).then(|| median(peaks)))
}

fn timed<T>(times: &mut Vec<f64>, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let output = black_box(work());
    times.push(start.elapsed().as_secs_f64());
    output
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
