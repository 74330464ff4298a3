//! Keeping one table's catalog up with its store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sotto_schemas::Digest;
use sotto_store::{Cache, Error, Store};

use crate::catalog::Catalog;

/// How long a version that was refused is left alone. Each try may download a whole table.
const REFUSAL: Duration = Duration::from_secs(60);

pub(crate) struct Watcher {
    location: String,
    cache: Cache,
    catalog: Arc<Catalog>,
    refused: Option<(Digest, Instant)>,
    /// The last trouble that was logged, which isn't logged again while it lasts.
    trouble: Option<String>,
}

impl Watcher {
    pub fn new(location: String, cache: Cache, catalog: Arc<Catalog>) -> Self {
        Self { location, cache, catalog, refused: None, trouble: None }
    }

    /// Takes up the store's newest version, unless it is already served. An empty store is no error.
    pub fn refresh(&mut self) -> Result<(), Error> {
        let (store, newest) = match Store::open(&self.location) {
            Ok(store) => (Some(store.clone()), store.newest()?),
            Err(Error::NoFolder(_)) => (None, None),
            Err(error) => return Err(error),
        };
        let (Some(store), Some(version)) = (store, newest) else {
            if self.is_news("empty") {
                tracing::warn!("{} holds no version yet; waiting for one", self.location);
            }
            return Ok(());
        };
        // Digests are compared, and not numbers, so that a store that was made anew is noticed too.
        let digest = version.digest();
        let is_served = self.catalog.newest().is_some_and(|held| held.version.digest() == digest);
        if is_served || self.refused.is_some_and(|(refused, when)| refused == digest && when.elapsed() < REFUSAL) {
            return Ok(());
        }
        let added = self.catalog.add(version.clone(), &store, &self.cache);
        self.refused = matches!(added, Err(Error::Format { .. })).then(|| (digest, Instant::now()));
        if let Err(error) = self.cache.keep_only(&self.catalog.digests()) {
            tracing::warn!("{error}");
        }
        added?;
        self.trouble = None;
        tracing::info!(store = self.location, version = version.number(), keys = version.manifest().keys, "serving");
        Ok(())
    }

    /// As [`Watcher::refresh`], but an error is only logged, since the last good version goes on answering.
    pub fn poll(&mut self) {
        if let Err(error) = self.refresh()
            && self.is_news(&error.to_string())
        {
            let serving = self.catalog.newest().map(|held| held.version.number());
            tracing::error!(store = self.location, serving, "can't take up the newest version: {error}");
        }
    }

    fn is_news(&mut self, trouble: &str) -> bool {
        self.trouble.replace(trouble.into()).as_deref() != Some(trouble)
    }
}
