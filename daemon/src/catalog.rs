//! The versions of one table that the daemon can answer for.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, PoisonError, RwLock};

use bytes::Bytes;
use rayon::prelude::*;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Object, Version};
use sotto_store::{Cache, Store};

/// The newest version and the one before, so that a lookup that is under way at a swap still ends.
const VERSIONS_HELD: usize = 2;

/// A version with its objects verified and mapped.
pub(crate) struct Held {
    pub version: Version,
    /// The shards, in the version's order.
    pub tables: Vec<Bytes>,
    objects: HashMap<(Kind, Object), Bytes>,
}

/// The held versions, oldest first.
#[derive(Default)]
pub(crate) struct Catalog(RwLock<Vec<Arc<Held>>>);

impl Catalog {
    fn held(&self) -> Vec<Arc<Held>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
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

    /// The digests of every held object.
    pub fn digests(&self) -> HashSet<Digest> {
        self.held().iter().flat_map(|held| held.objects.keys().map(|(_, object)| object.digest)).collect()
    }

    /// Fetches what no held version shares with this one, and then makes it the newest.
    pub fn add(&self, version: Version, store: &Store, cache: &Cache) -> Result<(), sotto_store::Error> {
        let before = self.held();
        let fetch = |(kind, object)| match before.iter().find_map(|held| held.objects.get(&(kind, object))) {
            Some(bytes) => Ok(((kind, object), bytes.clone())),
            None => cache.fetch(store, kind, object).map(|bytes| ((kind, object), bytes)),
        };
        let objects: HashMap<_, _> =
            version.objects().filter(|(kind, _)| *kind != Kind::Index).collect::<HashSet<_>>().into_par_iter().map(fetch).collect::<Result<_, _>>()?;
        let tables: Vec<Bytes> =
            version.shards().iter().map(|shard| objects[&(Kind::Table, shard.table)].clone()).collect();
        let path = store.storage().describe(&sotto_schemas::paths::manifest(version.number()));
        version.tables(&tables).map_err(|problem| sotto_store::Error::Format { path, problem })?;

        let mut held = self.0.write().unwrap_or_else(PoisonError::into_inner);
        held.push(Arc::new(Held { version, tables, objects }));
        let excess = held.len().saturating_sub(VERSIONS_HELD);
        held.drain(..excess);
        Ok(())
    }
}
