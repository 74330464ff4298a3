//! The bounded queue of requests that wait for a pass.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::gauge::Gauge;
use sotto_schemas::wire::{Answer, Reason};
use tokio::sync::oneshot;
use tonic::Status;

use super::pass::Scan;

/// A request's queries, and where their answers go.
pub(super) struct Job {
    pub scan: Scan,
    pub reply: oneshot::Sender<Result<Vec<Answer>, Status>>,
}

/// Jobs in order of arrival. Any thread may add one, and one thread takes them.
pub(super) struct Queue {
    state: Mutex<State>,
    /// Tells the taking thread of a new job, or that the queue has closed.
    news: Condvar,
    /// The most queries that may be waiting or running.
    limit: usize,
    /// The metric of how many queries are waiting or running.
    length: Gauge,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    /// Queries in the pass that is running.
    running: usize,
    is_closed: bool,
}

impl State {
    /// Drops the jobs whose callers have gone, and counts the queries that are still waiting or running.
    fn count_live_queries(&mut self) -> usize {
        self.waiting.retain(|job| !job.reply.is_closed());
        self.running + self.waiting.iter().map(|job| job.scan.queries.len()).sum::<usize>()
    }
}

impl Queue {
    pub fn new(limit: usize, length: Gauge) -> Self {
        Self { state: Mutex::default(), news: Condvar::new(), limit, length }
    }

    /// Adds a job, or refuses it if there is no room for its queries.
    pub fn push(&self, job: Job) -> Result<(), Status> {
        let mut state = self.state.lock();
        let before = state.count_live_queries();
        let after = before + job.scan.queries.len();
        // An empty queue takes any request, or one that is larger than the whole limit could never be served.
        if before > 0 && after > self.limit {
            return Err(Reason::Overloaded.status("the daemon's queue is full"));
        }
        self.length.set(after as i64);
        state.waiting.push_back(job);
        drop(state);
        self.news.notify_one();
        Ok(())
    }

    /// Waits for a job, and takes the oldest with those that can share its pass, up to `max_queries`. Returns nothing
    /// once the queue is closed and empty.
    pub fn next_pass(&self, max_queries: usize) -> Option<Vec<Job>> {
        let mut state = self.state.lock();
        self.news.wait_while(&mut state, |state| {
            self.length.set(state.count_live_queries() as i64);
            state.waiting.is_empty() && !state.is_closed
        });
        let oldest = state.waiting.pop_front()?;
        state.running = oldest.scan.queries.len();
        let mut pass = vec![oldest];
        for job in std::mem::take(&mut state.waiting) {
            let fits = state.running + job.scan.queries.len() <= max_queries;
            if fits && job.scan.reads_same_rows_as(&pass[0].scan) {
                state.running += job.scan.queries.len();
                pass.push(job);
            } else {
                state.waiting.push_back(job);
            }
        }
        Some(pass)
    }

    /// Frees the room that the running pass's queries took.
    pub fn end_pass(&self) {
        self.state.lock().running = 0;
    }

    /// Lets the taking thread end once no job is left.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.news.notify_one();
    }
}
