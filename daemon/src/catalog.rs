//! The versions of one table that the daemon can answer for.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rayon::prelude::*;
use sotto_kernels::gpu::{Gpu, Resident};
use sotto_pir::scheme::Stored;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, FormatError, Object, Version, objects};

use crate::{Error, Share, lock};

/// A version with its objects verified and mapped.
pub(crate) struct Held {
    pub version: Version,
    objects: HashMap<(Kind, Digest), Bytes>,
    pub on_gpu: HashMap<Digest, Arc<Resident>>,
}

impl Held {
    /// Those of a partition's shards that the daemon has.
    pub fn shards(&self, partition: &Version, share: Share) -> Result<Vec<Stored<'_>>, FormatError> {
        let own = partition
            .shards()
            .iter()
            .enumerate()
            .filter(|(place, shard)| share.has(partition.partition(), *place, shard));
        own.map(|(place, shard)| {
            partition.stored(place, self.objects.get(&(Kind::Table, shard.table.digest)).map_or(&[], |bytes| bytes))
        })
        .collect()
    }

    /// The bytes of the table after each shard's header, if the daemon has them all.
    pub fn bodies(&self) -> Vec<Bytes> {
        let object = |shard: &sotto_schemas::Shard| {
            Some(self.objects.get(&(Kind::Table, shard.table.digest))?.slice(objects::HEADER..))
        };
        self.version.shards().iter().filter_map(object).collect()
    }
}

pub(crate) struct Catalog {
    /// Oldest first, each with the time when it came.
    held: Mutex<Vec<(Arc<Held>, Instant)>>,
    keep: usize,
    keep_for: Duration,
    share: Share,
    gpu: Option<&'static Gpu>,
}

impl Catalog {
    pub fn new(keep: usize, keep_for: Duration, share: Share, gpu: Option<&'static Gpu>) -> Self {
        Self { held: Mutex::default(), keep: keep.max(1), keep_for, share, gpu }
    }

    /// Oldest first.
    pub fn held(&self) -> Vec<Arc<Held>> {
        lock(&self.held).iter().map(|(held, _)| held.clone()).collect()
    }

    pub fn newest(&self) -> Option<Arc<Held>> {
        self.held().pop()
    }

    pub fn find(&self, manifest: &Digest) -> Option<Arc<Held>> {
        lock(&self.held).iter().find(|(held, _)| held.version.digest() == *manifest).map(|(held, _)| held.clone())
    }

    pub fn hint(&self, digest: &Digest) -> Option<Bytes> {
        self.held().iter().find_map(|held| held.objects.get(&(Kind::Hint, *digest)).cloned())
    }

    /// The objects that this daemon needs of a version: all that are public, and its share of the shards.
    pub fn needs(&self, version: &Version) -> HashSet<(Kind, Object)> {
        let mut needed: HashSet<_> = version.objects().filter(|(kind, _)| *kind == Kind::Hint).collect();
        for partition in version.partitions() {
            let own = partition
                .shards()
                .iter()
                .enumerate()
                .filter(|(place, shard)| self.share.has(partition.partition(), *place, shard));
            needed.extend(own.map(|(_, shard)| (Kind::Table, shard.table)));
        }
        needed
    }

    /// Fetches what no held version shares with this one, and then makes it the newest.
    pub fn add(
        &self,
        version: &Version,
        fetch: impl Fn(Kind, Object) -> Result<Bytes, sotto_store::Error> + Sync,
    ) -> Result<(), Error> {
        let before = self.held();
        let fetch = |(kind, object): (Kind, Object)| {
            let held = before.iter().find_map(|held| held.objects.get(&(kind, object.digest))).cloned();
            held.map_or_else(|| fetch(kind, object), Ok).map(|bytes| ((kind, object.digest), bytes))
        };
        let needed: Vec<_> = self.needs(version).into_iter().collect();
        let objects: HashMap<_, _> = needed.into_par_iter().with_max_len(1).map(fetch).collect::<Result<_, _>>()?;

        let mut held = Held { version: version.clone(), objects, on_gpu: HashMap::new() };
        let mut on_gpu = HashMap::new();
        for partition in version.partitions() {
            let damaged = |problem| sotto_store::Error::Format { path: Kind::Table.folder().into(), problem };
            for stored in held.shards(&partition, self.share).map_err(damaged)? {
                let shard = &partition.shards()[stored.place];
                // A GPU does the product that makes hints, and no other arithmetic.
                let Some(gpu) = self.gpu.filter(|_| version.scheme().hinted(shard.level).is_some()) else { continue };
                let kept = match before.iter().find_map(|held| held.on_gpu.get(&shard.table.digest)) {
                    Some(shared) => shared.clone(),
                    None => {
                        let table =
                            objects::read_table(&held.objects[&(Kind::Table, shard.table.digest)], &shard.extent);
                        Arc::new(gpu.keep(table.map_err(damaged)?).map_err(Error::Gpu)?)
                    }
                };
                on_gpu.insert(shard.table.digest, kept);
            }
        }
        held.on_gpu = on_gpu;
        lock(&self.held).push((Arc::new(held), Instant::now()));
        self.retire();
        Ok(())
    }

    /// Lets go of the versions that are too many or too old, and says whether there were any. A query that is under way
    /// keeps its own.
    pub fn retire(&self) -> bool {
        let mut held = lock(&self.held);
        let expired = held.iter().skip(1).take_while(|(_, replacing)| replacing.elapsed() >= self.keep_for).count();
        let count = expired.max(held.len().saturating_sub(self.keep));
        let retired: Vec<_> = held.drain(..count).collect();
        // Unmapping takes a while, so it waits until the lock is free.
        drop(held);
        !retired.is_empty()
    }
}
