//! The versions of one table that the daemon can answer for, and when each is retired.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use sotto_clock::Clock;
use sotto_kernels::gpu::Gpu;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Object, Version};

use crate::config::Config;
use crate::error::Error;
use crate::loaded_version::{LoadedVersion, needed_objects};
use crate::share::Share;

/// A version in a catalog.
struct Entry {
    loaded: Arc<LoadedVersion>,
    /// When it became the newest, which is when the version before it was replaced.
    added: Instant,
}

/// The versions of one table that answer.
pub(crate) struct Catalog {
    /// The versions, oldest first.
    entries: Mutex<Vec<Entry>>,
    /// The most versions that answer at once.
    keep: usize,
    /// How long a version goes on answering after a newer one has come.
    keep_for: Duration,
    share: Share,
    gpu: Option<&'static Gpu>,
    clock: Clock,
}

impl Catalog {
    pub fn new(config: &Config, gpu: Option<&'static Gpu>) -> Self {
        Self {
            entries: Mutex::default(),
            keep: config.keep.max(1),
            keep_for: config.keep_for,
            share: config.share.unwrap_or(Share::WHOLE),
            gpu,
            clock: config.clock.clone(),
        }
    }

    /// All the versions that answer, oldest first.
    pub fn versions(&self) -> Vec<Arc<LoadedVersion>> {
        self.entries.lock().iter().map(|entry| entry.loaded.clone()).collect()
    }

    pub fn oldest(&self) -> Option<Version> {
        self.entries.lock().first().map(|entry| entry.loaded.version.clone())
    }

    pub fn newest(&self) -> Option<Version> {
        self.entries.lock().last().map(|entry| entry.loaded.version.clone())
    }

    /// The version whose manifest has this digest.
    pub fn find(&self, manifest: &Digest) -> Option<Arc<LoadedVersion>> {
        let entries = self.entries.lock();
        let entry = entries.iter().find(|entry| entry.loaded.version.digest() == *manifest)?;
        Some(entry.loaded.clone())
    }

    /// The public object with this digest, from any version that has it.
    pub fn hint(&self, digest: &Digest) -> Option<Bytes> {
        self.versions().iter().find_map(|loaded| loaded.hint(digest).cloned())
    }

    /// The objects that this daemon needs of a version.
    pub fn needs(&self, version: &Version) -> HashSet<(Kind, Object)> {
        needed_objects(version, self.share)
    }

    /// Fetches what no version here shares with this one, and then makes it the newest.
    pub fn add(
        &self,
        version: &Version,
        fetch: impl Fn(Kind, Object) -> Result<Bytes, sotto_store::Error> + Sync,
    ) -> Result<(), Error> {
        let loaded = LoadedVersion::load(version, self.share, self.gpu, &self.versions(), fetch)?;
        self.entries.lock().push(Entry { loaded: Arc::new(loaded), added: self.clock.instant() });
        self.retire();
        Ok(())
    }

    /// Lets go of the versions that are too many or too old, and returns how many those were. A query that is under way
    /// keeps its own.
    pub fn retire(&self) -> usize {
        let mut entries = self.entries.lock();
        let successors = entries.iter().skip(1);
        let too_old = successors.take_while(|successor| self.clock.since(successor.added) >= self.keep_for).count();
        let too_many = entries.len().saturating_sub(self.keep);
        let retired: Vec<_> = entries.drain(..too_old.max(too_many)).collect();
        // Unmapping takes a while, so it waits until the lock is free.
        drop(entries);
        retired.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    fn numbers(catalog: &Catalog) -> Vec<u64> {
        catalog.versions().iter().map(|loaded| loaded.version.number()).collect()
    }

    #[test]
    fn a_version_answers_for_its_time_from_when_it_was_replaced() {
        let mut config = Config::new(Vec::new());
        config.keep_for = Duration::from_hours(1);
        let catalog = Catalog::new(&config, None);
        let after = |minutes| {
            config.clock.skip(Duration::from_mins(minutes));
            catalog.retire();
            numbers(&catalog)
        };

        catalog.add(&fixture::version(1), fixture::fetch).unwrap();
        assert_eq!(after(600), [1]);
        catalog.add(&fixture::version(2), fixture::fetch).unwrap();
        assert_eq!(after(40), [1, 2]);
        catalog.add(&fixture::version(3), fixture::fetch).unwrap();
        assert_eq!(after(0), [1, 2, 3]);
        assert_eq!(after(20), [2, 3]);
        assert_eq!(after(40), [3]);
        assert_eq!(after(600), [3]);
    }

    #[test]
    fn a_version_too_many_goes_before_its_time() {
        let mut config = Config::new(Vec::new());
        config.keep = 2;
        let catalog = Catalog::new(&config, None);
        for number in 1..=3 {
            catalog.add(&fixture::version(number), fixture::fetch).unwrap();
        }
        assert_eq!(numbers(&catalog), [2, 3]);
    }
}
