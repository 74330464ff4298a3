//! The versions of one table that the daemon can answer for.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rayon::prelude::*;
use sotto_kernels::Table;
use sotto_kernels::gpu::{Gpu, Resident};
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, FormatError, Object, Version, objects};

use crate::{Error, Share, lock};

/// A version with its objects verified and mapped.
pub(crate) struct Held {
    pub version: Version,
    /// The daemon's share of the shards, top to bottom.
    pub shards: Vec<HeldShard>,
    objects: HashMap<(Kind, Object), Bytes>,
}

pub(crate) struct HeldShard {
    /// Its first row in the whole table.
    pub top: usize,
    pub rows: usize,
    pub on_gpu: Option<Arc<Resident>>,
    object: Object,
    bytes: Bytes,
}

impl HeldShard {
    pub fn table(&self, version: &Version) -> Result<Table<'_>, FormatError> {
        objects::read_table(&self.bytes, self.rows, version.scheme().columns().end)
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
        self.held().into_iter().find(|held| held.version.digest() == *manifest)
    }

    pub fn hint(&self, digest: &Digest) -> Option<Bytes> {
        let find = |held: &Arc<Held>| {
            let shard = held.version.shards().iter().find(|shard| shard.hint.digest == *digest)?;
            held.objects.get(&(Kind::Hint, shard.hint)).cloned()
        };
        self.held().iter().find_map(find)
    }

    /// The objects that this daemon needs of a version: all hints, and its share of the shards.
    pub fn needs(&self, version: &Version) -> HashSet<(Kind, Object)> {
        let shards = version.shards().iter().enumerate();
        let tables =
            shards.clone().filter(|(place, _)| self.share.has(*place)).map(|(_, shard)| (Kind::Table, shard.table));
        tables.chain(shards.map(|(_, shard)| (Kind::Hint, shard.hint))).collect()
    }

    /// Fetches what no held version shares with this one, and then makes it the newest.
    pub fn add(
        &self,
        version: &Version,
        fetch: impl Fn(Kind, Object) -> Result<Bytes, sotto_store::Error> + Sync,
    ) -> Result<(), Error> {
        let before = self.held();
        let fetch = |(kind, object)| match before.iter().find_map(|held| held.objects.get(&(kind, object))) {
            Some(bytes) => Ok(((kind, object), bytes.clone())),
            None => fetch(kind, object).map(|bytes| ((kind, object), bytes)),
        };
        let needed: Vec<_> = self.needs(version).into_iter().collect();
        let objects: HashMap<_, _> = needed.into_par_iter().with_max_len(1).map(fetch).collect::<Result<_, _>>()?;

        let (mut shards, mut top) = (Vec::new(), 0);
        for (place, listed) in version.shards().iter().enumerate() {
            if self.share.has(place) {
                let bytes = objects[&(Kind::Table, listed.table)].clone();
                let mut shard = HeldShard { top, rows: listed.rows, on_gpu: None, object: listed.table, bytes };
                let unusable =
                    |problem| sotto_store::Error::Format { path: Kind::Table.path(&listed.table.digest), problem };
                let table = shard.table(version).map_err(unusable)?;
                let shared = before.iter().flat_map(|held| &held.shards).find(|other| other.object == shard.object);
                shard.on_gpu = match (shared, self.gpu) {
                    (None, Some(gpu)) => Some(Arc::new(gpu.keep(table).map_err(Error::Gpu)?)),
                    _ => shared.and_then(|shared| shared.on_gpu.clone()),
                };
                shards.push(shard);
            }
            top += listed.rows;
        }
        lock(&self.held).push((Arc::new(Held { version: version.clone(), shards, objects }), Instant::now()));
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
