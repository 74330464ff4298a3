//! What a client keeps of one store: `STORE_ID/DIGEST` for each hint, and `STORE_ID/N.json` for its newest manifest.
//! An audited set adds `chooser`, and a copy its journal.
//!
//! A file appears whole or not at all, and is read into memory and checked each time that it is used. So processes
//! can share a cache without locks, and nothing that happens to it can change a result.

use bytes::Bytes;
use sotto_pir::Seed;
use sotto_schemas::{Digest, Object, StoreId, Version, manifest};

use crate::client::Shared;
use crate::{Error, Event};

const CHOOSER: &str = "chooser";
/// The end of a journal's name, which starts with its version's digest.
pub(crate) const JOURNAL: &str = ".copy";

/// A store's files as they were when it was listed.
pub(crate) struct Cache<'a> {
    client: &'a Shared,
    store: StoreId,
    files: Vec<(String, u64)>,
}

fn number_of(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok()
}

impl<'a> Cache<'a> {
    pub async fn list(client: &'a Shared, store: StoreId) -> Self {
        let files =
            if client.platform.has_cache() { client.platform.list(&store.to_string()).await } else { Vec::new() };
        Self { client, store, files }
    }

    fn path(&self, name: impl std::fmt::Display) -> String {
        format!("{}/{name}", self.store)
    }

    fn length(&self, digest: &Digest) -> Option<u64> {
        let wanted = digest.to_string();
        self.files.iter().find(|(name, _)| *name == wanted).map(|(_, length)| *length)
    }

    pub fn has(&self, object: &Object) -> bool {
        self.length(&object.digest) == Some(object.bytes)
    }

    /// The hint, if it is here and whole.
    pub async fn hint(&self, object: Object) -> Option<Bytes> {
        let (platform, path) = (&self.client.platform, self.path(object.digest));
        if self.length(&object.digest)? == object.bytes {
            // Another process may have removed it since the listing.
            let bytes = platform.read(&path).await.ok()?;
            if let Ok(Some(whole)) = platform.compute(move || (Object::of(&bytes) == object).then_some(bytes)).await {
                return Some(whole);
            }
        }
        self.client.tell(Event::CacheTrouble(format!(
            "{} is damaged, and must be downloaded again",
            platform.describe(&path)
        )));
        platform.remove(&path).await;
        None
    }

    /// The secret from which a filter is drawn for each version. It is kept, so that a later run needs no other hint.
    pub async fn chooser(&self) -> Result<Seed, Error> {
        let kept = if self.client.platform.has_cache() {
            self.client.platform.read(&self.path(CHOOSER)).await.ok()
        } else {
            None
        };
        if let Some(seed) = kept.and_then(|bytes| bytes[..].try_into().ok()) {
            return Ok(Seed(seed));
        }
        let seed = Seed::random()?;
        self.write(CHOOSER, seed.0.to_vec().into()).await;
        Ok(seed)
    }

    /// The highest version that a client of this cache has had, of those that this one would trust.
    pub async fn newest(&self) -> Option<Version> {
        let manifests = self.files.iter().filter(|(_, length)| *length <= manifest::MAX_BYTES as u64);
        let mut numbers: Vec<u64> = manifests.filter_map(|(name, _)| number_of(name)).collect();
        numbers.sort_unstable();
        for number in numbers.into_iter().rev() {
            let bytes = self.client.platform.read(&self.path(format!("{number}.json"))).await;
            let version = bytes.ok().and_then(|bytes| Version::parse(bytes).ok());
            if let Some(version) = version
                .filter(|version| version.manifest().store_id == self.store && self.client.admit(version).is_ok())
            {
                return Some(version);
            }
        }
        None
    }

    /// A failure is only reported, since the client works without a cache.
    pub async fn write(&self, name: impl std::fmt::Display, bytes: Bytes) {
        let (platform, path) = (&self.client.platform, self.path(name));
        if platform.has_cache()
            && let Err(error) = platform.write(&path, bytes).await
        {
            self.client.tell(Event::CacheTrouble(format!("can't write {}: {error}", platform.describe(&path))));
        }
    }

    /// Records a version whose hints are here, and removes all that it doesn't need. If another process is further on,
    /// that is left to that one.
    pub async fn settle_on(&self, version: &Version) {
        if self.files.iter().filter_map(|(name, _)| number_of(name)).any(|number| number > version.number()) {
            return;
        }
        let own = format!("{}.json", version.number());
        let is_new = self.newest().await.is_none_or(|newest| newest.digest() != version.digest());
        if is_new {
            self.write(&own, version.bytes().clone()).await;
        }
        for (name, _) in &self.files {
            // The manifest doesn't list every partition's hints, so there they all go when the version changes.
            let is_unused = |digest: Digest| {
                if version.manifest().partitions() > 1 {
                    is_new
                } else {
                    version.hints().all(|hint| hint.digest != digest)
                }
            };
            let is_old_journal = name.ends_with(JOURNAL) && !name.starts_with(&version.digest().to_string());
            if name.parse().is_ok_and(is_unused) || is_old_journal || number_of(name).is_some() && *name != own {
                self.client.platform.remove(&self.path(name)).await;
            }
        }
    }
}
