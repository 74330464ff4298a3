//! The sealed records of one shard, gathered from the runs and the parent.

use std::ops::Range;

use bytes::Bytes;
use sotto_pir::record::Record;
use sotto_store::Workspace;

use crate::Error;
use crate::job::Job;
use crate::work::{Entry, Runs, run_file};

/// Where many rows were duplicates, reading through longer gaps would fill memory with them.
const MAX_GAP: u64 = 16 << 10;

pub(crate) struct Records<'a> {
    runs: &'a Runs,
    /// For each run, the pieces read of it with their offsets, rising.
    pieces: Vec<Vec<(u64, Bytes)>>,
    /// The records that are in no run.
    others: Vec<u8>,
}

impl<'a> Records<'a> {
    /// Gathers the records of `entries`, which are in order of hash. An entry whose record is in no run has no row, and
    /// gets its place among the others there instead.
    pub fn gather(job: &Job, workspace: &Workspace, runs: &'a Runs, entries: &mut [Entry]) -> Result<Self, Error> {
        let mut others = Vec::new();
        for entry in entries.iter_mut().filter(|entry| entry.head.is_deleted()) {
            entry.row = others.len() as u64;
            Record::Deleted.seal(&entry.key(), &mut others);
        }
        if entries.iter().any(|entry| entry.layer().is_some()) {
            job.parent()?.records(entries, |entry, sealed| {
                entry.row = others.len() as u64;
                others.extend_from_slice(sealed);
            })?;
        }

        let mut ranges = vec![Vec::<Range<u64>>::new(); runs.first_rows.len()];
        let mut slack = entries.iter().map(|entry| u64::from(entry.length())).sum::<u64>();
        for entry in entries.iter().filter(|entry| entry.is_in_run()) {
            let start = u64::from(entry.offset);
            let (ranges, end) = (&mut ranges[run_of(runs, entry)], start + u64::from(entry.length()));
            match ranges.last_mut() {
                Some(last) if start - last.end <= MAX_GAP.min(slack) => {
                    (slack, last.end) = (slack - (start - last.end), end)
                }
                _ => ranges.push(start..end),
            }
        }
        let named = |(run, ranges): (&u64, &Vec<Range<u64>>)| {
            let path = workspace.path(&run_file(&runs.folder, *run, "records"));
            ranges.iter().map(|range| (path.clone(), range.clone())).collect::<Vec<_>>()
        };
        let wanted: Vec<_> = runs.first_rows.iter().zip(&ranges).flat_map(named).collect();
        let mut read = workspace.store().storage().read_ranges(&wanted)?.into_iter();
        let pieces =
            ranges.iter().map(|ranges| ranges.iter().map(|range| range.start).zip(&mut read).collect()).collect();
        Ok(Self { runs, pieces, others })
    }

    /// The record of one of the entries that were gathered.
    pub fn of(&self, entry: &Entry) -> &[u8] {
        if !entry.is_in_run() {
            return &self.others[entry.row as usize..][..entry.length() as usize];
        }
        let pieces = &self.pieces[run_of(self.runs, entry)];
        let (start, piece) = &pieces[pieces.partition_point(|(start, _)| *start <= entry.offset.into()) - 1];
        &piece[(u64::from(entry.offset) - start) as usize..][..entry.length() as usize]
    }
}

fn run_of(runs: &Runs, entry: &Entry) -> usize {
    runs.first_rows.partition_point(|first_row| *first_row <= entry.row) - 1
}
