//! Lookups.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use sotto_pir::record::Record;
use sotto_pir::scheme::{PreparedQuery, Retrieved};
use sotto_pir::{Kernel, KeyHash};
use sotto_schemas::{Version, wire};

use crate::daemon::Daemon;
use crate::loaded::Loaded;
use crate::platform::{self, BackOff, Platform};
use crate::versions::Position;
use crate::{Error, Event, Options, Refresh, RefreshCost};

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

/// What a client's lookups have sent and received.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Queries answered, dummies included.
    pub queries: u64,
    /// Their bytes.
    pub sent: u64,
    /// Their answers' bytes.
    pub received: u64,
}

/// A client of one table. Clones share its connection, hint and prepared queries.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub options: Options,
    pub kernel: Kernel,
    pub platform: Platform,
    pub daemon: Daemon,
    pub position: Mutex<Position>,
    /// Held while the client moves to another version.
    pub moving: futures::lock::Mutex<()>,
    traffic: Mutex<Traffic>,
}

/// What has come back for a key, not yet decoded.
pub(crate) type Fetched = (Arc<Loaded>, Retrieved);

/// No lock here guards anything that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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

    // A browser has one thread, so nothing there needs to be `Send`.
    #[cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync))]
    pub(crate) async fn start(options: Options) -> Result<Self, Error> {
        let kernel = Kernel::detect().map_err(|error| Error::Options(error.to_string()))?;
        let (platform, daemon) = (Platform::new(&options)?, Daemon::new(&options)?);
        let position = Mutex::new(Position { offer: daemon.offer().await?, loaded: None });
        let (moving, traffic) = Default::default();
        let shared = Arc::new(Shared { options, kernel, platform, daemon, position, moving, traffic });
        shared.settle().await?;
        if let Refresh::Every(interval) = shared.options.refresh {
            platform::spawn(Shared::keep_fresh(Arc::downgrade(&shared), interval));
        }
        Ok(Self(shared))
    }

    /// The version that the next lookup will ask for.
    pub fn version(&self) -> Version {
        self.0.position().offer.version
    }

    /// Moves to the daemon's newest version, downloads what it lacks of its hint, and returns it.
    pub async fn refresh(&self) -> Result<Version, Error> {
        let (loaded, _) = self.0.refresh().await?;
        loaded.top_up(&self.0);
        Ok(loaded.version.clone())
    }

    /// What [`Client::refresh`] would download now. It fetches only the manifest.
    pub async fn refresh_cost(&self) -> Result<RefreshCost, Error> {
        self.0.refresh_cost().await
    }

    /// Has at least `count` queries ready, so that as many lookups cost only their round trips.
    pub async fn prepare(&self, count: usize) -> Result<(), Error> {
        self.0.loaded().await?.fill(&self.0, count).await
    }

    /// How many queries are ready.
    pub fn prepared(&self) -> usize {
        self.0.position().loaded.map_or(0, |loaded| loaded.prepared())
    }

    /// What its lookups have sent and received so far.
    pub fn traffic(&self) -> Traffic {
        *lock(&self.0.traffic)
    }

    /// Looks up one key.
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Lookup, Error> {
        self.get_many(&[key.as_ref()]).await?.pop().ok_or_else(|| Error::System("a lookup was lost".into()))
    }

    /// Whether the table has this key.
    pub async fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool, Error> {
        Ok(self.get(key).await?.outcome != Outcome::Absent)
    }

    /// Looks up keys, in order, many to a pass over the table. If any can't be a key of the table, none is sent.
    pub async fn get_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Lookup>, Error> {
        let keys: Vec<&[u8]> = keys.iter().map(AsRef::as_ref).collect();
        let (mut fetched, mut chase) = (Vec::with_capacity(keys.len()), Chase::new(&self.0));
        while fetched.len() < keys.len() {
            let before = fetched.len();
            if let Err(error) = self.0.fetch(&keys, &mut fetched).await {
                chase = if fetched.len() > before { Chase::new(&self.0) } else { chase };
                chase.follow(error).await?;
            }
        }
        self.0.decode(fetched).await
    }
}

/// Following a daemon that no longer holds the client's version, or doesn't yet.
pub(crate) struct Chase<'a> {
    client: &'a Arc<Shared>,
    back_off: BackOff,
    is_first: bool,
}

impl<'a> Chase<'a> {
    pub fn new(client: &'a Arc<Shared>) -> Self {
        Self { client, back_off: BackOff::new(client.options.timeout), is_first: true }
    }

