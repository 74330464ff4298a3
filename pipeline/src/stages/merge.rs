//! Merge: one bucket's changes, with the live records of the layers that the new one takes the place of.

use serde::{Deserialize, Serialize};

use super::compare::join;
use super::{Stage, Task};
use crate::Error;
use crate::job::Job;
use crate::work::{ENTRY_BYTES, Entry, ListPart, Listed};

#[derive(Serialize, Deserialize)]
pub(crate) struct Merge {
    pub job: Job,
    pub bucket: usize,
    pub changes: ListPart,
    /// The same keys but for the deletions, from the reading that stored their records.
    pub reread: Option<ListPart>,
    /// How many of the parent's layers stay. If none does, nothing is left to mark as deleted.
    pub kept: usize,
    /// The live records of the others, in all buckets.
    pub absorbed: u64,
    pub folder: String,
}

impl Task for Merge {
    const STAGE: Stage = Stage::Merge;
    type Output = Listed;

    fn memory(&self) -> u64 {
        4 * ENTRY_BYTES * (self.changes.keys + self.absorbed / self.job.buckets as u64)
    }

    fn run(&self) -> Result<Listed, Error> {
        let workspace = self.job.workspace()?;
        let mut changes = ListPart::read(std::slice::from_ref(&self.changes), &workspace)?;
        if let Some(reread) = &self.reread {
            let mut reread = ListPart::read(std::slice::from_ref(reread), &workspace)?.into_iter();
            for entry in changes.iter_mut().filter(|entry| entry.is_in_run()) {
                let same = reread.next().filter(|again| again.head == entry.head);
                *entry = same
                    .ok_or_else(|| Error::input("the source changed during the build").help("run the build again"))?;
            }
        }
        let stored = self.job.parent()?.newest(self.bucket, self.job.buckets, self.kept)?;
        let newest = join(&changes, &stored).filter_map(|(new, old)| new.or(old).copied());
        let merged: Vec<Entry> = newest.filter(|entry| self.kept > 0 || !entry.head.is_deleted()).collect();
        Listed::write(&workspace, &self.folder, self.bucket, merged)
    }

    fn written(output: &Listed) -> u64 {
        output.keys() * ENTRY_BYTES
    }
}
