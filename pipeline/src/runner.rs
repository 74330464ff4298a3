//! Who runs the tasks.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytesize::ByteSize;
use rayon::prelude::*;

use crate::{Error, Stage, run_task};

/// Without a limit from the user, only as many tasks run at once as fit in this.
const DEFAULT_MEMORY: u64 = 2 << 30;

/// One stage's tasks. None depends on another.
pub struct Tasks {
    /// The stage.
    pub stage: Stage,
    /// The input of each call of [`run_task`].
    pub tasks: Vec<String>,
    /// The most memory that one of them needs, mapped files aside.
    pub memory: u64,
}

impl Tasks {
    /// How many of the tasks may run at once on `slots` cores within `limit` bytes.
    pub fn at_once(&self, slots: usize, limit: Option<u64>) -> Result<usize, Error> {
        // A quarter is left for the driver and for what the allocator keeps.
        let needed = self.memory + self.memory / 3;
        if limit.is_some_and(|limit| limit < needed) {
            let least = ByteSize(needed.next_multiple_of(1 << 20)).as_mib();
            return Err(Error::input(format!(
                "--memory is too little: one task of the {} stage needs more",
                self.stage
            ))
            .help(format!("pass at least --memory {least}MiB")));
        }
        Ok(((limit.unwrap_or(DEFAULT_MEMORY) / needed.max(1)) as usize).min(slots).min(self.tasks.len()).max(1))
    }
}

/// Schedules tasks, and knows nothing of what they do.
pub trait Runner: Sync {
    /// Calls [`run_task`] on each task at least once, and `done` once for each. Returns their outputs in order, or the
    /// error of the first that fails.
    fn run(&self, tasks: &Tasks, done: &(dyn Fn() + Sync)) -> Result<Vec<String>, Error>;

    /// How many hint tasks run at once.
    fn hint_workers(&self) -> usize;
}

/// Runs tasks on this process's threads.
pub struct InProcess {
    threads: usize,
    memory: Option<u64>,
}

impl InProcess {
    /// A runner with this many threads (by default one a core), which stays within `memory` bytes.
    pub fn new(threads: Option<usize>, memory: Option<u64>) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Self { threads: threads.unwrap_or_else(cores).max(1), memory }
    }
}

impl Runner for InProcess {
    fn run(&self, tasks: &Tasks, done: &(dyn Fn() + Sync)) -> Result<Vec<String>, Error> {
        let at_once = tasks.at_once(self.threads, self.memory)?;
        // Tasks before a failed one still run, so that the error reported is always that of the first bad row.
        let first_failed = AtomicUsize::new(usize::MAX);
        let run = |(index, task): (usize, &String)| {
            let output = (index < first_failed.load(Ordering::Relaxed)).then(|| run_task(task))?;
            match output {
                Ok(_) => done(),
                Err(_) => drop(first_failed.fetch_min(index, Ordering::Relaxed)),
            }
            Some(output)
        };
        let threads = if tasks.stage.is_threaded() { self.threads } else { at_once };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(Error::system)?;
        let outputs: Vec<_> = pool.install(|| {
            if tasks.stage.is_threaded() {
                tasks.tasks.iter().enumerate().filter_map(run).collect()
            } else {
                tasks.tasks.par_iter().with_max_len(1).enumerate().filter_map(run).collect()
            }
        });
        outputs.into_iter().collect()
    }

    fn hint_workers(&self) -> usize {
        1
    }
}