    /// Readies another try after `error`, or returns the error to report.
    pub async fn follow(&mut self, mut error: Error) -> Result<(), Error> {
        let client = self.client;
        // A hint that a CDN lacks for good is one of a version that has been collected.
        let is_gone = matches!(error, Error::Download { .. })
            && self.is_first
            && client
                .refresh_cost()
                .await
                .is_ok_and(|newest| newest.version > client.position().offer.version.number());
        while error.is_outdated() || is_gone && self.is_first {
            let own = client.position().offer.version;
            let held = own.number();
            let offered = match client.options.refresh {
                Refresh::Manual => match client.newest().await? {
                    (offer, offered) if offer.version.digest() == own.digest() => Ok(offered),
                    _ => Err(Error::RefreshNeeded),
                },
                _ => client.refresh().await.map(|(_, offered)| offered),
            };
            let is_first = std::mem::take(&mut self.is_first);
            match offered {
                Ok(offered) if offered >= held && is_first => return Ok(()),
                Ok(offered) if offered < held => {
                    client.daemon.redial();
                    error = Error::Behind { offered, held };
                }
                Ok(_) => {}
                Err(other) if other.is_outdated() && self.back_off.wait().await => continue,
                Err(other) => return Err(other),
            }
            return if self.back_off.wait().await { Ok(()) } else { Err(error) };
        }
        Err(error)
    }
}

/// The hashes of the keys from `first` on.
pub(crate) fn hash_keys(version: &Version, keys: &[&[u8]], first: usize) -> Result<Vec<KeyHash>, Error> {
    let hash = |index: usize| version.hash_key(keys[index]).map_err(|reason| Error::InvalidKey { index, reason });
    (first..keys.len()).map(hash).collect()
}

impl Shared {
    pub fn tell(&self, event: Event) {
        (self.options.on_event)(event);
    }

    /// The client's version with its hint, and the hashes of the keys from `first` on. Bad keys cost no download.
    pub async fn ready_for(
        self: &Arc<Self>,
        keys: &[&[u8]],
        first: usize,
    ) -> Result<(Arc<Loaded>, Vec<KeyHash>), Error> {
        if let Position { offer, loaded: None } = self.position() {
            hash_keys(&offer.version, keys, first)?;
        }
        let loaded = self.loaded().await?;
        let hashes = hash_keys(&loaded.version, keys, first)?;
        Ok((loaded, hashes))
    }

    /// Asks the current version for the keys that `fetched` still lacks.
    async fn fetch(self: &Arc<Self>, keys: &[&[u8]], fetched: &mut Vec<Fetched>) -> Result<(), Error> {
        let (loaded, hashes) = self.ready_for(keys, fetched.len()).await?;
        for batch in hashes.chunks(wire::batch_limit(loaded.version.scheme())) {
            let queries = loaded.take(self, batch.len()).await?;
            fetched.extend(self.ask(&loaded, queries, batch, None).await?.into_iter().map(|one| (loaded.clone(), one)));
            self.tell(Event::Asked { done: fetched.len(), total: keys.len() });
        }
        loaded.top_up(self);
        Ok(())
    }

    /// One request, for these rows or all.
    pub async fn ask(
        &self,
        loaded: &Loaded,
        queries: Vec<Box<dyn PreparedQuery>>,
        keys: &[KeyHash],
        rows: Option<&Range<usize>>,
    ) -> Result<Vec<Retrieved>, Error> {
        let aimed = queries
            .into_iter()
            .zip(keys)
            .map(|(query, key)| query.aim(key).map(|(bytes, pending)| (Bytes::from(bytes), pending)));
        let (queries, pending): (Vec<_>, Vec<_>) = aimed.collect::<Result<_, _>>()?;
        let answers = self.daemon.answers(&loaded.version, &queries, rows, true).await?;
        for (query, answer) in queries.iter().zip(&answers) {
            let mut traffic = lock(&self.traffic);
            traffic.queries += 1;
            traffic.sent += query.len() as u64;
            traffic.received += answer.len() as u64;
            drop(traffic);
            self.tell(Event::Exchanged { query: query.clone(), answer: answer.clone() });
        }
        Ok(pending
            .into_iter()
            .zip(answers)
            .map(|(pending, answer)| pending.receive(&answer))
            .collect::<Result<_, _>>()?)
    }

    /// Only here, with all sent, does anything happen whose time or success depends on what was found.
    pub async fn decode(&self, fetched: Vec<Fetched>) -> Result<Vec<Lookup>, Error> {
        let decode = |(loaded, retrieved): Fetched| {
            let outcome = match loaded.scheme.decode(retrieved)? {
                Some(Record::Value(value)) => Outcome::Value(value),
                Some(Record::Null) => Outcome::Null,
                Some(Record::Deleted) | None => Outcome::Absent,
            };
            Ok(Lookup { outcome, version: loaded.version.number() })
        };
        self.platform.compute(move || fetched.into_iter().map(decode).collect()).await?
    }
}
