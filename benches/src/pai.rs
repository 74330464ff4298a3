//! Pai: a lookup beside an empty call to the same daemon, and the set-up's core by index.

use std::time::Instant;

use serde_json::{Value, json};
use sotto_client::{Client, Outcome, Refresh};
use sotto_pir::Seed;
use sotto_pir::pai::{CopyKeys, Shuffle, TAG, position_of};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::median;

/// Looks up each key of a file, in hex, with a health check before each.
pub fn lookups(server: &str, cache: &str, keys: &str) -> anyhow::Result<Value> {
    let keys = std::fs::read_to_string(keys)?.lines().map(hex::decode).collect::<Result<Vec<_>, _>>()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = Client::options(server).cache(cache).refresh(Refresh::WhenGone).connect().await?;
        let mut health =
            HealthClient::new(tonic::transport::Endpoint::from_shared(server.to_owned())?.connect().await?);
        let start = Instant::now();
        client.refresh().await?;
        let (set_up, mut empty, mut lookups) = (start.elapsed().as_secs_f64(), Vec::new(), Vec::new());
        for key in &keys {
            let start = Instant::now();
            health.check(HealthCheckRequest::default()).await?;
            let between = Instant::now();
            anyhow::ensure!(client.get(key).await?.outcome != Outcome::Absent, "a key was missed");
            lookups.push(between.elapsed().as_secs_f64());
            empty.push((between - start).as_secs_f64());
        }
        let traffic = client.traffic();
        Ok(json!({
            "set_up_seconds": set_up,
            "set_up_bytes": traffic.set_up,
            "lookup_bytes": (traffic.sent + traffic.received) / keys.len() as u64,
            "lookup_seconds": median(lookups),
            "empty_seconds": median(empty),
        }))
    })
}

/// Both passes over bare values, counting what would cross the network, and then a lookup by index.
pub fn core(records: u32, bytes: usize) -> anyhow::Result<Value> {
    let (shuffle, mut pieces, mut traffic, mut answer) = (Shuffle::new(records, bytes, false), Vec::new(), 0, None);
    let keys = CopyKeys::new(&shuffle, &Seed::random()?);
    for batch in 0..shuffle.batches() {
        pieces.push(shuffle.scatter(&keys, batch, &vec![batch as u8; shuffle.batch_bytes(batch)])?);
        traffic += shuffle.batch_bytes(batch) + 2 * pieces[batch].iter().map(Vec::len).sum::<usize>();
    }
    let query = keys.query(position_of(0));
    for bucket in 0..shuffle.buckets() {
        let entries = shuffle.gather(
            &keys,
            bucket,
            pieces.iter_mut().map(|batch| std::mem::take(&mut batch[bucket])).collect(),
        )?;
        traffic += entries.len();
        answer = answer.or(entries
            .chunks(shuffle.entry_bytes())
            .find(|entry| entry[..TAG] == query)
            .map(|entry| entry[TAG..].to_vec()));
    }
    let answer = answer.unwrap_or_default();
    anyhow::ensure!(keys.open(position_of(0), &answer)? == vec![0; bytes], "the lookup went wrong");
    Ok(json!({"set_up_bytes": traffic, "lookup_bytes": query.len() + answer.len()}))
}
