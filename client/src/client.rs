//! Lookups.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use sotto_pir::scheme::{PreparedQuery, Retrieved};
use sotto_pir::{Kernel, KeyHash};
use sotto_schemas::{Version, wire};

use crate::chase::Chase;
use crate::daemon::Daemon;
use crate::hinted::Hinted;
use crate::loaded::{Loaded, Reader};
use crate::platform::{self, Platform};
use crate::sought::{Fetched, Sought, normalize};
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
    /// The bytes that set-ups of its own copy have sent and received.
    pub set_up: u64,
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
    pub traffic: Mutex<Traffic>,
}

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

    /// Moves to the daemon's newest version, downloads what it lacks of its hint or sets up its copy, and returns it.
    pub async fn refresh(&self) -> Result<Version, Error> {
        let (loaded, _) = self.0.refresh().await?;
        loaded.top_up(&self.0);
        Ok(loaded.version().clone())
    }

    /// What [`Client::refresh`] would download now. It fetches only the manifest.
    pub async fn refresh_cost(&self) -> Result<RefreshCost, Error> {
        self.0.refresh_cost().await
    }

    /// Has at least `count` queries ready, so that as many lookups cost only their round trips. It does nothing where the
    /// key chooses the partition, or queries need no preparing.
    pub async fn prepare(&self, count: usize) -> Result<(), Error> {
        match self.0.loaded().await?.one() {
            Some(hinted) => hinted.fill(&self.0, count).await,
            None => Ok(()),
        }
    }

    /// How many queries are ready.
    pub fn prepared(&self) -> usize {
        self.0.position().loaded.and_then(|loaded| Some(loaded.one()?.prepared())).unwrap_or(0)
    }

    /// What its lookups have sent and received so far.
    pub fn traffic(&self) -> Traffic {
        *lock(&self.0.traffic)
    }

    /// Looks up one key.
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Lookup, Error> {
        self.get_many(&[key.as_ref()]).await?.pop().ok_or_else(|| Error::System("a lookup was lost".into()))
    }

    /// Whether the table has this key. A set says so of an absent key too, at its stated rate.
    pub async fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool, Error> {
        Ok(self.get(key).await?.outcome != Outcome::Absent)
    }

    /// Looks up keys, in order, many to a pass over the table. If any can't be a key of the table, none is sent.
    pub async fn get_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Lookup>, Error> {
        let (mut fetched, mut chase): (Vec<Option<Fetched>>, _) =
            (keys.iter().map(|_| None).collect(), Chase::new(&self.0));
        let mut before = keys.len();
        loop {
            let lacking: Vec<_> =
                keys.iter().map(AsRef::as_ref).enumerate().filter(|(index, _)| fetched[*index].is_none()).collect();
            if lacking.is_empty() {
                return self.0.decode(fetched.into_iter().flatten().collect()).await;
            } else if std::mem::replace(&mut before, lacking.len()) > lacking.len() {
                chase = Chase::new(&self.0);
            }
            if let Err(error) = self.0.fetch(&lacking, &mut fetched).await {
                chase.follow(error).await?;
            }
        }
    }
}

impl Shared {
    pub fn tell(&self, event: Event) {
        (self.options.on_event)(event);
    }

