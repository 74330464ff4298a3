//! From Parquet to a published version.
//!
//! ```text
//! survey ─► shuffle ─► sift ─► [compare ─► merge] ─► (plan) ─► peel ─► encode ─► hint ─► check ─► (publish)
//! ```
//!
//! [`build`] is the driver. It hands each stage's tasks to a [`Runner`], which only schedules calls of [`run_task`]. A
//! task reads stored inputs and writes stored outputs, the same bytes every time, so it can safely run twice.

mod choose;
mod describe;
mod driver;
mod error;
mod job;
mod options;
mod parent;
mod records;
mod report;
mod runner;
pub mod selftest;
mod shard;
mod source;
mod stages;
mod work;

pub use choose::{Candidate, Comparison, Data, compare};
pub use driver::{build, measure};
pub use error::{Error, ErrorKind};
pub use options::{OnDuplicate, OnNullKey, Options, Split};
pub use report::{Change, Progress, Report, Silent, StageReport, Work};
pub use runner::{Done, HintPool, InProcess, Runner, Tasks, with_threads};
pub use source::{Import, Importer, MEMORY_SCHEME, NoImporter, TableFormat, each_value, stage_part};
pub use stages::hint::Part;
pub use stages::{Stage, finish_parts, run_part, run_task};
