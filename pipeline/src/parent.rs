//! Reading the version that an update builds on: its indexes, and its records in the open.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sotto_pir::record;
use sotto_pir::spill::Spill;
use sotto_schemas::index::{DigestKey, Index};
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Object, Shard, Version, objects};
use sotto_store::Store;

use crate::Error;
use crate::work::Entry;

/// A parent as a task names it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ParentName {
    store: String,
    number: u64,
    digest: Digest,
}

pub(crate) struct Parent {
    store: Store,
    pub version: Version,
}

impl ParentName {
    pub fn new(store: &str, version: &Version) -> Result<Self, Error> {
        Ok(Self {
            store: Store::open(store)?.storage().absolute_location(),
            number: version.number(),
            digest: version.digest(),
        })
    }

    pub fn open(&self) -> Result<Parent, Error> {
        let store = Store::open(&self.store)?;
        let version = Some(store.version(self.number)?).filter(|version| version.digest() == self.digest);
        Ok(Parent { store, version: version.ok_or_else(|| Error::input("the store was replaced during the build"))? })
    }
}

fn unusable(error: impl std::fmt::Display) -> Error {
    Error::input(format!("can't build on the last version: {error}")).help("build from the whole source with --full")
}

impl Parent {
    fn map(&self, kind: Kind, object: Object) -> Result<bytes::Bytes, Error> {
        self.store.map(kind, object).map_err(|error| match error {
            sotto_store::Error::Missing(_) | sotto_store::Error::Format { .. } => unusable(error),
            error => error.into(),
        })
    }

    fn index(&self, index: Option<Object>) -> Result<Index, Error> {
        Index::read(self.map(Kind::Index, index.ok_or_else(|| unusable("it has no index"))?)?).map_err(unusable)
    }

    pub fn digest_key(&self) -> Result<DigestKey, Error> {
        Ok(self
            .index(self.version.shards().iter().filter_map(|shard| shard.index).min_by_key(|index| index.bytes))?
            .digest_key())
    }

    /// The newest entry of each key of a bucket, in order of hash, among the layers from `lowest` up.
    pub fn newest(&self, bucket: usize, buckets: usize, lowest: usize) -> Result<Vec<Entry>, Error> {
        // An audited set's first partition has all keys.
        let (mut entries, partitions) = (Vec::new(), 1usize << self.version.manifest().reveal_bits);
        for partition in self
            .version
            .partitions()
            .take(((bucket + 1) * partitions).div_ceil(buckets))
            .skip(bucket * partitions / buckets)
        {
            for shard in partition.shards().iter().rev().filter(|shard| shard.layer >= lowest && shard.level == 0) {
                let own = partition.layout().layers()[shard.layer].band_seeds.len();
                let [first, end] =
                    [shard.bands.start, shard.bands.end].map(|band| partition.partition() as usize * own + band);
                if own == 0
                    || first * buckets < (bucket + 1) * own * partitions && bucket * own * partitions < end * buckets
                {
                    let index = self.index(shard.index)?;
                    let [start, end] = [bucket, bucket + 1]
                        .map(|edge| index.entries().partition_point(|entry| entry.key.part_of(buckets) < edge));
                    entries.extend(index.entries()[start..end].iter().map(|head| Entry::stored(*head, shard.layer)));
                }
            }
        }
        // The sort is stable, and higher layers came first.
        entries.sort_by_key(Entry::key);
        entries.dedup_by_key(|entry| entry.key());
        Ok(entries)
    }

    fn spill(&self, shard: &Shard) -> Result<Spill, Error> {
        let Some(hint) = shard.hint else { return Ok(Spill::default()) };
        Ok(Spill::new([objects::read_hint(&self.map(Kind::Hint, hint)?, &shard.extent).map_err(unusable)?.spill])?)
    }

    /// Gives `found` the sealed record of each entry that lies in one of this version's layers.
    pub fn records(&self, entries: &mut [Entry], mut found: impl FnMut(&mut Entry, &[u8])) -> Result<(), Error> {
        let mut open = HashMap::<usize, ((u32, usize), bytes::Bytes, Spill)>::new();
        for entry in entries.iter_mut().filter(|entry| !entry.head.is_deleted()) {
            let (key, Some(layer)) = (entry.key(), entry.layer()) else { continue };
            let partition = key.split(self.version.manifest().reveal_bits).0;
            let version = self.version.turned_to(partition).ok_or_else(|| unusable("it lacks a partition"))?;
            let band = version.layout().band_of(&key, layer);
            let place = version
                .shards()
                .partition_point(|shard| (shard.level, shard.layer, shard.bands.start) <= (0, layer, band))
                .saturating_sub(1);
            let shard = &version.shards()[place];
            // Entries come in order of hash, so a layer's last shard is done with.
            if open.get(&layer).is_none_or(|(held, ..)| *held != (partition, place)) {
                open.insert(layer, ((partition, place), self.map(Kind::Table, shard.table)?, self.spill(shard)?));
            }
            let (_, table, spill) = &open[&layer];
            let table = objects::read_table(table, &shard.extent).map_err(unusable)?;
            let extract = || version.layout().extract(&key, entry.length() as usize, layer, shard.bands.start, &table);
            let sealed = spill.find(&key).map(<[u8]>::to_vec).or_else(extract);
            let is_whole = |sealed: &Vec<u8>| {
                sealed.len() == entry.length() as usize && matches!(record::open(&key, sealed), Ok(Some(_)))
            };
            let sealed =
                sealed.filter(is_whole).ok_or_else(|| unusable("its index lists a record that its table lacks"))?;
            found(entry, &sealed);
        }
        Ok(())
    }
}
