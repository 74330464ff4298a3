//! Merge: one hash range's changes, with the live records of the layers that the new one takes the place of.

use serde::{Deserialize, Serialize};

use super::task::{Task, TaskType};
use crate::error::Error;
use crate::job::Job;
use crate::needs::Needs;
use crate::work::{ENTRY_BYTES, Entry, ListFile, ListFileSummary, pair_by_key};

/// The entries are held as read, as read again, as sorted and as merged.
const COPIES: u64 = 4;

/// The task that writes one file of the new layer's list.
#[derive(Serialize, Deserialize)]
pub(crate) struct Merge {
    pub job: Job,
    pub hash_range: usize,
    /// The hash range's file of the list of changes.
    pub changes: ListFile,
    /// If a second reading of the source stored the changed records: their entries, which say where they are.
    pub second_reading: Option<ListFile>,
    /// How many of the parent's layers stay. If none does, nothing is left to mark as deleted.
    pub kept_layers: usize,
    /// How many live records the absorbed layers have, in all hash ranges.
    pub absorbed_records: u64,
    /// Where the new list goes.
    pub folder: String,
}

impl Task for Merge {
    const TYPE: TaskType = TaskType::Merge;
    type Output = ListFileSummary;

    fn needs(&self) -> Needs {
        let keys = self.changes.keys + self.absorbed_records / self.job.hash_ranges as u64;
        Needs::one_thread(COPIES * ENTRY_BYTES * keys)
    }

    fn run(&self) -> Result<ListFileSummary, Error> {
        let workspace = self.job.workspace()?;
        let mut changes = self.changes.read(&workspace)?;
        if let Some(second_reading) = &self.second_reading {
            replace_by_second_reading(&mut changes, second_reading.read(&workspace)?)?;
        }
        let absorbed = self.job.parent()?.newest_entries(self.hash_range, self.job.hash_ranges, self.kept_layers)?;
        let newest = pair_by_key(&changes, &absorbed).filter_map(|(new, old)| new.or(old).copied());
        let merged: Vec<Entry> = newest.filter(|entry| self.kept_layers > 0 || !entry.head.is_deleted()).collect();
        ListFile::write(&workspace, &self.folder, self.hash_range, merged)
    }

    fn bytes_written(output: &ListFileSummary) -> u64 {
        output.bytes()
    }
}

/// Replaces each change but the deletions by its entry from the second reading, which must have the same value.
fn replace_by_second_reading(changes: &mut [Entry], second_reading: Vec<Entry>) -> Result<(), Error> {
    let mut second_reading = second_reading.into_iter();
    for entry in changes.iter_mut().filter(|entry| entry.is_in_run()) {
        match second_reading.next() {
            Some(again) if again.head == entry.head => *entry = again,
            _ => return Err(Error::input("the source changed during the build").help("run the build again")),
        }
    }
    Ok(())
}
