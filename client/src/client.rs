//! Lookups.

use std::sync::Arc;

use bytes::Bytes;
use sotto_pir::record::Record;
use sotto_pir::scheme::{Retrieved, ScanClient};
use sotto_pir::{Kernel, KeyHash};
use sotto_schemas::{Version, wire};
use tokio::sync::Mutex;

use crate::daemon::{Daemon, Offer};
use crate::error::blocking;
use crate::hints::{self, Hints};
use crate::{Error, Event, Options};

/// How many versions in a row may be gone before a query reaches them.
const MAX_REFRESHES: usize = 4;

/// What a table holds for a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The key is not in the table.
    Absent,
    /// The key is there, and its value is null.
    Null,
    /// The key's value.
    Value(Vec<u8>),
}

/// The result of one lookup.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lookup {
    /// What the table holds.
    pub outcome: Outcome,
    /// The version that answered.
    pub version: u64,
}

/// A client of one table. Clones share its connection and hint.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    options: Options,
    kernel: Kernel,
    daemon: Daemon,
    state: Mutex<State>,
}

struct State {
    offer: Offer,
    /// The last version whose hint was fetched, which may be older than the offer.
    loaded: Option<Arc<Loaded>>,
}

/// A version with its hint.
struct Loaded {
    version: Version,
    hints: Hints,
    scheme: Box<dyn ScanClient>,
}

impl Client {
    /// Connects to the daemon at `url`, with the default options.
    pub async fn connect(url: impl Into<String>) -> Result<Self, Error> {
        Self::options(url).connect().await
    }

    /// Options for a client of the daemon at `url`.
    pub fn options(url: impl Into<String>) -> Options {
        Options::new(url.into())
    }

    pub(crate) async fn start(options: Options) -> Result<Self, Error> {
        let kernel = Kernel::detect().map_err(|error| Error::Options(error.to_string()))?;
        let daemon = Daemon::new(&options)?;
        let state = Mutex::new(State { offer: daemon.offer().await?, loaded: None });
        Ok(Self(Arc::new(Shared { options, kernel, daemon, state })))
    }

    /// The version that the next lookup will ask for.
    pub async fn version(&self) -> Version {
        self.0.state.lock().await.offer.version.clone()
    }

    /// Moves to the daemon's newest version, and returns it. A client does this by itself once its own is gone.
    pub async fn refresh(&self) -> Result<Version, Error> {
        let mut state = self.0.state.lock().await;
        state.offer = self.0.daemon.offer().await?;
        Ok(state.offer.version.clone())
    }

    /// Looks up one key.
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Lookup, Error> {
        self.get_many(&[key.as_ref()]).await?.pop().ok_or_else(|| Error::System("a lookup was lost".into()))
    }

    /// Looks up keys, in order, many to a pass over the table. If any can't be a key of the table, none is sent.
    pub async fn get_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Lookup>, Error> {
        let mut retrieved = Vec::with_capacity(keys.len());
        let mut refreshes = 0;
        while retrieved.len() < keys.len() {
            let before = retrieved.len();
            match self.retrieve(keys, &mut retrieved).await {
                Err(error) if error.is_outdated() && refreshes < MAX_REFRESHES => {
                    refreshes = if retrieved.len() > before { 1 } else { refreshes + 1 };
                    self.refresh().await?;
                }
                result => result?,
            }
        }
        // Only now, with all sent, does anything happen whose time or success depends on what was found.
        blocking(move || retrieved.into_iter().map(|(loaded, retrieved)| loaded.decode(retrieved)).collect()).await?
    }

    /// Asks the current version for the keys that `retrieved` still lacks.
    async fn retrieve(
        &self,
        keys: &[impl AsRef<[u8]>],
        retrieved: &mut Vec<(Arc<Loaded>, Retrieved)>,
    ) -> Result<(), Error> {
        let mut state = self.0.state.lock().await;
        let version = state.offer.version.clone();
        let hash =
            |index: usize| version.hash_key(keys[index].as_ref()).map_err(|reason| Error::InvalidKey { index, reason });
        let hashes = (retrieved.len()..keys.len()).map(hash).collect::<Result<Vec<_>, _>>()?;
        let loaded = self.load(&mut state).await?;
        drop(state);
        for batch in hashes.chunks(wire::batch_limit(version.scheme())) {
            retrieved.extend(self.ask(&loaded, batch.to_vec()).await?.into_iter().map(|one| (loaded.clone(), one)));
            (self.0.options.on_event)(Event::Asked { done: retrieved.len(), total: keys.len() });
        }
        Ok(())
    }

    async fn load(&self, state: &mut State) -> Result<Arc<Loaded>, Error> {
        let version = state.offer.version.clone();
        if let Some(loaded) = state.loaded.as_ref().filter(|loaded| loaded.version.digest() == version.digest()) {
            return Ok(loaded.clone());
        }
        // Letting go of the old hints that aren't needed first keeps memory near one hint, not two.
        let mut held = state.loaded.take().map(|loaded| loaded.hints.clone()).unwrap_or_default();
        held.retain(|object, _| version.shards().iter().any(|shard| shard.hint == *object));
        let hints = hints::fetch(&state.offer, &held, &self.0.daemon, &self.0.options).await?;
        let in_order: Vec<Bytes> = version.shards().iter().map(|shard| hints[&shard.hint].clone()).collect();
        let scheme = version.client(self.0.kernel, &in_order)?;
        Ok(state.loaded.insert(Arc::new(Loaded { version, hints, scheme })).clone())
    }

    async fn ask(&self, loaded: &Arc<Loaded>, keys: Vec<KeyHash>) -> Result<Vec<Retrieved>, Error> {
        let preparing = loaded.clone();
        let aim = move || -> Result<(Vec<Vec<u8>>, Vec<_>), _> {
            preparing.scheme.prepare(keys.len())?.into_iter().zip(&keys).map(|(query, key)| query.aim(key)).collect()
        };
        let (queries, pending) = blocking(aim).await??;
        let answers = self.0.daemon.answers(&loaded.version, queries.into_iter().map(Bytes::from).collect()).await?;
        Ok(pending
            .into_iter()
            .zip(answers)
            .map(|(pending, answer)| pending.receive(&answer))
            .collect::<Result<_, _>>()?)
    }
}

impl Loaded {
    fn decode(&self, retrieved: Retrieved) -> Result<Lookup, Error> {
        let outcome = match self.scheme.decode(retrieved)? {
            Some(Record::Value(value)) => Outcome::Value(value),
            Some(Record::Null) => Outcome::Null,
            Some(Record::Deleted) | None => Outcome::Absent,
        };
        Ok(Lookup { outcome, version: self.version.number() })
    }
}
