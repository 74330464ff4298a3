//! Driving a daemon with real queries, to measure it. [`Client::load`](crate::Client::load) does that.
//!
//! The queries are for random keys, so sending one again shows nothing. They are made ahead and sent in turn, which
//! leaves the cores to the daemon. Each one's first answer is decrypted, and later ones must be the same bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use sotto_pir::Seed;
use sotto_pir::scheme::PendingAnswer;
use sotto_schemas::wire::Reason;

pub use self::LoadReport as Measured;
use crate::daemon::Daemon;
use crate::daemon::connection::Retries;
use crate::error::Error;
use crate::partition_client::PartitionClient;
use crate::sync::Mutex;
use crate::timing::BackOff;
use crate::tracker::VersionTracker;
use crate::version_retry::VersionRetry;

/// The most distinct queries in a stock.
const MAX_STOCK_QUERIES: usize = 64;
/// The most bytes of queries in a stock.
const MAX_STOCK_BYTES: usize = 256 << 20;
const CALLERS_PER_CONNECTION: usize = 16;

/// What a load test has measured. [`Measured`] is another name for it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LoadReport {
    /// The time of each query that was answered, shortest first. It includes the waits after refusals.
    pub latencies: Vec<Duration>,
    /// How often the daemon shed a query, which was then sent again.
    pub shed: u64,
    /// The time from the first query to the last answer.
    pub elapsed: Duration,
}

/// How the next answer to a query is checked.
enum AnswerCheck {
    /// The query has had no answer yet. Its first must decode.
    Decodes(Box<dyn PendingAnswer>),
    /// The answer must be the same as the last.
    Equals(Bytes),
}

/// A query that is sent over and over.
struct StockQuery {
    bytes: Bytes,
    check: Mutex<AnswerCheck>,
}

/// The queries for one version.
struct Stock {
    client: Arc<PartitionClient>,
    queries: Vec<StockQuery>,
}

impl Stock {
    /// Makes up to `wanted` queries, and at least one, for the first partition of the client's version.
    async fn new(tracker: &VersionTracker, wanted: usize) -> Result<Self, Error> {
        let loaded = tracker.loaded().await?;
        let client = tracker.partition(&loaded, 0).await?;
        let room = MAX_STOCK_QUERIES.min(MAX_STOCK_BYTES / client.partition.scheme().query_bytes());
        let mut queries = Vec::new();
        for prepared in client.take(wanted.min(room).max(1)).await? {
            let random_key = Seed::random()?.hash_key(&[]);
            let (query, pending) = prepared.aim(&random_key)?;
            queries.push(StockQuery { bytes: query.into(), check: Mutex::new(AnswerCheck::Decodes(pending)) });
        }
        Ok(Self { client, queries })
    }

    /// Sends the query whose turn it is at this number, once, and checks its answer.
    async fn ask(&self, daemon: &Daemon, number: u64) -> Result<(), Error> {
        let query = &self.queries[number as usize % self.queries.len()];
        let queries = std::slice::from_ref(&query.bytes);
        let answer = daemon.answers(&self.client.partition, queries, None, Retries::LeftToCaller).await?.remove(0);
        let check = std::mem::replace(&mut *query.check.lock(), AnswerCheck::Equals(answer.clone()));
        let is_right = match check {
            AnswerCheck::Decodes(pending) => self.client.scheme.decode(pending.receive(&answer)?).is_ok(),
            AnswerCheck::Equals(last) => last == answer,
        };
        if is_right { Ok(()) } else { Err(daemon.damaged_answer()) }
    }
}

/// What the callers of one load test share.
struct LoadTest<'a> {
    tracker: &'a VersionTracker,
    callers: usize,
    /// How many queries are sent in all.
    queries: u64,
    /// The number of the next query to be sent.
    next_number: AtomicU64,
    /// It stays locked while one caller replaces it with the stock for a newer version.
    stock: futures::lock::Mutex<Arc<Stock>>,
    report: Mutex<LoadReport>,
}

impl LoadTest<'_> {
    /// One caller's work: it sends a query and waits for its answer, until none is left.
    async fn call(&self, daemon: &Daemon) -> Result<(), Error> {
        loop {
            let number = self.next_number.fetch_add(1, Ordering::Relaxed);
            if number >= self.queries {
                return Ok(());
            }
            let start = Instant::now();
            self.ask_until_answered(daemon, number).await?;
            self.report.lock().latencies.push(start.elapsed());
        }
    }

    async fn ask_until_answered(&self, daemon: &Daemon, number: u64) -> Result<(), Error> {
        let mut back_off = BackOff::endless();
        let mut retry = VersionRetry::new(self.tracker);
        loop {
            let used = self.stock.lock().await.clone();
            match used.ask(daemon, number).await {
                Ok(()) => return Ok(()),
                Err(Error::Refused { reason: Some(Reason::Overloaded), .. }) => {
                    self.report.lock().shed += 1;
                    back_off.wait().await;
                }
                Err(error) => {
                    let mut current = self.stock.lock().await;
                    let is_mended_already = error.is_outdated() && !Arc::ptr_eq(&current, &used);
                    if !is_mended_already {
                        retry.recover_from(error).await?;
                        *current = Arc::new(Stock::new(self.tracker, self.callers).await?);
                    }
                }
            }
        }
    }
}

/// Sends `queries` queries from `callers` callers, over connections of their own.
pub(crate) async fn run(tracker: &VersionTracker, callers: usize, queries: u64) -> Result<LoadReport, Error> {
    let mut connections = Vec::new();
    for _ in 0..callers.div_ceil(CALLERS_PER_CONNECTION) {
        connections.push(tracker.daemon().with_new_connection()?);
    }
    let stock = futures::lock::Mutex::new(Arc::new(Stock::new(tracker, queries as usize).await?));
    let test = LoadTest { tracker, callers, queries, next_number: AtomicU64::new(0), stock, report: Mutex::default() };

    let start = Instant::now();
    let calls = (0..callers).map(|caller| test.call(&connections[caller / CALLERS_PER_CONNECTION]));
    futures::future::try_join_all(calls).await?;

    let mut report = LoadReport { elapsed: start.elapsed(), ..test.report.lock().clone() };
    report.latencies.sort_unstable();
    Ok(report)
}
