//! What a build says while it runs and when it ends.

use serde::Serialize;
use sotto_schemas::Summary;

use crate::Stage;

/// Hears how far a build has come.
pub trait Progress: Sync {
    /// A stage begins, with this many tasks.
    fn begin(&self, stage: Stage, tasks: usize);
    /// One of its tasks is done.
    fn advance(&self);
    /// It is over.
    fn end(&self, report: &StageReport);
}

/// Ignores all progress.
pub struct Silent;

impl Progress for Silent {
    fn begin(&self, _: Stage, _: usize) {}
    fn advance(&self) {}
    fn end(&self, _: &StageReport) {}
}

/// What one stage cost.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct StageReport {
    /// The stage.
    pub stage: Stage,
    /// How many tasks it had.
    pub tasks: usize,
    /// How long it took.
    pub seconds: f64,
    /// How many bytes it wrote.
    pub bytes: u64,
}

/// What a build did, or in a dry run would do.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version.
    #[serde(flatten)]
    pub summary: Summary,
    /// What was read.
    #[serde(flatten)]
    pub input: Input,
    /// How long the build took.
    pub seconds: f64,
    /// Each stage's part in that.
    pub stages: Vec<StageReport>,
}

/// What a build read.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct Input {
    /// Files in the source.
    pub source_files: usize,
    /// Rows in them.
    pub source_rows: u64,
    /// Rows left out for a null key.
    pub null_keys: u64,
    /// Rows left out because another had their key.
    pub duplicates: u64,
    /// The total length of the records of the rest.
    pub record_bytes: u64,
}
