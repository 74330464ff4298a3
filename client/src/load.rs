//! Driving a daemon with real queries, to measure it.
//!
//! The queries are for random keys, so sending one again shows nothing. They are made ahead and sent in turn, which
//! leaves the cores to the daemon. Each one's first answer is decrypted, and later ones must be the same bytes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use sotto_pir::Seed;
use sotto_pir::scheme::PendingAnswer;
use sotto_schemas::wire::Reason;

use crate::chase::Chase;
use crate::client::lock;
use crate::daemon::Daemon;
use crate::hinted::Hinted;
use crate::platform::BackOff;
use crate::{Client, Error};

/// The most distinct queries, and the most bytes of them.
const MAX_QUERIES: usize = 64;
const MAX_BYTES: usize = 256 << 20;
const CALLERS_A_CONNECTION: usize = 16;

/// What a load met with.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Measured {
    /// The time of each query that was answered, rising. It includes the waits after refusals.
    pub latencies: Vec<Duration>,
    /// How often the daemon shed a query, which was then sent again.
    pub shed: u64,
    /// From the first query to the last answer.
    pub elapsed: Duration,
}

enum Expected {
    Pending(Box<dyn PendingAnswer>),
    Known(Bytes),
}

/// The queries for one version.
struct Stock {
    hinted: Arc<Hinted>,
    queries: Vec<(Bytes, Mutex<Expected>)>,
}

impl Stock {
    async fn new(client: &Client, wanted: usize) -> Result<Self, Error> {
        let hinted = client.0.loaded().await?.partition(&client.0, 0).await?;
        let count = wanted.min(MAX_QUERIES).min(MAX_BYTES / hinted.version.scheme().query_bytes()).max(1);
        let mut queries = Vec::new();
        for prepared in hinted.take(&client.0, count).await? {
            let (query, pending) = prepared.aim(&Seed::random()?.hash_key(&[]))?;
            queries.push((query.into(), Mutex::new(Expected::Pending(pending))));
        }
        Ok(Self { hinted, queries })
    }

    async fn ask(&self, daemon: &Daemon, number: u64) -> Result<(), Error> {
        let (query, expected) = &self.queries[number as usize % self.queries.len()];
        let answer = daemon.answers(&self.hinted.version, std::slice::from_ref(query), None, false).await?.remove(0);
        let is_right = match std::mem::replace(&mut *lock(expected), Expected::Known(answer.clone())) {
            Expected::Pending(pending) => self.hinted.scheme.decode(pending.receive(&answer)?).is_ok(),
            Expected::Known(known) => known == answer,
        };
        is_right.then_some(()).ok_or_else(|| Error::Damaged(format!("an answer from {}", daemon.url)))
    }
}

impl Client {
    /// Sends `queries` queries from `callers` callers, each waiting for its answer before it sends the next. A wrong
    /// answer, or any refusal but for overload or a version that is gone, ends it with that error.
    pub async fn load(&self, callers: usize, queries: u64) -> Result<Measured, Error> {
        let connections = (0..callers.div_ceil(CALLERS_A_CONNECTION))
            .map(|_| Daemon::new(&self.0.options))
            .collect::<Result<Vec<_>, _>>()?;
        let stock = futures::lock::Mutex::new(Arc::new(Stock::new(self, queries as usize).await?));
        let (next, measured, start) = (AtomicU64::new(0), Mutex::new(Measured::default()), Instant::now());
        let caller = async |caller: usize| {
            while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < queries) {
                let (sent, mut back_off, mut chase) =
                    (Instant::now(), BackOff::new(Duration::MAX), Chase::new(&self.0));
                loop {
                    let used = stock.lock().await.clone();
                    match used.ask(&connections[caller / CALLERS_A_CONNECTION], number).await {
                        Ok(()) => break,
                        Err(Error::Refused { reason: Some(Reason::Overloaded), .. }) => {
                            lock(&measured).shed += 1;
                            back_off.wait().await;
                        }
                        Err(error) => {
                            let mut current = stock.lock().await;
                            if Arc::ptr_eq(&current, &used) || !error.is_outdated() {
                                chase.follow(error).await?;
                                *current = Arc::new(Stock::new(self, callers).await?);
                            }
                        }
                    }
                }
                lock(&measured).latencies.push(sent.elapsed());
            }
            Ok::<_, Error>(())
        };
        futures::future::try_join_all((0..callers).map(&caller)).await?;
        let mut measured = Measured { elapsed: start.elapsed(), ..lock(&measured).clone() };
        measured.latencies.sort_unstable();
        Ok(measured)
    }
}
