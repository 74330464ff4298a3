//! Runs: consecutive rows of the source, sorted by key hash.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A run, which is named by its first row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub first_row: u64,
    /// Where each hash range starts in the run's index, and where the last one ends.
    pub fences: Vec<u32>,
}

impl Run {
    /// The entries of the run's index that are in one hash range.
    pub fn entries_in(&self, hash_range: usize) -> Range<u64> {
        self.fences[hash_range].into()..self.fences[hash_range + 1].into()
    }
}

/// The runs of one pass over the source.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Runs {
    pub folder: String,
    /// The first row of each run, in rising order.
    pub first_rows: Vec<u64>,
}

impl Runs {
    /// The place in [`Runs::first_rows`] of the run that has this row of the source.
    pub fn holding(&self, row: u64) -> usize {
        self.first_rows.partition_point(|first_row| *first_row <= row) - 1
    }
}

/// One of the files that make up a run.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum RunFile {
    /// An [`Entry`](super::Entry) for each row, in order of hash.
    Index,
    /// The sealed records, in the order of the index.
    Records,
    /// With `--order-by`, each row's rank, in the order of the index.
    Ranks,
}

impl RunFile {
    /// The name of this file of the run that starts at `first_row`.
    pub fn name(self, folder: &str, first_row: u64) -> String {
        format!("{folder}/run-{first_row}.{self}")
    }
}
