//! The runner that needs no cluster.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::{Done, Runner, Tasks, run_ranks_in_turn};
use crate::error::Error;
use crate::needs::Threads;
use crate::stages::run_task;

/// Without a limit from the user, only as many tasks run at once as fit in this.
const DEFAULT_MEMORY: u64 = 2 << 30;

/// Does `work` on a pool of this many threads, or by default of one for each core.
pub fn with_threads<T: Send>(
    threads: Option<usize>,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build().map_err(Error::system)?;
    pool.install(work)
}

/// Runs tasks on this process's threads.
pub struct InProcess {
    threads: usize,
    /// The user's limit on the memory of all running tasks together.
    memory: Option<u64>,
}

impl InProcess {
    /// A runner with this many threads (by default one for each core), which stays within `memory` bytes.
    pub fn new(threads: Option<usize>, memory: Option<u64>) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Self { threads: threads.unwrap_or_else(cores).max(1), memory }
    }

    /// How many of the tasks fit in memory at once. Only the user's own limit can refuse a task.
    fn fitting(&self, tasks: &Tasks) -> Result<usize, Error> {
        match self.memory {
            Some(limit) => tasks.fitting(limit),
            None => Ok(tasks.fitting(DEFAULT_MEMORY).unwrap_or(1)),
        }
    }
}

impl Runner for InProcess {
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        let at_once = self.fitting(tasks)?.min(self.threads).min(tasks.tasks.len()).max(1);
        // Tasks before a failed one still run, so that the error reported is always that of the first bad row.
        let first_failed = AtomicUsize::new(usize::MAX);
        let run_unless_too_late = |(index, task): (usize, &String)| {
            if index >= first_failed.load(Ordering::Relaxed) {
                return None;
            }
            let output = run_task(task).and_then(|output| done().map(|()| output));
            if output.is_err() {
                first_failed.fetch_min(index, Ordering::Relaxed);
            }
            Some(output)
        };
        match tasks.needs.threads {
            Threads::One => {
                let side_by_side = || {
                    let numbered = tasks.tasks.par_iter().with_max_len(1).enumerate();
                    Ok(numbered.filter_map(run_unless_too_late).collect::<Vec<_>>())
                };
                with_threads(Some(at_once), side_by_side)?.into_iter().collect()
            }
            Threads::OfPoolWorker | Threads::OfMachine => {
                let in_turn = || tasks.tasks.iter().enumerate().filter_map(run_unless_too_late).collect();
                with_threads(Some(self.threads), in_turn)
            }
        }
    }

    fn run_split(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        self.fitting(tasks)?;
        with_threads(Some(self.threads), || run_ranks_in_turn(tasks, done))
    }
}
