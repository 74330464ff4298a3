//! Keeping one table's catalog up with its store.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use sotto_schemas::{Digest, PublicKey, Version, paths};
use sotto_store::{Cache, Store};

use crate::Error;
use crate::catalog::Catalog;
use crate::metrics::Metrics;

/// A version that failed is left alone for as long as it has been failing, up to this. Each try may download much.
const MAX_REST: Duration = Duration::from_secs(300);
/// How long a start waits for the store if the cache has a version.
const STORE_PATIENCE: Duration = Duration::from_secs(3);
/// How far back a start looks for a whole version.
const MAX_STEPS_BACK: usize = 8;

pub(crate) type Admit = Arc<dyn Fn(&Version) -> Result<(), String> + Send + Sync>;

pub(crate) struct Watcher {
    pub name: String,
    pub location: String,
    pub cache: Cache,
    pub catalog: Arc<Catalog>,
    pub trusted: Vec<PublicKey>,
    /// Says why the daemon, as it is set up, can't serve a version.
    pub admit: Admit,
    pub metrics: Arc<Metrics>,
    pub troubles: Troubles,
}

#[derive(Default)]
pub(crate) struct Troubles {
    /// A version that failed, and when it first and last did.
    refused: Option<(Digest, Instant, Instant)>,
    /// The last one that was logged, which isn't logged again while it lasts.
    logged: Option<String>,
}

/// The store and its newest version, if it has any.
fn newest(location: &str) -> Result<Option<(Store, Version)>, Error> {
    match Store::open(location) {
        Err(sotto_store::Error::NoFolder(_)) => Ok(None),
        Err(error) => Err(error.into()),
        Ok(store) => Ok(store.newest()?.map(|version| (store, version))),
    }
}

impl Watcher {
    /// Takes up the store's newest version or, failing that, the last good one. An empty store is no error.
    pub fn start(&mut self) -> Result<(), Error> {
        let cached = self.cache.version(&self.location);
        let (reply, found) = mpsc::channel();
        let location = self.location.clone();
        std::thread::spawn(move || drop(reply.send(newest(&location))));
        let found = found.recv_timeout(if cached.is_some() { STORE_PATIENCE } else { Duration::MAX });
        let answers = found.is_ok();
        let outcome = found.unwrap_or_else(|_| Err(Error::Config(format!("{} doesn't answer", self.location))));
        // An older version must not give away what the newest keeps secret.
        let wanted = outcome.as_ref().ok().and_then(|newest| Some(newest.as_ref()?.1.clone()));
        let may_stand_in = |version: &Version| wanted.as_ref().is_none_or(|wanted| version.is_guarded_like(wanted));
        let outcome = outcome.and_then(|newest| self.take_up(newest));
        if self.catalog.newest().is_none()
            && cached.filter(may_stand_in).is_none_or(|version| self.add(None, &version).is_err())
            && answers
            // A daemon that is set up wrongly for the newest is better stopped.
            && outcome.as_ref().is_err_and(|error| !matches!(error, Error::Config(_)))
        {
            self.step_back(wanted);
        }
        match outcome {
            Err(error) if self.catalog.newest().is_none() => return Err(error),
            outcome => self.report(outcome),
        }
        Ok(())
    }

    fn step_back(&self, mut newest: Option<Version>) -> Option<()> {
        let store = Store::open(&self.location).ok()?;
        let mut older = store.numbers().ok()?.into_iter().rev().skip(1).take(MAX_STEPS_BACK);
        older.find_map(|number| {
            let version = store.version(number).ok()?;
            version
                .is_guarded_like(newest.get_or_insert_with(|| version.clone()))
                .then(|| self.add(Some(&store), &version).ok())?
        })
    }

    /// Looks for a newer version. An error is only logged, since the last good one goes on answering.
    pub fn poll(&mut self) {
        if self.catalog.retire() {
            self.tidy(None);
        }
        let outcome = newest(&self.location).and_then(|newest| self.take_up(newest));
        self.report(outcome);
    }

    fn report(&mut self, outcome: Result<(), Error>) {
        self.metrics.set_behind(&self.name, outcome.is_err() || self.troubles.refused.is_some());
        if let Err(error) = outcome
            && self.is_news(&error.to_string())
        {
            let serving = self.catalog.newest().map(|held| held.version.number());
            tracing::error!(store = self.location, serving, "can't take up the newest version: {error}");
        }
    }

    fn take_up(&mut self, newest: Option<(Store, Version)>) -> Result<(), Error> {
        let served = self.catalog.newest().map(|held| held.version.clone());
        let Some((store, version)) = newest else {
            if served.is_some() || self.cache.version(&self.location).is_some() {
                return Err(sotto_store::Error::Empty(self.location.clone()).into());
            } else if self.is_news("empty") {
                tracing::warn!("{} holds no version yet; waiting for one", self.location);
            }
            return Ok(());
        };
        // Digests are compared, and not numbers, so that a store that was made anew is noticed too.
        let digest = version.digest();
        let refused = self.troubles.refused.filter(|(refused, ..)| *refused == digest);
        if let Some(served) = served.as_ref().filter(|served| version.is_before(served)) {
            return Err(Error::Config(format!(
                "the store has gone back from version {} to {}",
                served.number(),
                version.number()
            )));
        } else if served.is_some_and(|served| served.digest() == digest) {
            self.troubles = Troubles::default();
            return Ok(());
        } else if refused.is_some_and(|(_, first, last)| last.elapsed() < (last - first).min(MAX_REST)) {
            return Ok(());
        }
        let (start, added) = (Instant::now(), self.add(Some(&store), &version));
        self.troubles.refused =
            added.is_err().then(|| (digest, refused.map_or(start, |(_, first, _)| first), Instant::now()));
        added
    }

    /// Without a store, all that the version needs must be in the cache.
    fn add(&self, store: Option<&Store>, version: &Version) -> Result<(), Error> {
        let path = format!("{}/{}", self.location.trim_end_matches('/'), paths::manifest(version.number()));
        version.require_signer(&self.trusted).map_err(|problem| sotto_store::Error::Format { path, problem })?;
        (self.admit)(version).map_err(Error::Config)?;
        let added = self.catalog.add(version, |kind, object| self.cache.fetch(store, kind, object));
        if added.is_ok() {
            if let Err(error) = self.cache.remember(&self.location, version) {
                tracing::warn!("{error}");
            }
            tracing::info!(
                store = self.location,
                version = version.number(),
                keys = version.manifest().keys,
                "serving"
            );
        }
        self.tidy(Some(version));
        added
    }

    /// Leaves in the cache only what is held or remembered, and what has arrived of a version that will be tried again.
    fn tidy(&self, coming: Option<&Version>) {
        let held = self.catalog.held().into_iter().map(|held| held.version.clone());
        let versions = held.chain(coming.cloned()).chain(self.cache.version(&self.location));
        let wanted = versions.flat_map(|version| self.catalog.needs(&version)).map(|(_, object)| object.digest);
        if let Err(error) = self.cache.keep_only(&wanted.collect()) {
            tracing::warn!("{error}");
        }
    }

    fn is_news(&mut self, trouble: &str) -> bool {
        self.troubles.logged.replace(trouble.into()).as_deref() != Some(trouble)
    }
}
