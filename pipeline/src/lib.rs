//! From Parquet to a published version.
//!
//! ```text
//! survey ─► shuffle ─► sift ─► (plan) ─► peel ─► encode ─► hint ─► check ─► (publish)
//! ```
//!
//! [`build`] is the driver. It hands each stage's tasks to a [`Runner`], which only schedules calls of [`run_task`]. A
//! task reads stored inputs and writes stored outputs, the same bytes every time, so it can safely run twice.

mod driver;
mod error;
mod job;
mod options;
mod report;
mod runner;
mod schedule;
mod shard;
mod source;
mod stages;
mod work;

pub use driver::build;
pub use error::{Error, ErrorKind};
pub use options::{OnDuplicate, OnNullKey, Options, SchemeName};
pub use report::{Input, Progress, Report, Silent, StageReport};
pub use runner::{InProcess, Runner, Tasks};
pub use stages::{Stage, run_task};
