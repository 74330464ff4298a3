//! The scan, the hint product and the client on a store's newest version, each beside the machine's own limit.

use anyhow::Context;
use bytes::Bytes;
use rayon::prelude::*;
use serde_json::{Value, json};
use sotto_kernels::{Kernel, Table};
use sotto_pir::KeyHash;
use sotto_pir::record::Record;
use sotto_pir::scheme::{ScanClient, Stored};
use sotto_pir::simple::{DIMENSION, Simple};
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Version, objects};
use sotto_store::Store;

use crate::{limits, median, timed};

/// A limit and what is measured against it take turns this often, so that both see the same noise.
const ROUNDS: usize = 15;
/// Rows for timing the hint product: about what one task of a build has.
const HINT_ROWS: usize = 5_000;
const BATCH: usize = 16;

/// The first partition of a store's newest version, mapped.
struct Mapped {
    kernel: Kernel,
    version: Version,
    objects: Vec<Bytes>,
    hints: Vec<Bytes>,
    client: Box<dyn ScanClient>,
}

impl Mapped {
    fn open(store: &str) -> anyhow::Result<Self> {
        let (store, kernel) = (Store::open(store)?, Kernel::detect()?);
        let version = store.newest()?.context("the store is empty")?;
        let objects =
            version.shards().par_iter().map(|shard| store.map(Kind::Table, shard.table)).collect::<Result<_, _>>()?;
        let hints = version
            .hints()
            .map(|hint| Ok(Bytes::copy_from_slice(&store.map(Kind::Hint, hint)?)))
            .collect::<anyhow::Result<Vec<_>>>()?;
        Ok(Self { client: version.client(kernel, &hints)?, kernel, version, objects, hints })
    }

    fn answer(&self, queries: &[&[u8]]) -> anyhow::Result<Vec<Vec<u8>>> {
        let shards: Vec<Stored<'_>> = self
            .objects
            .iter()
            .enumerate()
            .map(|(place, object)| self.version.stored(place, object))
            .collect::<Result<_, _>>()?;
        Ok(self.version.scheme().scanning()?.answer(self.kernel, &shards, queries)?)
    }

    /// Times a plain read and each step of one lookup.
    fn look_up(&self, [read, prepare, aim, scan, decode]: &mut [Vec<f64>; 5]) -> anyhow::Result<()> {
        timed(read, || limits::read(&self.objects));
        let prepared = timed(prepare, || self.client.prepare(1))?.remove(0);
        let (query, pending) = timed(aim, || prepared.aim(&KeyHash([1; 16])))?;
        let answer = timed(scan, || self.answer(&[&query]))?.remove(0);
        let found = timed(decode, || self.client.decode(pending.receive(&answer)?))?;
        anyhow::ensure!(matches!(found, None | Some(Record::Null)), "an absent key was found");
        Ok(())
    }

    fn report(&self, times: [Vec<f64>; 5]) -> Value {
        let [read, prepare, aim, scan, decode] = times.map(median);
        json!({
            "kernel": self.kernel.name(),
            "table_bytes": self.objects.iter().map(Bytes::len).sum::<usize>(),
            "read_seconds": read,
            "prepare_seconds": prepare,
            "aim_seconds": aim,
            "scan_seconds": scan,
            "decode_seconds": decode,
        })
    }
}

/// One lookup in each of some stores, which take turns.
pub fn lookups(stores: &[&str], threads: &rayon::ThreadPool) -> anyhow::Result<Value> {
    let mut all = stores
        .iter()
        .map(|store| Ok((Mapped::open(store)?, Default::default())))
        .collect::<anyhow::Result<Vec<_>>>()?;
    for _ in 0..ROUNDS {
        threads.install(|| all.iter_mut().try_for_each(|(mapped, times)| mapped.look_up(times)))?;
    }
    Ok(all.into_iter().map(|(mapped, times)| mapped.report(times)).collect())
}

/// The same for a table of `simple`, with batches and the hint product.
pub fn everything(store: &str) -> anyhow::Result<Value> {
    let (mapped, mut times, mut more) = (Mapped::open(store)?, Default::default(), <[Vec<f64>; 5]>::default());
    let queries = mapped
        .client
        .prepare(BATCH)?
        .into_iter()
        .map(|prepared| Ok(prepared.aim(&KeyHash([1; 16]))?.0))
        .collect::<anyhow::Result<Vec<_>>>()?;
    let queries: Vec<&[u8]> = queries.iter().map(Vec::as_slice).collect();
    let [hash, full_batch, prepare_batch, hint, peaks] = &mut more;
    for _ in 0..ROUNDS {
        mapped.look_up(&mut times)?;
        timed(hash, || {
            mapped.objects.par_iter().chain(&mapped.hints).with_max_len(1).map(|object| Digest::of(object)).max()
        });
        timed(full_batch, || mapped.answer(&queries.repeat(2)))?;
        timed(prepare_batch, || mapped.client.prepare(BATCH))?;
    }

    let (scheme, mut tables): (&Simple, Vec<Table<'_>>) =
        (mapped.version.scheme().hinted(0).context("it has no hint")?, Vec::new());
    for (shard, object) in
        mapped.version.shards().iter().zip(&mapped.objects).filter(|(shard, _)| shard.rows.start < HINT_ROWS)
    {
        tables.push(objects::read_table(object, &shard.extent)?);
    }
    for _ in 0..3 {
        peaks.extend(limits::peak(mapped.kernel));
        timed(hint, || mapped.kernel.multiply(&tables, scheme.columns(), scheme.hint_factor()));
    }
    // A byte times a number is four byte products.
    let products = 4 * DIMENSION * tables.iter().map(|table| table.rows() * table.columns()).sum::<usize>();
    let (mut report, [hash, full_batch, prepare_batch, hint, peak]) = (mapped.report(times), more.map(median));
    for (name, figure) in [
        ("hash_seconds", hash),
        ("batch_of_32_seconds", full_batch),
        ("batch", BATCH as f64),
        ("prepare_batch_seconds", prepare_batch),
        ("hint_products_per_second", products as f64 / hint),
        ("peak_products_per_second", peak),
    ] {
        report[name] = figure.into();
    }
    Ok(report)
}

/// How many of the keys 0, 1, 2 and so on a set has, below `members` and among as many above. It reads in the open.
pub fn membership(store: &str, members: u64) -> anyhow::Result<Value> {
    let Mapped { version, objects: mapped, .. } = Mapped::open(store)?;
    let (layout, shards) = (version.layout(), version.shards());
    let tables = shards
        .iter()
        .zip(&mapped)
        .map(|(shard, object)| objects::read_table(object, &shard.extent))
        .collect::<Result<Vec<_>, _>>()?;
    let length = layout.form().length().context("it is no set")? as usize;
    let has = |number: &u64| {
        let key = version.hash_seed().hash_key(number.to_string().as_bytes());
        let place = shards.partition_point(|shard| shard.bands.end <= layout.band_of(&key, 0));
        layout
            .extract(&key, length, 0, shards[place].bands.start, &tables[place])
            .is_some_and(|bytes| key.fingerprint().starts_with(&bytes))
    };
    Ok(json!([0..members, members..2 * members].map(|keys| keys.into_par_iter().filter(has).count())))
}
