//! Who runs the tasks.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytesize::ByteSize;
use rayon::prelude::*;

use sotto_kernels::gpu::Device;

use crate::{Error, Part, Progress, Stage, finish_parts, run_part, run_task};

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
    /// How many of the tasks fit in `limit` bytes: at least one.
    pub fn fitting(&self, limit: u64) -> Result<usize, Error> {
        // A quarter is left for the driver and for what the allocator keeps.
        let needed = (self.memory + self.memory / 3).max(1);
        if limit < needed {
            let least = ByteSize(needed.next_multiple_of(1 << 20)).as_mib();
            return Err(Error::input(format!(
                "--memory is too little: one task of the {} stage needs more",
                self.stage
            ))
            .help(format!("pass at least --memory {least}MiB")));
        }
        Ok((limit / needed) as usize)
    }
}

/// Called once for each task that is done. An error from it ends the stage.
pub type Done<'a> = &'a (dyn Fn() -> Result<(), Error> + Sync);

/// Who makes the hints.
#[derive(Debug, Clone)]
pub struct HintPool {
    /// How many hint tasks run at once.
    pub workers: usize,
    /// The model of their GPUs, if they use any.
    pub gpu: Option<String>,
}

/// Schedules tasks, and knows nothing of what they do.
pub trait Runner: Sync {
    /// Calls [`run_task`] on each task at least once. Returns their outputs in order, or the error of the first that
    /// fails.
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error>;

    /// As [`Runner::run`], for hint tasks that all workers share: each calls [`run_part`], and one [`finish_parts`].
    /// Unless a runner has more, two ranks take turns.
    fn run_split(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        in_turn(tasks, done)
    }

    /// Settles where hints will be made. A build asks this first, so that a missing GPU shows at once.
    fn hint_pool(&self, device: Device, progress: &dyn Progress) -> Result<HintPool, Error> {
        let gpu = device.gpu(|error| progress.note(&format!("using the CPU, since {error}")));
        let gpu = gpu.map_err(|error| {
            Error::input(format!("--device cuda can't be met: {error}")).help("use --device cpu or auto")
        })?;
        Ok(HintPool { workers: 1, gpu: gpu.map(|gpu| gpu.name().into()) })
    }
}

fn in_turn(tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
    let run = |task: &String| {
        let mut whole = Part::default();
        (0..2).try_for_each(|rank| run_part(task, rank, 2).map(|part| whole.add(&part)))?;
        finish_parts(task, &whole).and_then(|output| done().map(|()| output))
    };
    tasks.tasks.iter().map(run).collect()
}

/// Does `work` on a pool of this many threads, or of one a core.
pub fn with_threads<T: Send>(
    threads: Option<usize>,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build().map_err(Error::system)?.install(work)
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
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        let fitting =
            self.memory.map_or_else(|| Ok(tasks.fitting(DEFAULT_MEMORY).unwrap_or(1)), |limit| tasks.fitting(limit))?;
        let at_once = fitting.min(self.threads).min(tasks.tasks.len()).max(1);
        // Tasks before a failed one still run, so that the error reported is always that of the first bad row.
        let first_failed = AtomicUsize::new(usize::MAX);
        let run = |(index, task): (usize, &String)| {
            let output = (index < first_failed.load(Ordering::Relaxed)).then(|| run_task(task))?;
            let output = output.and_then(|output| done().map(|()| output));
            if output.is_err() {
                first_failed.fetch_min(index, Ordering::Relaxed);
            }
            Some(output)
        };
        if tasks.stage.is_threaded() {
            return with_threads(Some(self.threads), || tasks.tasks.iter().enumerate().filter_map(run).collect());
        }
        let all = || Ok(tasks.tasks.par_iter().with_max_len(1).enumerate().filter_map(run).collect::<Vec<_>>());
        with_threads(Some(at_once), all)?.into_iter().collect()
    }

    fn run_split(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        self.memory.map(|limit| tasks.fitting(limit)).transpose()?;
        with_threads(Some(self.threads), || in_turn(tasks, done))
    }
}
