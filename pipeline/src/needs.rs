//! What a task needs of a worker. This is all that a runner schedules by, so every runner treats a stage alike.

use serde::{Deserialize, Serialize};

/// What one task needs of the worker that runs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Needs {
    /// The most bytes of memory that it takes, mapped files aside.
    pub memory: u64,
    /// How many threads it can keep busy.
    pub threads: Threads,
    /// What does its arithmetic.
    pub processor: Processor,
}

impl Needs {
    /// The needs of a task that takes this much memory and one thread of a CPU.
    pub(crate) fn one_thread(memory: u64) -> Self {
        Self { memory, threads: Threads::One, processor: Processor::Cpu }
    }

    /// The least that serves both this task and the other.
    pub(crate) fn covering(self, other: Self) -> Self {
        Self {
            memory: self.memory.max(other.memory),
            threads: self.threads.max(other.threads),
            processor: self.processor.max(other.processor),
        }
    }
}

/// How many threads a task can keep busy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
pub enum Threads {
    /// One. A machine is kept busy by running many such tasks at once.
    #[default]
    One,
    /// All those of one worker of the [`crate::HintPool`], since the stage has a task for each of its workers. That is
    /// every thread in one process, and one CPU on a cluster.
    OfPoolWorker,
    /// All those of a machine, since the stage may have too few tasks to keep it busy in any other way.
    OfMachine,
}

/// What does a task's arithmetic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
pub enum Processor {
    /// The worker's CPU.
    #[default]
    Cpu,
    /// A GPU that the task has to itself.
    Gpu,
}
