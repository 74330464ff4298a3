//! Compare: one bucket of the source against the parent's indexes.

use serde::{Deserialize, Serialize};
use sotto_pir::plan::{Class, Lengths};
use sotto_schemas::index::IndexEntry;

use super::{Stage, Task};
use crate::Error;
use crate::job::Job;
use crate::work::{self, ENTRY_BYTES, Entry, ListPart, Listed};

#[derive(Serialize, Deserialize)]
pub(crate) struct Compare {
    pub job: Job,
    pub bucket: usize,
    pub source: ListPart,
    pub parent_keys: u64,
    /// If the source is the whole table, so that a key that it lacks is deleted: the first row of each of its splits.
    pub whole_in: Option<Vec<u64>>,
    pub folder: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Compared {
    /// The records that differ, deletions included.
    pub list: Listed,
    pub added: u64,
    pub changed: u64,
    pub deleted: u64,
    /// For each of the parent's layers, the records that stay the newest of their keys.
    pub live: Vec<Vec<Class>>,
    /// Where each split starts in [`changed_rows`], and where the last one ends.
    pub fences: Vec<u64>,
}

/// The file with the numbers of a bucket's new and changed rows, rising.
pub(crate) fn changed_rows(folder: &str, bucket: usize) -> String {
    format!("{folder}/bucket-{bucket}.rows")
}

/// Pairs the entries of two lists by key.
pub(super) fn join<'a>(
    mut new: &'a [Entry],
    mut old: &'a [Entry],
) -> impl Iterator<Item = (Option<&'a Entry>, Option<&'a Entry>)> {
    std::iter::from_fn(move || {
        let key = new.first().into_iter().chain(old.first()).map(Entry::key).min()?;
        let take = |list: &mut &'a [Entry]| {
            list.first().filter(|entry| entry.key() == key).and_then(|_| list.split_off_first())
        };
        Some((take(&mut new), take(&mut old)))
    })
}

impl Task for Compare {
    const STAGE: Stage = Stage::Compare;
    type Output = Compared;

    fn memory(&self) -> u64 {
        3 * ENTRY_BYTES * (self.source.keys + self.parent_keys / self.job.buckets as u64)
    }

    fn run(&self) -> Result<Compared, Error> {
        let (workspace, parent) = (self.job.workspace()?, self.job.parent()?);
        let source = ListPart::read(std::slice::from_ref(&self.source), &workspace)?;
        let stored = parent.newest(self.bucket, self.job.buckets, 0)?;

        let (mut changes, mut added, mut changed, mut deleted) = (Vec::new(), 0, 0, 0);
        let mut live = vec![Vec::new(); parent.version.layout().layers().len()];
        let value = |entry: Option<&Entry>| entry.map(|entry| entry.head).filter(|head| !head.is_deleted());
        for (new, old) in join(&source, &stored) {
            let says_nothing = new.is_none() && self.whole_in.is_none();
            match (value(new), value(old)) {
                (now, before) if says_nothing || now == before => {
                    old.into_iter().for_each(|old| live[old.layer().unwrap_or(0)].push(old.length()));
                }
                (None, Some(before)) => {
                    deleted += 1;
                    changes.push(Entry::from_source(IndexEntry::deleted(before.key), 0, 0));
                }
                (_, before) => {
                    *(if before.is_some() { &mut changed } else { &mut added }) += 1;
                    changes.extend(new.copied());
                }
            }
        }

        let mut fences = Vec::new();
        if let Some(splits) = &self.whole_in {
            let mut rows: Vec<u64> = changes.iter().filter(|entry| entry.is_in_run()).map(|entry| entry.row).collect();
            rows.sort_unstable();
            fences.extend(splits.iter().chain([&u64::MAX]).map(|first| rows.partition_point(|row| row < first) as u64));
            work::write(&workspace, &changed_rows(&self.folder, self.bucket), rows)?;
        }
        let live = live.into_iter().map(|lengths| Lengths::of(lengths).classes().collect()).collect();
        Ok(Compared {
            list: Listed::write(&workspace, &self.folder, self.bucket, changes)?,
            added,
            changed,
            deleted,
            live,
            fences,
        })
    }

    fn written(output: &Compared) -> u64 {
        output.list.keys() * ENTRY_BYTES
    }
}
