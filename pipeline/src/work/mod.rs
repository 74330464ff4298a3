//! The work files that pass records from stage to stage. They last only as long as one build.
//!
//! The shuffle writes **runs**: consecutive rows of the source, sorted by key hash, as an index and the sealed records.
//! Bands and shards are ranges of hashes too, so whatever the plan, a shard's records are one range of each run. The
//! source is therefore read before there is a plan, and values are never moved again until they are encoded.
//!
//! Stages in between pass **lists**: entries in order of hash, one for each key. A build cuts all hashes into equal
//! **hash ranges**, and a list has a file for each, so that a task needs only one of them in memory.

mod entry;
pub(crate) mod files;
mod list;
mod runs;

pub(crate) use self::entry::{ENTRY_BYTES, Entry, pair_by_key};
pub(crate) use self::list::{List, ListFile, ListFileSummary};
pub(crate) use self::runs::{Run, RunFile, Runs};

/// The folder of a workspace whose files serve only the build that wrote them.
pub(crate) const SCRATCH: &str = "scratch";
