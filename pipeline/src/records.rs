//! The sealed records of one shard, gathered from the runs and the parent.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use sotto_pir::blind::BlindKey;
use sotto_pir::form::Form;
use sotto_pir::record::Record;
use sotto_store::Workspace;

use crate::Error;
use crate::job::Job;
use crate::work::{Entry, Runs, run_file};

/// Where many rows were duplicates, reading through longer gaps would fill memory with them.
const MAX_GAP: u64 = 16 << 10;
const SHORT: u32 = 128;

pub(crate) struct Records<'a> {
    runs: &'a Runs,
    /// For each run, the pieces read of it with their offsets, rising.
    pieces: Vec<Vec<(u64, Bytes)>>,
    /// The records that are in no run.
    others: Vec<u8>,
    /// Whether they are a set's, which follow from their keys and aren't gathered.
    is_set: bool,
    label_key: Option<BlindKey>,
}

impl<'a> Records<'a> {
    /// Gathers the records of `entries`, which are in order of hash. An entry whose record is in no run has no row, and
    /// gets its place among the others there instead.
    pub fn gather(job: &Job, workspace: &Workspace, runs: &'a Runs, entries: &mut [Entry]) -> Result<Self, Error> {
        let (mut others, label_key) = (Vec::new(), job.blind_key()?);
        if job.set.is_some() {
            return Ok(Self { runs, pieces: Vec::new(), others, is_set: true, label_key });
        }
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
        Ok(Self { runs, pieces, others, is_set: false, label_key })
    }

    /// The record of one of the entries that were gathered.
    pub fn sealed(&self, entry: &Entry) -> Cow<'_, [u8]> {
        if !self.is_set {
            return self.of(entry).into();
        }
        let mut sealed = Vec::new();
        (if entry.head.is_deleted() { Record::Deleted } else { Record::Null }).seal(&entry.key(), &mut sealed);
        sealed.into()
    }

    /// What a band of this form stores for each entry. What must be made for that is kept in `made`.
    pub fn stored<'b>(&'b self, form: Form, entries: &[&Entry], made: &'b mut Vec<u8>) -> Vec<&'b [u8]> {
        // Short records are copied too, since a band reads them in no order and would miss the cache for each.
        if !self.is_set && form != Form::Labelled && entries.iter().any(|entry| entry.length() > SHORT) {
            return entries.iter().map(|entry| self.of(entry)).collect();
        }
        for entry in entries {
            match form.length() {
                Some(length) => made.extend(&entry.key().fingerprint()[..length as usize]),
                None => {
                    made.extend(
                        self.label_key
                            .iter()
                            .filter(|_| form == Form::Labelled)
                            .flat_map(|key| key.label(&entry.key())),
                    );
                    made.extend_from_slice(&self.sealed(entry));
                }
            }
        }
        let mut rest = &made[..];
        entries.iter().filter_map(|entry| rest.split_off(..form.stored_length(entry.length()) as usize)).collect()
    }

    fn of(&self, entry: &Entry) -> &[u8] {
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
