//! A set's false negatives and false positives, counted by reading its table in the open.

use anyhow::Context;
use rayon::prelude::*;
use serde_json::{Value, json};
use sotto_schemas::objects;

use crate::stored_table::StoredTable;

/// How many of the keys 0, 1, 2 and so on a set has: below `members`, and among as many from there on.
pub fn count(store: &str, members: u64) -> anyhow::Result<Value> {
    let StoredTable { partition, objects: shard_objects, .. } = StoredTable::open(store)?;
    let layout = partition.layout();
    let shards = partition.shards();
    let hash_seed = partition.version().hash_seed();
    let tables = shards
        .iter()
        .zip(&shard_objects)
        .map(|(shard, object)| objects::read_table(object, &shard.spec))
        .collect::<Result<Vec<_>, _>>()?;
    let fingerprint_bytes = layout.form().fixed_length().context("it is no set")? as usize;
    let has = |number: &u64| {
        let key = hash_seed.hash_key(number.to_string().as_bytes());
        let place = shards.partition_point(|shard| shard.bands.end <= layout.band_of(&key, 0));
        let stored = layout.extract(&key, fingerprint_bytes, 0, shards[place].bands.start, &tables[place]);
        stored.is_some_and(|bytes| key.fingerprint().starts_with(&bytes))
    };
    let true_positives = (0..members).into_par_iter().filter(has).count();
    let false_positives = (members..2 * members).into_par_iter().filter(has).count();
    Ok(json!([true_positives, false_positives]))
}
