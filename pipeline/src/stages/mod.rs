//! The stages. Each has a task, which says what to read, and a function that does it.

pub(crate) mod check;
pub(crate) mod compare;
pub(crate) mod encode;
pub(crate) mod hint;
pub(crate) mod merge;
pub(crate) mod peel;
pub(crate) mod second;
pub(crate) mod shuffle;
pub(crate) mod sift;
pub(crate) mod survey;

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use sotto_store::{Workspace, Write};

use self::hint::{Hint, Part};
use crate::Error;

/// A step of the build.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Stages a table that another library reads. The driver does this itself.
    Import,
    /// Reads each file's footer.
    Survey,
    /// Reads the rows, seals their records and sorts them by key hash.
    Shuffle,
    /// Settles duplicates and counts lengths.
    Sift,
    /// Finds what differs from the version before.
    Compare,
    /// Adds the records of the layers that the new one absorbs.
    Merge,
    /// Finds each band's seed.
    Peel,
    /// Makes what a scheme needs that follows from its seed alone.
    Precompute,
    /// Solves the filters and writes the shards.
    Encode,
    /// Multiplies the shards by A.
    Hint,
    /// Turns the hints into the table of a second level.
    Transpose,
    /// Makes real lookups against what was written.
    Check,
    /// Commits the manifest. The driver does this itself.
    Publish,
}

impl Stage {
    /// Whether one task can keep all of a machine's cores busy.
    pub fn is_threaded(self) -> bool {
        matches!(self, Self::Precompute | Self::Hint | Self::Check)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One piece of a stage's work.
pub(crate) trait Task: Serialize + DeserializeOwned {
    const STAGE: Stage;
    type Output: Serialize + DeserializeOwned;

    /// The most memory that it needs, mapped files aside.
    fn memory(&self) -> u64;
    fn run(&self) -> Result<Self::Output, Error>;
    /// How many bytes a task with this output wrote.
    fn written(_: &Self::Output) -> u64 {
        0
    }
}

/// Work files and tasks have no format version, so all of a build's processes must be the same release.
pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn describe<T: Task>(task: &T) -> Result<String, Error> {
    Ok(serde_json::to_string(&(RELEASE, T::STAGE, task))?)
}

/// Stores an output where a later build finds it, if this one is killed.
fn checkpoint<T: Serialize>(workspace: &Workspace, name: &str, output: T) -> Result<T, Error> {
    workspace.store().storage().write(&workspace.path(name), serde_json::to_vec(&output)?.into(), Write::Scratch)?;
    Ok(output)
}

fn open(task: &str) -> Result<(Stage, &str), Error> {
    let (release, stage, task): (String, Stage, &serde_json::value::RawValue) = serde_json::from_str(task)?;
    if release != RELEASE {
        return Err(Error::input(format!("the driver runs Sotto {release}, but a worker runs {RELEASE}"))
            .help("install the same release on every node"));
    }
    Ok((stage, task.get()))
}

/// Does one task that a [`crate::Runner`] was given, on the caller's thread pool, and returns its output.
pub fn run_task(task: &str) -> Result<String, Error> {
    fn run<T: Task>(task: &str) -> Result<String, Error> {
        Ok(serde_json::to_string(&serde_json::from_str::<T>(task)?.run()?)?)
    }

    match open(task)? {
        (Stage::Survey, task) => run::<survey::Survey>(task),
        (Stage::Shuffle, task) => run::<shuffle::Shuffle>(task),
        (Stage::Sift, task) => run::<sift::Sift>(task),
        (Stage::Compare, task) => run::<compare::Compare>(task),
        (Stage::Merge, task) => run::<merge::Merge>(task),
        (Stage::Peel, task) => run::<peel::Peel>(task),
        (Stage::Encode, task) => run::<encode::Encode>(task),
        (Stage::Precompute, task) => run::<second::Precompute>(task),
        (Stage::Transpose, task) => run::<second::Transpose>(task),
        (Stage::Hint, task) => run::<Hint>(task),
        (Stage::Check, task) => run::<check::Check>(task),
        (stage @ (Stage::Import | Stage::Publish), _) => Err(Error::system(format!("{stage} is not a task"))),
    }
}

/// Does one rank's share of a hint task whose columns are split.
pub fn run_part(task: &str, rank: usize, ranks: usize) -> Result<Part, Error> {
    serde_json::from_str::<Hint>(open(task)?.1)?.multiply(rank, ranks)
}

/// Ends such a task, given the sum of all ranks' parts, and returns its output.
pub fn finish_parts(task: &str, whole: &Part) -> Result<String, Error> {
    Ok(serde_json::to_string(&serde_json::from_str::<Hint>(open(task)?.1)?.finish(whole)?)?)
}
