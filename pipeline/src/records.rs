//! The sealed records of one shard, gathered from the runs and the parent.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use sotto_pir::blind::BlindKey;
use sotto_pir::form::Form;
use sotto_pir::record::Record;
use sotto_schemas::index::IndexEntry;
use sotto_store::Workspace;

use crate::error::Error;
use crate::job::Job;
use crate::parent::ParentRecords;
use crate::work::{Entry, RunFile, Runs};

/// The longest gap between two records of a run that is read through. Where many rows were duplicates, reading through
/// longer gaps would fill memory with them.
const MAX_GAP: u64 = 16 << 10;
/// A band whose records are all at most this long gets a copy of them side by side.
const SHORT_RECORD: u32 = 128;

/// The key of a record that has been gathered, and where [`Records`] holds it.
pub(crate) struct Handle {
    pub head: IndexEntry,
    location: Location,
}

/// Where [`Records`] holds a record.
#[derive(Clone, Copy)]
enum Location {
    /// At this offset of the records of the run with this index.
    Run { run: u32, offset: u32 },
    /// At this offset of [`Records::copied`].
    Copy { offset: u64 },
    /// Nowhere, since it is a set's, and follows from its key.
    Nowhere,
}

impl AsRef<IndexEntry> for Handle {
    fn as_ref(&self) -> &IndexEntry {
        &self.head
    }
}

/// Some consecutive bytes of a run's records.
struct Excerpt {
    /// Where they start among the run's records.
    start: u64,
    bytes: Bytes,
}

/// The bytes of one shard's records.
pub(crate) struct Records {
    /// For each run, what has been read of it, in rising order.
    excerpts: Vec<Vec<Excerpt>>,
    /// The records that are in no run: deletions, and those read from the parent.
    copied: Vec<u8>,
    /// The key that gives a record of a chargeable table its label.
    label_key: Option<BlindKey>,
    /// Whether the records are a set's, and so aren't held at all.
    is_set: bool,
}

impl Records {
    /// Gathers the records of `entries`, which are in order of hash, and returns a handle for each in the same order.
    pub fn gather(
        job: &Job,
        workspace: &Workspace,
        runs: &Runs,
        entries: Vec<Entry>,
    ) -> Result<(Self, Vec<Handle>), Error> {
        let label_key = job.blind_key()?;
        if job.kind.is_set() {
            let handles = entries.into_iter().map(|entry| Handle { head: entry.head, location: Location::Nowhere });
            return Ok((Self { excerpts: Vec::new(), copied: Vec::new(), label_key, is_set: true }, handles.collect()));
        }

        let needs_parent = entries.iter().any(|entry| entry.layer().is_some());
        let mut parent = if needs_parent { Some(ParentRecords::new(job.parent()?)) } else { None };
        let mut wanted = WantedRanges::new(runs, &entries);
        let mut copied = Vec::new();
        let locate = |entry: Entry| {
            let copy = Location::Copy { offset: copied.len() as u64 };
            let location = if entry.head.is_deleted() {
                Record::Deleted.seal(&entry.key(), &mut copied);
                copy
            } else if let Some(layer) = entry.layer()
                && let Some(parent) = &mut parent
            {
                copied.extend_from_slice(&parent.read(&entry.head, layer)?);
                copy
            } else {
                wanted.add(&entry)
            };
            Ok(Handle { head: entry.head, location })
        };
        // A handle is as long as an entry, so the handles take over the entries' memory.
        let handles = entries.into_iter().map(locate).collect::<Result<_, Error>>()?;
        drop(parent);
        Ok((Self { excerpts: wanted.read(workspace)?, copied, label_key, is_set: false }, handles))
    }

