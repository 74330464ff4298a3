//! The queue of queries, and the threads that answer them. None of this runs on the async threads.
//!
//! A scan is bound by memory, so two at once would only delay both. There is one at a time, on all threads, and it
//! serves every query for the same rows that is waiting when it starts. None is ever held back to make a batch.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use bytes::Bytes;
use rayon::prelude::*;
use sotto_kernels::gpu::Gpu;
use sotto_kernels::{Kernel, Product, Vectors};
use sotto_pir::scheme::Engine;
use sotto_schemas::Version;
use sotto_schemas::wire::{Answer, Reason};
use tokio::sync::oneshot;
use tonic::Status;

use crate::catalog::Held;
use crate::metrics::Metrics;
use crate::{Error, Share, lock};

/// The most queries in a pass. By then arithmetic is the limit, and more would only make each wait longer.
const CPU_PASS: usize = 32;
const GPU_PASS: usize = 256;

/// One request's queries.
pub(crate) struct Scan {
    pub held: Arc<Held>,
    pub partition: u32,
    pub rows: Range<usize>,
    pub queries: Vec<Bytes>,
    /// The daemon's share, if it is a part. Its front then wants the sums, and not the answer.
    pub share: Option<Share>,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Reply = oneshot::Sender<Result<Vec<Answer>, Status>>;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Scan, Reply)>,
    /// Queries in the pass that is running.
    running: usize,
    is_closed: bool,
}

impl Queue {
    /// Queries waiting or running. Those of callers that have gone are dropped first.
    fn len(&mut self) -> usize {
        self.waiting.retain(|(_, reply)| !reply.is_closed());
        self.running + self.waiting.iter().map(|(scan, _)| scan.queries.len()).sum::<usize>()
    }
}

struct Shared {
    queue: Mutex<Queue>,
    news: Condvar,
    kernel: Kernel,
    gpu: Option<&'static Gpu>,
    metrics: Arc<Metrics>,
}

/// The way into the queue. The threads end when it is dropped.
pub(crate) struct Scanner {
    shared: Arc<Shared>,
    limit: usize,
}

impl Scanner {
    pub fn start(
        kernel: Kernel,
        gpu: Option<&'static Gpu>,
        threads: usize,
        limit: usize,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Error> {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|n| format!("sotto-scan-{n}")).build();
        let pool = pool.map_err(|error| Error::Server(error.to_string()))?;
        let shared = Arc::new(Shared { queue: Mutex::default(), news: Condvar::new(), kernel, gpu, metrics });
        let scanner = Self { shared: shared.clone(), limit };
        std::thread::spawn(move || {
            pool.install(|| {
                while let Some(pass) = shared.next_pass() {
                    shared.serve(pass);
                }
            });
        });
        Ok(scanner)
    }

    pub async fn answer(&self, scan: Scan) -> Result<Vec<Answer>, Status> {
        let (reply, answers) = oneshot::channel();
        {
            let mut queue = lock(&self.shared.queue);
            let length = queue.len();
            // A request larger than the whole limit could otherwise never be served.
            if length > 0 && length + scan.queries.len() > self.limit {
                return Err(Reason::Overloaded.status("the daemon's queue is full"));
            }
            self.shared.metrics.queue.set((length + scan.queries.len()) as i64);
            queue.waiting.push_back((scan, reply));
        }
        self.shared.news.notify_one();
        answers.await.map_err(|_| Status::internal("the scan ended without an answer"))?
    }
}

impl Drop for Scanner {
    fn drop(&mut self) {
        lock(&self.shared.queue).is_closed = true;
        self.shared.news.notify_one();
    }
}

impl Shared {
    /// The oldest request, and those that can share its pass.
    fn next_pass(&self) -> Option<Vec<(Scan, Reply)>> {
        let is_idle = |queue: &mut Queue| {
            self.metrics.queue.set(queue.len() as i64);
            queue.waiting.is_empty() && !queue.is_closed
        };
        let mut queue = self.news.wait_while(lock(&self.queue), is_idle).unwrap_or_else(PoisonError::into_inner);
        let mut pass = vec![queue.waiting.pop_front()?];
        queue.running = pass[0].0.queries.len();
        for (scan, reply) in std::mem::take(&mut queue.waiting) {
            let fits = queue.running + scan.queries.len() <= if self.gpu.is_some() { GPU_PASS } else { CPU_PASS };
            if fits
                && Arc::ptr_eq(&scan.held, &pass[0].0.held)
                && (scan.partition, &scan.rows) == (pass[0].0.partition, &pass[0].0.rows)
            {
                queue.running += scan.queries.len();
                pass.push((scan, reply));
            } else {
                queue.waiting.push_back((scan, reply));
            }
        }
        Some(pass)
    }

    fn serve(&self, pass: Vec<(Scan, Reply)>) {
        let (scans, replies): (Vec<_>, Vec<_>) = pass.into_iter().unzip();
        let answers = self.answers(&scans).map_err(|error| {
            tracing::error!("a scan failed: {error}");
            Status::internal("the scan failed")
        });
        // Before any caller hears, so that its next query finds room.
        lock(&self.queue).running = 0;
        let mut answers = answers.map(Vec::into_iter);
        for (scan, reply) in scans.iter().zip(replies) {
            let own = answers.as_mut().map(|answers| answers.take(scan.queries.len()).collect());
            let _ = reply.send(own.map_err(|status| status.clone()));
        }
    }

    fn answers(&self, scans: &[Scan]) -> Result<Vec<Answer>, Failure> {
        let Scan { held, partition, rows, share, .. } = &scans[0];
        let version = held.version.turned_to(*partition).ok_or("no such partition")?;
        let (scheme, shards) = (version.scheme().scanning()?, held.shards(&version, share.unwrap_or(Share::WHOLE))?);
        let queries: Vec<&[u8]> = scans.iter().flat_map(|scan| &scan.queries).map(|query| &query[..]).collect();
        let sums = scheme.scan(&Device { shared: self, held, version: &version }, &shards, rows.clone(), &queries)?;
        let bytes: usize = shards.iter().map(|shard| shard.body.len()).sum();
        self.metrics.scanned(queries.len(), bytes / scheme.rows() * rows.len());

        let finish = |(query, sums): (&[u8], Vec<u32>)| {
            let body = if share.is_some() {
                sums.iter().flat_map(|sum| sum.to_le_bytes()).collect()
            } else {
                scheme.finish_answer(self.kernel, &sums)
            };
            Answer::new(&version.digest(), query, body)
        };
        Ok(queries.into_par_iter().zip(sums).map(finish).collect())
    }
}

/// The CPU, and the GPU for the shards of a partition that are kept there.
struct Device<'a> {
    shared: &'a Shared,
    held: &'a Held,
    version: &'a Version,
}

impl Engine for Device<'_> {
    fn kernel(&self) -> Kernel {
        self.shared.kernel
    }

    fn multiply_kept(&self, places: &[usize], vectors: &[Vec<u32>]) -> Option<Result<Product, sotto_pir::Error>> {
        let (gpu, shards) = (self.shared.gpu?, self.version.shards());
        let kept: Vec<_> = places
            .iter()
            .map(|place| self.held.on_gpu.get(&shards[*place].table.digest).map(|kept| &**kept))
            .collect::<Option<_>>()?;
        let product = gpu.multiply_kept(&kept, shards[*places.first()?].extent.columns, &Vectors(vectors));
        Some(product.map_err(|error| sotto_pir::Error::Device(error.to_string())))
    }
}
