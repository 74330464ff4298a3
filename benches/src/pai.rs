//! Pai: a lookup beside an empty call to the same daemon, and the set-up's core by index.

use std::time::Instant;

use serde_json::{Value, json};
use sotto_client::{Client, Outcome, Refresh};
use sotto_pir::Seed;
use sotto_pir::copies::{Shuffle, TAG, position_of};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::timing::median;

/// Looks up each key of a file, in hex, with a health check before each.
pub fn lookups(server: &str, cache: &str, keys: &str) -> anyhow::Result<Value> {
    let keys = std::fs::read_to_string(keys)?.lines().map(hex::decode).collect::<Result<Vec<_>, _>>()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = Client::options(server).cache(cache).refresh(Refresh::WhenGone).connect().await?;
        let channel = tonic::transport::Endpoint::from_shared(server.to_owned())?.connect().await?;
        let mut health = HealthClient::new(channel);
        let start = Instant::now();
        client.refresh().await?;
        let set_up_seconds = start.elapsed().as_secs_f64();

        let mut empty_calls = Vec::new();
        let mut lookups = Vec::new();
        for key in &keys {
            let start = Instant::now();
            health.check(HealthCheckRequest::default()).await?;
            let between = Instant::now();
            anyhow::ensure!(client.get(key).await?.outcome != Outcome::Absent, "a key was missed");
            lookups.push(between.elapsed().as_secs_f64());
            empty_calls.push((between - start).as_secs_f64());
        }
        let traffic = client.traffic();
        Ok(json!({
            "set_up_seconds": set_up_seconds,
            "set_up_bytes": traffic.set_up,
            "lookup_bytes": (traffic.sent + traffic.received) / keys.len() as u64,
            "lookup_seconds": median(lookups),
            "empty_seconds": median(empty_calls),
        }))
    })
}

/// Runs both passes of a set-up over bare values, counting what would cross the network, and then a lookup by index.
pub fn core(records: u32, value_bytes: usize) -> anyhow::Result<Value> {
    let shuffle = Shuffle::new(records, value_bytes, false);
    let keys = shuffle.keys(&Seed::random()?);
    let mut traffic = 0;

    // Each batch comes down. Its pieces go up, and come down again in the second pass.
    let mut pieces_by_batch = Vec::new();
    for batch in 0..shuffle.batches() {
        let values = vec![batch as u8; shuffle.batch_bytes(batch)];
        let pieces = shuffle.scatter(&keys, batch, &values)?;
        traffic += values.len() + 2 * pieces.iter().map(Vec::len).sum::<usize>();
        pieces_by_batch.push(pieces);
    }

    // Each pile's entries go up. The daemon's answer is the entry whose tag is the query.
    let query = keys.query(position_of(0));
    let mut answer = None;
    for pile in 0..shuffle.piles() {
        let pieces = pieces_by_batch.iter_mut().map(|pieces| std::mem::take(&mut pieces[pile])).collect();
        let entries = shuffle.gather(&keys, pile, pieces)?;
        traffic += entries.len();
        if let Some(entry) = entries.chunks(shuffle.entry_bytes()).find(|entry| entry[..TAG] == query) {
            answer.get_or_insert_with(|| entry[TAG..].to_vec());
        }
    }
    let answer = answer.unwrap_or_default();
    anyhow::ensure!(keys.open(position_of(0), &answer)? == vec![0; value_bytes], "the lookup went wrong");
    Ok(json!({"set_up_bytes": traffic, "lookup_bytes": query.len() + answer.len()}))
}
