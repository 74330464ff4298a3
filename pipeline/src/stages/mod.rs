//! The stages. Each has a task, which says what to read, and a function that does it.

pub(crate) mod check;
pub(crate) mod encode;
pub(crate) mod hint;
pub(crate) mod peel;
pub(crate) mod shuffle;
pub(crate) mod sift;
pub(crate) mod survey;

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

/// A step of the build.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Reads each file's footer.
    Survey,
    /// Reads the rows, seals their records and sorts them by key hash.
    Shuffle,
    /// Settles duplicates and counts lengths.
    Sift,
    /// Finds each band's seed.
    Peel,
    /// Solves the filters and writes the shards.
    Encode,
    /// Multiplies the shards by A.
    Hint,
    /// Makes real lookups against what was written.
    Check,
    /// Commits the manifest. The driver does this itself.
    Publish,
}

impl Stage {
    /// Whether one task can keep all of a machine's cores busy.
    pub fn is_threaded(self) -> bool {
        matches!(self, Self::Hint | Self::Check)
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
const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn describe<T: Task>(task: &T) -> Result<String, Error> {
    Ok(serde_json::to_string(&(RELEASE, T::STAGE, task))?)
}

/// Does one task that a [`crate::Runner`] was given, and returns its output.
pub fn run_task(task: &str) -> Result<String, Error> {
    fn run<T: Task>(task: &str) -> Result<String, Error> {
        Ok(serde_json::to_string(&serde_json::from_str::<T>(task)?.run()?)?)
    }

    let (release, stage, task): (String, Stage, &serde_json::value::RawValue) = serde_json::from_str(task)?;
    if release != RELEASE {
        return Err(Error::input(format!("the driver runs Sotto {release}, but a worker runs {RELEASE}"))
            .help("install the same release on every node"));
    }
    match stage {
        Stage::Survey => run::<survey::Survey>(task.get()),
        Stage::Shuffle => run::<shuffle::Shuffle>(task.get()),
        Stage::Sift => run::<sift::Sift>(task.get()),
        Stage::Peel => run::<peel::Peel>(task.get()),
        Stage::Encode => run::<encode::Encode>(task.get()),
        Stage::Hint => run::<hint::Hint>(task.get()),
        Stage::Check => run::<check::Check>(task.get()),
        Stage::Publish => Err(Error::system("publishing is not a task")),
    }
}
