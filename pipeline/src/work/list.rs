//! Lists: entries in order of hash, one for each key, in a file for each hash range.

use serde::{Deserialize, Serialize};
use sotto_pir::plan::{Class, Lengths};
use sotto_store::Workspace;

use super::entry::{ENTRY_BYTES, Entry};
use super::files::{self, FileRange};
use crate::error::Error;

/// What the driver knows of a list.
pub(crate) struct List {
    folder: String,
    /// How many keys each hash range has.
    range_keys: Vec<u64>,
    /// The lengths of all its records, which is all that the planner needs.
    pub lengths: Lengths,
}

/// The file of a list for one hash range.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ListFile {
    name: String,
    pub keys: u64,
}

/// What a task tells the driver of the list's file that it wrote: the lengths of its records.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListFileSummary(Vec<Class>);

fn file_name(folder: &str, hash_range: usize) -> String {
    format!("{folder}/range-{hash_range}.index")
}

impl List {
    /// The list whose files were written into `folder`, given their summaries in order of hash range.
    pub fn new<'a>(folder: String, summaries: impl Iterator<Item = &'a ListFileSummary> + Clone) -> Self {
        let lengths = summaries.clone().flat_map(|summary| &summary.0).copied().collect();
        Self { folder, range_keys: summaries.map(ListFileSummary::keys).collect(), lengths }
    }

    pub fn keys(&self) -> u64 {
        self.lengths.records()
    }

    pub fn file(&self, hash_range: usize) -> ListFile {
        ListFile { name: file_name(&self.folder, hash_range), keys: self.range_keys[hash_range] }
    }
}

impl ListFile {
    /// Writes the entries of one hash range into the list in `folder`.
    pub fn write(
        workspace: &Workspace,
        folder: &str,
        hash_range: usize,
        entries: Vec<Entry>,
    ) -> Result<ListFileSummary, Error> {
        let lengths = Lengths::of(entries.iter().map(Entry::length));
        files::write(workspace, &file_name(folder, hash_range), entries)?;
        Ok(ListFileSummary(lengths.classes().collect()))
    }

    pub fn read(&self, workspace: &Workspace) -> Result<Vec<Entry>, Error> {
        Self::read_all(std::slice::from_ref(self), workspace)
    }

    /// The entries of these files, one file after the other.
    pub fn read_all(all: &[Self], workspace: &Workspace) -> Result<Vec<Entry>, Error> {
        files::read(workspace, all.iter().map(|file| FileRange { file: file.name.clone(), items: 0..file.keys }))
    }
}

impl ListFileSummary {
    pub fn keys(&self) -> u64 {
        self.0.iter().map(|class| class.count).sum()
    }

    /// The length of the file.
    pub fn bytes(&self) -> u64 {
        self.keys() * ENTRY_BYTES
    }
}
