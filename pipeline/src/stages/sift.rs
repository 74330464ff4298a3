//! Sift: one bucket's entries from every run, with one left for each key.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use sotto_schemas::Digest;

use super::{Stage, Task};
use crate::job::Job;
use crate::source::Rank;
use crate::work::{self, ENTRY_BYTES, Entry, Listed, run_file};
use crate::{Error, OnDuplicate};

#[derive(Serialize, Deserialize)]
pub(crate) struct Sift {
    pub job: Job,
    pub folder: String,
    pub bucket: usize,
    /// Each run's first row, and the range of its index that is in this bucket.
    pub runs: Vec<(u64, Range<u64>)>,
    pub on_duplicate: OnDuplicate,
    /// Whether the runs have ranks, which then come before the order of rows.
    pub is_ranked: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sifted {
    pub list: Listed,
    pub duplicates: u64,
    /// For an audited set, the digest of the keys.
    pub digest: Option<Digest>,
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
        3 * (ENTRY_BYTES + if self.is_ranked { size_of::<Rank>() as u64 } else { 0 })
            * self.runs.iter().map(|(_, range)| range.end - range.start).sum::<u64>()
    }

    fn run(&self) -> Result<Sifted, Error> {
        let workspace = self.job.workspace()?;
        let parts =
            |part| self.runs.iter().map(move |(run, range)| (run_file(&self.folder, *run, part), range.clone()));
        let mut entries: Vec<Entry> = work::read(&workspace, parts("index"))?;
        if self.is_ranked {
            let mut ranked: Vec<(Entry, Rank)> =
                entries.into_iter().zip(work::read(&workspace, parts("ranks"))?).collect();
            ranked.sort_by(|(a, a_rank), (b, b_rank)| (a.key(), a_rank).cmp(&(b.key(), b_rank)));
            entries = ranked.into_iter().map(|(entry, _)| entry).collect();
        } else {
            // The runs are sorted already and in order of rows, so a stable sort only has to merge them.
            entries.sort_by_key(Entry::key);
        }

        let same_key = || entries.chunk_by(|a, b| a.key() == b.key());
        let repeat = |rows: &[Entry]| Some(Duplicate { second: rows.get(1)?.row, first: rows[0].row });
        let keep = |rows: &[Entry]| rows[if self.on_duplicate == OnDuplicate::Last { rows.len() - 1 } else { 0 }];
        let kept: Vec<Entry> = same_key().map(keep).collect();
        Ok(Sifted {
            duplicates: (entries.len() - kept.len()) as u64,
            digest: self
                .job
                .is_audited()
                .then(|| Digest::of(&kept.iter().flat_map(|entry| entry.key().0).collect::<Vec<_>>())),
            list: Listed::write(&workspace, &self.folder, self.bucket, kept)?,
            first_duplicate: same_key().filter_map(repeat).min(),
        })
    }

    fn written(output: &Sifted) -> u64 {
        output.list.keys() * ENTRY_BYTES
    }
}
