//! What a build says while it runs and when it ends.

use serde::Serialize;
use sotto_schemas::Summary;

use crate::{Error, Stage};

/// Hears how far a build has come.
pub trait Progress: Sync {
    /// A stage begins, with this many tasks.
    fn begin(&self, stage: Stage, tasks: usize);
    /// One of its tasks is done. An error stops the build.
    fn advance(&self) -> Result<(), Error>;
    /// It is over.
    fn end(&self, report: &StageReport);
    /// Something that the user should know.
    fn note(&self, note: &str);
}

/// Ignores all progress.
pub struct Silent;

impl Progress for Silent {
    fn begin(&self, _: Stage, _: usize) {}
    fn advance(&self) -> Result<(), Error> {
        Ok(())
    }
    fn note(&self, _: &str) {}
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
    /// How it came about.
    #[serde(flatten)]
    pub work: Work,
    /// How long the build took.
    pub seconds: f64,
    /// Each stage's part in that.
    pub stages: Vec<StageReport>,
}

/// What a build adds to the store.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Change {
    /// A whole new table.
    #[default]
    Base,
    /// A layer of changes over the version before.
    Layer,
    /// Nothing.
    None,
}

/// What a build read and did.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Work {
    /// What it adds.
    pub change: Change,
    /// Why that.
    pub reason: String,
    /// A cheaper way, if the planner sees one.
    pub advice: Option<String>,
    /// Keys that are new. A base from a whole source counts all as new.
    pub added: u64,
    /// Keys with another value.
    pub changed: u64,
    /// Keys that are gone.
    pub deleted: u64,
    /// Where hints were made: `cpu` or `cuda`.
    pub device: &'static str,
    /// The GPU's model, or the name of the driver's CPU kernel.
    pub processor: String,
    /// Shards that a killed build had encoded.
    pub reused_shards: usize,
    /// Hints that it had made.
    pub reused_hints: usize,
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
