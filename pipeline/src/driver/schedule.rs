//! Handing typed tasks to a runner, and keeping account of what each stage cost.

use std::time::Instant;

use sotto_schemas::Object;

use crate::stages::hint::Hint;
use crate::stages::{self, Task};
use crate::{Done, Error, Progress, Runner, Stage, StageReport, Tasks};

pub(super) struct Schedule<'a> {
    runner: &'a dyn Runner,
    progress: &'a dyn Progress,
    pub reports: Vec<StageReport>,
}

impl<'a> Schedule<'a> {
    pub fn new(runner: &'a dyn Runner, progress: &'a dyn Progress) -> Self {
        Self { runner, progress, reports: Vec::new() }
    }

    pub fn run<T: Task>(&mut self, tasks: impl IntoIterator<Item = T>) -> Result<Vec<T::Output>, Error> {
        self.run_with(tasks, |runner, tasks, done| runner.run(tasks, done))
    }

    /// Runs each hint task in turn on all workers, with its columns split among them.
    pub fn run_split(&mut self, tasks: impl IntoIterator<Item = Hint>) -> Result<Vec<Vec<Object>>, Error> {
        self.run_with(tasks, |runner, tasks, done| runner.run_split(tasks, done))
    }

    fn run_with<T: Task>(
        &mut self,
        tasks: impl IntoIterator<Item = T>,
        run: impl FnOnce(&dyn Runner, &Tasks, Done<'_>) -> Result<Vec<String>, Error>,
    ) -> Result<Vec<T::Output>, Error> {
        let start = Instant::now();
        let mut described = Tasks { stage: T::STAGE, tasks: Vec::new(), memory: 0 };
        for task in tasks {
            described.memory = described.memory.max(task.memory());
            described.tasks.push(stages::describe(&task)?);
        }
        self.progress.begin(T::STAGE, described.tasks.len());
        let outputs = run(self.runner, &described, &|| self.progress.advance())?;
        let outputs =
            outputs.into_iter().map(|output| serde_json::from_str(&output)).collect::<Result<Vec<T::Output>, _>>()?;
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
