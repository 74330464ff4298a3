//! The queue of scans, and the threads that do them. None of this runs on the async threads.

use std::sync::Arc;

use bytes::Bytes;
use sotto_kernels::Kernel;
use sotto_schemas::wire::{Answer, Reason, answer_digest};
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use crate::catalog::Held;

/// Requests that may wait. With the limit on a message, this bounds the daemon's memory.
const QUEUE: usize = 64;

struct Scan {
    held: Arc<Held>,
    queries: Vec<Bytes>,
    reply: oneshot::Sender<Result<Vec<Answer>, Status>>,
}

/// The way into the queue. The threads end when it is dropped.
pub(crate) struct Scanner(mpsc::Sender<Scan>);

impl Scanner {
    pub fn start(kernel: Kernel, threads: usize) -> Result<Self, rayon::ThreadPoolBuildError> {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|n| format!("sotto-scan-{n}")).build()?;
        let (sender, mut queue) = mpsc::channel::<Scan>(QUEUE);
        // One scan at a time, on all threads: a scan is bound by memory, so two at once would only delay both.
        std::thread::spawn(move || {
            while let Some(Scan { held, queries, reply }) = queue.blocking_recv() {
                if !reply.is_closed() {
                    let _ = reply.send(pool.install(|| answer(kernel, &held, &queries)));
                }
            }
        });
        Ok(Self(sender))
    }

    pub async fn answer(&self, held: Arc<Held>, queries: Vec<Bytes>) -> Result<Vec<Answer>, Status> {
        let (reply, answers) = oneshot::channel();
        self.0
            .try_send(Scan { held, queries, reply })
            .map_err(|_| Reason::Overloaded.status("the daemon's queue is full"))?;
        answers.await.map_err(|_| Status::internal("the scan ended without an answer"))?
    }
}

fn answer(kernel: Kernel, held: &Held, queries: &[Bytes]) -> Result<Vec<Answer>, Status> {
    let tables = held.version.tables(&held.tables).map_err(|error| Status::internal(error.to_string()))?;
    let queries: Vec<&[u8]> = queries.iter().map(|query| &query[..]).collect();
    let bodies = held.version.scheme().answer(kernel, &tables, &queries);
    let bodies = bodies.map_err(|error| Reason::Malformed.status(error.to_string()))?;
    let with_digest = |(body, query): (Vec<u8>, &[u8])| Answer {
        digest: answer_digest(&held.version.digest(), query, &body).0.to_vec().into(),
        body: body.into(),
    };
    Ok(bodies.into_iter().zip(queries).map(with_digest).collect())
}