    /// Does some work, off the async threads if it `is_long`. Handing it over takes as long as a small lookup.
    pub async fn compute<T: Send + 'static>(
        &self,
        is_long: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        if is_long { self.platform.compute(work).await } else { Ok(work()) }
    }

    /// The client's version with its hint, and what finds each key in it. Bad keys cost no download and no OPRF call.
    pub async fn ready_for(self: &Arc<Self>, keys: &[(usize, &[u8])]) -> Result<(Arc<Loaded>, Vec<Sought>), Error> {
        if let Position { offer, loaded: None } = self.position() {
            normalize(&offer.version, keys)?;
        }
        let loaded = self.loaded().await?;
        let sought = self.seek(loaded.version(), normalize(loaded.version(), keys)?).await?;
        Ok((loaded, sought))
    }

    /// Asks the current version for these keys, each of which has its place in `fetched`.
    async fn fetch(self: &Arc<Self>, keys: &[(usize, &[u8])], fetched: &mut [Option<Fetched>]) -> Result<(), Error> {
        let (loaded, sought) = self.ready_for(keys).await?;
        let mut sought: Vec<(usize, Sought)> = keys.iter().map(|(place, _)| *place).zip(sought).collect();
        let (total, mut done) = (fetched.len(), fetched.len() - keys.len());
        let mut deliver = |batch: &[(usize, Sought)], results: Vec<Fetched>| {
            done += results.len();
            batch.iter().zip(results).for_each(|((place, _), result)| fetched[*place] = Some(result));
            self.tell(Event::Asked { done, total });
        };
        if let Reader::Copy(copy) = &loaded.reader {
            let mut rest = &sought[..];
            while !rest.is_empty() {
                let results = copy.ask(self, rest).await?;
                deliver(rest.split_off(..results.len()).unwrap_or_default(), results);
            }
            return Ok(());
        }

        let partition = |(_, key): &(usize, Sought)| key.hash.split(loaded.version().manifest().reveal_bits).0;
        sought.sort_by_key(partition);
        for keys in sought.chunk_by(|a, b| partition(a) == partition(b)).collect::<Vec<_>>() {
            let hinted = loaded.partition(self, partition(&keys[0])).await?;
            for batch in keys.chunks(wire::batch_limit(hinted.version.scheme())) {
                let hashes: Vec<KeyHash> = batch.iter().map(|(_, key)| hinted.version.salted(key.hash)).collect();
                let retrieved = self.ask(&hinted, hinted.take(self, batch.len()).await?, &hashes, None).await?;
                deliver(
                    batch,
                    batch.iter().zip(retrieved).map(|((_, key), retrieved)| hinted.fetched(key, retrieved)).collect(),
                );
            }
        }
        loaded.top_up(self);
        Ok(())
    }

    /// Adds an exchange to the client's traffic.
    pub fn count(&self, lookups: usize, queries: &[Bytes], answers: &[Bytes]) {
        let (mut traffic, [sent, received]) =
            (lock(&self.traffic), [queries, answers].map(|all| all.iter().map(|one| one.len() as u64).sum::<u64>()));
        (traffic.queries, traffic.sent, traffic.received) =
            (traffic.queries + lookups as u64, traffic.sent + sent, traffic.received + received);
        drop(traffic);
        for (query, answer) in queries.iter().zip(answers).filter(|_| lookups > 0) {
            self.tell(Event::Exchanged { query: query.clone(), answer: answer.clone() });
        }
    }

    /// One request, for these rows or all.
    pub async fn ask(
        &self,
        hinted: &Hinted,
        queries: Vec<Box<dyn PreparedQuery>>,
        keys: &[KeyHash],
        rows: Option<&Range<usize>>,
    ) -> Result<Vec<Retrieved>, Error> {
        let aimed = queries
            .into_iter()
            .zip(keys)
            .map(|(query, key)| query.aim(key).map(|(bytes, pending)| (Bytes::from(bytes), pending)));
        let (queries, pending): (Vec<_>, Vec<_>) = aimed.collect::<Result<_, _>>()?;
        let answers = self.daemon.answers(&hinted.version, &queries, rows, true).await?;
        self.count(queries.len(), &queries, &answers);
        let is_long = answers.iter().map(Bytes::len).sum::<usize>() > 1 << 16;
        let receive = move || {
            pending.into_iter().zip(answers).map(|(pending, answer)| pending.receive(&answer)).collect::<Result<_, _>>()
        };
        Ok(self.compute(is_long, receive).await??)
    }

    /// Only here, with all sent, does anything happen whose time or success depends on what was found.
    pub async fn decode(&self, fetched: Vec<Fetched>) -> Result<Vec<Lookup>, Error> {
        self.compute(fetched.len() > 1, move || fetched.into_iter().map(|read| read()).collect()).await?
    }
}
