//! From the source's rows to a list of records in order of hash, with one for each key.

use std::ops::Range;

use super::Driver;
use crate::error::quote_key;
use crate::job::Job;
use crate::source::Source;
use crate::stages::shuffle::Shuffle;
use crate::stages::sift::Sift;
use crate::work::{List, Runs};
use crate::{Error, OnDuplicate};

/// What a pass over the source stores.
pub(super) enum Keep<'a> {
    /// Only hashes, digests and lengths.
    Hashes,
    /// Every record.
    Records,
    /// The records of some rows: for each of the source's splits, the parts of files that list them.
    Rows(&'a [Vec<(String, Range<u64>)>]),
}

pub(super) struct Sorted {
    pub list: List,
    pub runs: Runs,
    /// For an audited set, the digest of each bucket's keys.
    pub digests: Vec<sotto_schemas::Digest>,
}

impl Driver<'_> {
    pub(super) fn sort(&mut self, job: &Job, source: &Source, keep: Keep<'_>) -> Result<Sorted, Error> {
        let (on_null_key, on_duplicate) = (self.options.on_null_key, self.options.on_duplicate);
        let folder = self.scratch_folder();
        let shuffle = |(split, pieces): (usize, &[_])| Shuffle {
            job: job.clone(),
            folder: folder.clone(),
            pieces: pieces.to_vec(),
            wanted: source.wanted.clone(),
            encoding: source.encoding.clone(),
            on_null_key,
            // A set's records follow from its keys.
            keeps_records: !matches!(keep, Keep::Hashes) && job.set.is_none(),
            only: if let Keep::Rows(rows) = keep { Some(rows[split].clone()) } else { None },
        };
        let tasks = source.splits().into_iter().enumerate().map(shuffle);
        let shuffled =
            self.schedule.run(tasks.filter(|task| task.only.as_ref().is_none_or(|rows| !rows.is_empty())))?;
        let runs = || shuffled.iter().flat_map(|output| &output.runs);

        let is_ranked = source.wanted.order_by.is_some();
        let sift = |bucket: usize| {
            let runs = runs().map(|run| (run.first_row, run.fences[bucket].into()..run.fences[bucket + 1].into()));
            let runs = runs.filter(|(_, range)| !range.is_empty()).collect();
            Sift { job: job.clone(), folder: folder.clone(), bucket, runs, on_duplicate, is_ranked }
        };
        let sifted = self.schedule.run((0..job.buckets).map(sift))?;
        let list = List::new(folder.clone(), sifted.iter().map(|bucket| &bucket.list));
        if !matches!(keep, Keep::Rows(_)) {
            self.work.source_files = source.files.len();
            self.work.source_rows = source.rows();
            self.work.null_keys = shuffled.iter().map(|output| output.null_keys).sum();
            self.work.duplicates = sifted.iter().map(|bucket| bucket.duplicates).sum();
            self.work.record_bytes = list.lengths.bytes();
        }

        let duplicate = sifted.iter().filter_map(|bucket| bucket.first_duplicate).min();
        // In a set, two rows of a key can disagree only if one may delete it.
        let can_differ = job.set.is_none() || source.wanted.deleted.is_some();
        if let Some(rows) = duplicate.filter(|_| on_duplicate == OnDuplicate::Error && can_differ) {
            let ((key, first), (_, second)) = (source.locate(rows.first)?, source.locate(rows.second)?);
            let all = self.work.duplicates;
            let others = if all > 1 { format!(" ({all} rows repeat a key in all)") } else { String::new() };
            return Err(Error::input(format!("key {} appears twice: {first}, {second}{others}", quote_key(&key)))
                .help("keep one with --on-duplicate first or --on-duplicate last"));
        }
        Ok(Sorted {
            list,
            digests: sifted.iter().filter_map(|bucket| bucket.digest).collect(),
            runs: Runs { folder, first_rows: runs().map(|run| run.first_row).collect() },
        })
    }

    /// A folder that no earlier stage has used, so that a task of one that is still running somewhere can do no harm.
    pub(super) fn scratch_folder(&self) -> String {
        format!("{}/{}", crate::job::SCRATCH, self.schedule.reports.len())
    }
}
