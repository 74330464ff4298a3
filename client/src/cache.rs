//! What a client keeps of one store: `STORE_ID/DIGEST` for each hint, and `STORE_ID/N.json` for its newest manifest.
//! An audited set adds `chooser`, and a copy its journal.
//!
//! A file appears whole or not at all, and is read into memory and checked each time that it is used. So processes
//! can share a cache without locks, and nothing that happens to it can change a result.

use std::fmt::Display;

use bytes::Bytes;
use sotto_pir::Seed;
use sotto_schemas::{Digest, Object, StoreId, Version, manifest};

use crate::admission::Admission;
use crate::error::Error;
use crate::event::{Event, Listener};
use crate::platform::{FileEntry, Storage, Threads};

/// The name of the file that holds [`StoreCache::chooser`].
const CHOOSER: &str = "chooser";
/// The end of a manifest's name, which starts with its version's number.
const MANIFEST_SUFFIX: &str = ".json";
/// The end of a journal's name, which starts with its version's digest.
pub(crate) const JOURNAL_SUFFIX: &str = ".copy";

/// A client's cache.
#[derive(Clone)]
pub(crate) struct Cache {
    /// Without storage, the cache is always empty and keeps nothing.
    pub storage: Option<Storage>,
    pub threads: Threads,
    pub listener: Listener,
}

impl Cache {
    /// Lists what the cache has of the store that `version` belongs to.
    pub async fn of_store(&self, version: &Version) -> StoreCache<'_> {
        let store = version.manifest().store_id;
        let files = match &self.storage {
            Some(storage) => storage.list(&store.to_string()).await,
            None => Vec::new(),
        };
        StoreCache { cache: self, store, files }
    }
}

/// One store's files, as they were when they were listed.
pub(crate) struct StoreCache<'a> {
    cache: &'a Cache,
    store: StoreId,
    files: Vec<FileEntry>,
}

/// The number of the version, if this is the name of a manifest.
fn manifest_number(name: &str) -> Option<u64> {
    name.strip_suffix(MANIFEST_SUFFIX)?.parse().ok()
}

fn manifest_name(number: u64) -> String {
    format!("{number}{MANIFEST_SUFFIX}")
}

/// Gives back `bytes` if they have the object's length and digest.
pub(crate) async fn verify(threads: &Threads, object: Object, bytes: Bytes) -> Result<Option<Bytes>, Error> {
    threads.compute(move || if Object::of(&bytes) == object { Some(bytes) } else { None }).await
}

impl StoreCache<'_> {
    /// Whether a file of the object's name and length was listed.
    pub fn has(&self, object: &Object) -> bool {
        self.listed_length(&object.digest) == Some(object.bytes)
    }

    /// The hint, if it is here and whole. One that is damaged is reported and removed.
    pub async fn hint(&self, object: Object) -> Option<Bytes> {
        let storage = self.cache.storage.as_ref()?;
        let path = self.path(object.digest);
        if self.listed_length(&object.digest)? == object.bytes {
            // Another process may have removed it since the listing.
            let bytes = storage.read(&path).await.ok()?;
            if let Ok(Some(whole)) = verify(&self.cache.threads, object, bytes).await {
                return Some(whole);
            }
        }
        self.warn(format!("{} is damaged, and must be downloaded again", storage.describe(&path)));
        storage.remove(&path).await;
        None
    }

    /// The secret from which an audited set's filter is drawn for each version. It is kept, so that a later run needs
    /// no other hint.
    pub async fn chooser(&self) -> Result<Seed, Error> {
        if let Some(bytes) = self.read(CHOOSER).await
            && let Ok(seed) = bytes[..].try_into()
        {
            return Ok(Seed(seed));
        }
        let seed = Seed::random()?;
        self.write(CHOOSER, seed.0.to_vec().into()).await;
        Ok(seed)
    }

    /// The highest version that a client of this cache has had, of those that pass `admission`.
    pub async fn newest(&self, admission: &Admission) -> Option<Version> {
        let small_files = self.files.iter().filter(|file| file.bytes <= manifest::MAX_BYTES as u64);
        let mut numbers: Vec<u64> = small_files.filter_map(|file| manifest_number(&file.name)).collect();
        numbers.sort_unstable();
        for number in numbers.into_iter().rev() {
            if let Some(bytes) = self.read(manifest_name(number)).await
                && let Ok(version) = Version::parse(bytes)
                && version.manifest().store_id == self.store
                && admission.check(&version).is_ok()
            {
                return Some(version);
            }
        }
        None
    }

    /// Keeps a file. A failure is only reported, since the client works without a cache.
    pub async fn write(&self, name: impl Display, bytes: Bytes) {
        let path = self.path(name);
        if let Some(storage) = &self.cache.storage
            && let Err(error) = storage.write(&path, bytes).await
        {
            self.warn(format!("can't write {}: {error}", storage.describe(&path)));
        }
    }

    /// Records a version whose hints are here, and removes all that it doesn't need. If another process is further on,
    /// that is left to that one.
    pub async fn settle_on(&self, version: &Version, admission: &Admission) {
        let Some(storage) = &self.cache.storage else { return };
        if self.files.iter().filter_map(|file| manifest_number(&file.name)).any(|number| number > version.number()) {
            return;
        }
        let own_manifest = manifest_name(version.number());
        let is_new = self.newest(admission).await.is_none_or(|newest| newest.digest() != version.digest());
        if is_new {
            self.write(&own_manifest, version.bytes().clone()).await;
        }
        let is_unused = |digest: Digest| {
            if version.manifest().partitions() > 1 {
                // The manifest doesn't list every partition's hints, so they all go when the version changes.
                is_new
            } else {
                version.first_partition().hints().all(|hint| hint.digest != digest)
            }
        };
        for FileEntry { name, .. } in &self.files {
            let is_unused_hint = name.parse().is_ok_and(is_unused);
            let is_old_journal = name.ends_with(JOURNAL_SUFFIX) && !name.starts_with(&version.digest().to_string());
            let is_old_manifest = manifest_number(name).is_some() && *name != own_manifest;
            if is_unused_hint || is_old_journal || is_old_manifest {
                storage.remove(&self.path(name)).await;
            }
        }
    }

    /// The name that the storage has for one of this store's files.
    fn path(&self, name: impl Display) -> String {
        format!("{}/{name}", self.store)
    }

    fn listed_length(&self, digest: &Digest) -> Option<u64> {
        let name = digest.to_string();
        self.files.iter().find(|file| file.name == name).map(|file| file.bytes)
    }

    async fn read(&self, name: impl Display) -> Option<Bytes> {
        let path = self.path(name);
        self.cache.storage.as_ref()?.read(&path).await.ok()
    }

    fn warn(&self, trouble: String) {
        self.cache.listener.tell(Event::CacheTrouble(trouble));
    }
}
