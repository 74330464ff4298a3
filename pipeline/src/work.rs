//! The work files that pass records from stage to stage. They last only as long as one build.
//!
//! The shuffle writes **runs**: consecutive rows of the source, sorted by key hash, as an index and the sealed records.
//! Bands and shards are ranges of hashes too, so whatever the plan, a shard's records are one range of each run. The
//! source is therefore read once, before there is a plan, and values are never moved again until they are encoded.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sotto_pir::KeyHash;
use sotto_pir::band::Member;
use sotto_store::{Workspace, Write};

use crate::Error;

/// One record in an index.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    pub key: KeyHash,
    /// The row's number in the whole source, which also tells its run.
    pub row: u64,
    /// Where the sealed record starts among its run's.
    pub offset: u32,
    pub length: u32,
}

pub(crate) const ENTRY_BYTES: u64 = size_of::<Entry>() as u64;

impl Entry {
    pub fn member(&self) -> Member {
        Member { key: self.key, length: self.length as usize }
    }
}

/// A run, which is named by its first row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub first_row: u64,
    /// Where each bucket starts in the index, and where the last one ends.
    pub fences: Vec<u32>,
}

pub(crate) fn run_index(first_row: u64) -> String {
    format!("scratch/runs/{first_row}.index")
}

pub(crate) fn run_records(first_row: u64) -> String {
    format!("scratch/runs/{first_row}.records")
}

/// The index of a bucket's records, once duplicates are gone.
pub(crate) fn bucket_index(bucket: usize) -> String {
    format!("scratch/buckets/{bucket}.index")
}

pub(crate) fn write(workspace: &Workspace, name: &str, bytes: Bytes) -> Result<u64, Error> {
    let length = bytes.len() as u64;
    workspace.store().storage().write(&workspace.path(name), bytes, Write::Scratch)?;
    Ok(length)
}

pub(crate) fn write_entries(workspace: &Workspace, name: &str, entries: &[Entry]) -> Result<u64, Error> {
    write(workspace, name, Bytes::copy_from_slice(bytemuck::cast_slice(entries)))
}

/// These ranges of entries of these indexes, one after the other.
pub(crate) fn read_entries(
    workspace: &Workspace,
    parts: impl Iterator<Item = (String, Range<u64>)>,
) -> Result<Vec<Entry>, Error> {
    let in_bytes = |(name, range): (String, Range<u64>)| {
        (workspace.path(&name), range.start * ENTRY_BYTES..range.end * ENTRY_BYTES)
    };
    let pieces = workspace.store().storage().read_ranges(&parts.map(in_bytes).collect::<Vec<_>>())?;
    let mut entries = Vec::with_capacity(pieces.iter().map(Bytes::len).sum::<usize>() / size_of::<Entry>());
    for piece in pieces {
        entries.extend(piece.chunks_exact(size_of::<Entry>()).map(bytemuck::pod_read_unaligned::<Entry>));
    }
    Ok(entries)
}

/// The sealed records of some entries.
pub(crate) struct Records<'a> {
    /// Each run's first row, rising.
    runs: &'a [u64],
    /// For each run, the pieces read of it with their offsets, rising.
    pieces: Vec<Vec<(u64, Bytes)>>,
}

impl<'a> Records<'a> {
    /// Reads the records of `entries`, which are in order of hash.
    pub fn read(workspace: &Workspace, runs: &'a [u64], entries: &[Entry]) -> Result<Self, Error> {
        // Where many rows were duplicates, reading through the gaps would fill memory with them.
        const MAX_GAP: u64 = 16 << 10;
        let mut ranges = vec![Vec::<Range<u64>>::new(); runs.len()];
        let mut slack = entries.iter().map(|entry| u64::from(entry.length)).sum::<u64>();
        for entry in entries {
            let start = u64::from(entry.offset);
            let (ranges, end) = (&mut ranges[run_of(runs, entry)], start + u64::from(entry.length));
            match ranges.last_mut() {
                Some(last) if start - last.end <= MAX_GAP.min(slack) => {
                    (slack, last.end) = (slack - (start - last.end), end)
                }
                _ => ranges.push(start..end),
            }
        }
        let named = |(run, ranges): (&u64, &Vec<Range<u64>>)| {
            let path = workspace.path(&run_records(*run));
            ranges.iter().map(|range| (path.clone(), range.clone())).collect::<Vec<_>>()
        };
        let wanted: Vec<_> = runs.iter().zip(&ranges).flat_map(named).collect();
        let mut read = workspace.store().storage().read_ranges(&wanted)?.into_iter();
        let pieces =
            ranges.iter().map(|ranges| ranges.iter().map(|range| range.start).zip(&mut read).collect()).collect();
        Ok(Self { runs, pieces })
    }

    /// The record of one of the entries that were read.
    pub fn of(&self, entry: &Entry) -> &[u8] {
        let pieces = &self.pieces[run_of(self.runs, entry)];
        let (start, piece) = &pieces[pieces.partition_point(|(start, _)| *start <= entry.offset.into()) - 1];
        &piece[(u64::from(entry.offset) - start) as usize..][..entry.length as usize]
    }
}

fn run_of(runs: &[u64], entry: &Entry) -> usize {
    runs.partition_point(|first_row| *first_row <= entry.row) - 1
}
