//! Handing typed tasks to a runner, and keeping account of what each stage cost.

use std::time::Instant;

use crate::stages::{self, Task};
use crate::{Error, Progress, Runner, Stage, StageReport, Tasks};

pub(crate) struct Schedule<'a> {
    pub runner: &'a dyn Runner,
    progress: &'a dyn Progress,
    pub reports: Vec<StageReport>,
}

impl<'a> Schedule<'a> {
    pub fn new(runner: &'a dyn Runner, progress: &'a dyn Progress) -> Self {
        Self { runner, progress, reports: Vec::new() }
    }

    pub fn run<T: Task>(&mut self, tasks: impl IntoIterator<Item = T>) -> Result<Vec<T::Output>, Error> {
        let start = Instant::now();
        let mut described = Tasks { stage: T::STAGE, tasks: Vec::new(), memory: 0 };
        for task in tasks {
            described.memory = described.memory.max(task.memory());
            described.tasks.push(stages::describe(&task)?);
        }
        self.progress.begin(T::STAGE, described.tasks.len());
        let outputs = self.runner.run(&described, &|| self.progress.advance())?;
        let outputs =
            outputs.iter().map(|output| serde_json::from_str(output)).collect::<Result<Vec<T::Output>, _>>()?;
        self.end(T::STAGE, outputs.len(), start, outputs.iter().map(T::written).sum());
        Ok(outputs)
    }

    /// Runs a stage in the driver itself.
    pub fn here<T>(&mut self, stage: Stage, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let start = Instant::now();
        self.progress.begin(stage, 1);
        let output = work()?;
        self.end(stage, 1, start, 0);
        Ok(output)
    }

    fn end(&mut self, stage: Stage, tasks: usize, start: Instant, bytes: u64) {
        let report = StageReport { stage, tasks, seconds: start.elapsed().as_secs_f64(), bytes };
        self.progress.end(&report);
        self.reports.push(report);
    }
}