    /// The sealed record that a handle stands for.
    pub fn sealed(&self, handle: &Handle) -> Cow<'_, [u8]> {
        if let Some(sealed) = self.held(handle) {
            return sealed.into();
        }
        let record = if handle.head.is_deleted() { Record::Deleted } else { Record::Null };
        let mut sealed = Vec::new();
        record.seal(&handle.head.key, &mut sealed);
        sealed.into()
    }

    /// What a band of this form stores for each of its records. Whatever must be made for that is kept in `buffer`.
    pub fn stored<'a>(&'a self, form: Form, handles: &[&Handle], buffer: &'a mut Vec<u8>) -> Vec<&'a [u8]> {
        let is_stored_as_held = !self.is_set && form != Form::LabelledBins;
        // Short records are copied even so, since a band reads them in no order and would miss the cache for each.
        if is_stored_as_held && handles.iter().any(|handle| handle.head.length() > SHORT_RECORD) {
            return handles.iter().map(|handle| self.held(handle).unwrap_or_default()).collect();
        }
        let label_key = if form == Form::LabelledBins { self.label_key.as_ref() } else { None };
        for handle in handles {
            if let Some(length) = form.fixed_length() {
                buffer.extend(&handle.head.key.fingerprint()[..length as usize]);
                continue;
            }
            if let Some(label_key) = label_key {
                buffer.extend(label_key.label(&handle.head.key));
            }
            buffer.extend_from_slice(&self.sealed(handle));
        }
        let mut rest = &buffer[..];
        handles
            .iter()
            .filter_map(|handle| rest.split_off(..form.stored_length(handle.head.length()) as usize))
            .collect()
    }

    /// The sealed record that a handle stands for, unless it is a set's.
    fn held(&self, handle: &Handle) -> Option<&[u8]> {
        let from_start = match handle.location {
            Location::Run { run, offset } => {
                let excerpts = &self.excerpts[run as usize];
                let excerpt = &excerpts[excerpts.partition_point(|excerpt| excerpt.start <= offset.into()) - 1];
                &excerpt.bytes[(u64::from(offset) - excerpt.start) as usize..]
            }
            Location::Copy { offset } => &self.copied[offset as usize..],
            Location::Nowhere => return None,
        };
        Some(&from_start[..handle.head.length() as usize])
    }
}

/// The ranges of bytes to read from each run. Records that lie near each other share a range.
struct WantedRanges<'a> {
    runs: &'a Runs,
    /// For each run, its ranges in rising order.
    ranges: Vec<Vec<Range<u64>>>,
    /// How many more bytes of gaps may be read. In all they may be as long as the records themselves.
    gap_allowance: u64,
}

impl<'a> WantedRanges<'a> {
    fn new(runs: &'a Runs, entries: &[Entry]) -> Self {
        let gap_allowance = entries.iter().map(|entry| u64::from(entry.length())).sum();
        Self { runs, ranges: vec![Vec::new(); runs.first_rows.len()], gap_allowance }
    }

    /// Adds a record that lies after those added from its run so far, and says where it will be held.
    fn add(&mut self, entry: &Entry) -> Location {
        let run = self.runs.holding(entry.row);
        let start = u64::from(entry.offset);
        let end = start + u64::from(entry.length());
        match self.ranges[run].last_mut() {
            Some(last) if start - last.end <= MAX_GAP.min(self.gap_allowance) => {
                self.gap_allowance -= start - last.end;
                last.end = end;
            }
            _ => self.ranges[run].push(start..end),
        }
        Location::Run { run: run as u32, offset: entry.offset }
    }

    /// Reads all the ranges in one batch, and returns them run by run.
    fn read(self, workspace: &Workspace) -> Result<Vec<Vec<Excerpt>>, Error> {
        let mut requests = Vec::new();
        for (first_row, ranges) in self.runs.first_rows.iter().zip(&self.ranges) {
            let path = workspace.path(&RunFile::Records.name(&self.runs.folder, *first_row));
            requests.extend(ranges.iter().map(|range| (path.clone(), range.clone())));
        }
        let mut contents = workspace.store().storage().read_ranges(&requests)?.into_iter();
        let excerpts_of = |ranges: &Vec<Range<u64>>| {
            ranges.iter().zip(&mut contents).map(|(range, bytes)| Excerpt { start: range.start, bytes }).collect()
        };
        Ok(self.ranges.iter().map(excerpts_of).collect())
    }
}

const _: () = assert!(size_of::<Handle>() == size_of::<Entry>() && align_of::<Handle>() == align_of::<Entry>());
