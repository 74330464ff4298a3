//! Sift: one bucket's entries from every run, with one left for each key.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sotto_pir::plan::{Class, Lengths};

use super::{Stage, Task};
use crate::job::Job;
use crate::work::{self, ENTRY_BYTES, Entry};
use crate::{Error, OnDuplicate};

#[derive(Serialize, Deserialize)]
pub(crate) struct Sift {
    pub job: Job,
    pub bucket: usize,
    /// Each run's first row, and the range of its index that is in this bucket.
    pub runs: Vec<(u64, Range<u64>)>,
    pub on_duplicate: OnDuplicate,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sifted {
    pub keys: u64,
    pub lengths: Vec<Class>,
    pub duplicates: u64,
    /// Of the keys that appear more than once, the one that is repeated first.
    pub first_duplicate: Option<Duplicate>,
}

/// The first two rows of a key. The earlier repeat sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Duplicate {
    pub second: u64,
    pub first: u64,
}

impl Task for Sift {
    const STAGE: Stage = Stage::Sift;
    type Output = Sifted;

    fn memory(&self) -> u64 {
        3 * ENTRY_BYTES * self.runs.iter().map(|(_, range)| range.end - range.start).sum::<u64>()
    }

    fn run(&self) -> Result<Sifted, Error> {
        let workspace = self.job.workspace()?;
        let parts = self.runs.iter().map(|(first_row, range)| (work::run_index(*first_row), range.clone()));
        let mut entries = work::read_entries(&workspace, parts)?;
        entries.sort_unstable_by_key(|entry| (entry.key, entry.row));

        let same_key = || entries.chunk_by(|a, b| a.key == b.key);
        let repeat = |rows: &[Entry]| Some(Duplicate { second: rows.get(1)?.row, first: rows[0].row });
        let keep = |rows: &[Entry]| rows[if self.on_duplicate == OnDuplicate::Last { rows.len() - 1 } else { 0 }];
        let kept: Vec<Entry> = same_key().map(keep).collect();
        let mut lengths = Lengths::default();
        kept.iter().for_each(|entry| lengths.count(entry.length));
        work::write_entries(&workspace, &work::bucket_index(self.bucket), &kept)?;
        Ok(Sifted {
            keys: kept.len() as u64,
            lengths: lengths.classes().collect(),
            duplicates: (entries.len() - kept.len()) as u64,
            first_duplicate: same_key().filter_map(repeat).min(),
        })
    }

    fn written(output: &Sifted) -> u64 {
        output.keys * ENTRY_BYTES
    }
}
