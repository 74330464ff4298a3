//! The work files that pass records from stage to stage. They last only as long as one build.
//!
//! The shuffle writes **runs**: consecutive rows of the source, sorted by key hash, as an index and the sealed records.
//! Bands and shards are ranges of hashes too, so whatever the plan, a shard's records are one range of each run. The
//! source is therefore read before there is a plan, and values are never moved again until they are encoded. Stages in
//! between pass **lists**: entries in order of hash, one for each key, in a file for each bucket of hashes.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sotto_pir::KeyHash;
use sotto_pir::band::Member;
use sotto_pir::form::Form;
use sotto_pir::plan::{Class, Lengths};
use sotto_schemas::index::IndexEntry;
use sotto_store::{Workspace, Write};

use crate::Error;

/// One record, and where it is.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    pub head: IndexEntry,
    /// The row's number in the whole source, which also tells its run.
    pub row: u64,
    /// Where the sealed record starts among its run's.
    pub offset: u32,
    /// 0 for a row of the source, or one more than the parent's layer that holds the record.
    origin: u32,
}

pub(crate) const ENTRY_BYTES: u64 = size_of::<Entry>() as u64;

impl Entry {
    pub fn from_source(head: IndexEntry, row: u64, offset: u32) -> Self {
        Self { head, row, offset, origin: 0 }
    }

    pub fn stored(head: IndexEntry, layer: usize) -> Self {
        Self { head, row: 0, offset: 0, origin: layer as u32 + 1 }
    }

    pub fn key(&self) -> KeyHash {
        self.head.key
    }

    pub fn length(&self) -> u32 {
        self.head.length()
    }

    /// The parent's layer that holds the record, if it isn't from the source.
    pub fn layer(&self) -> Option<usize> {
        (self.origin as usize).checked_sub(1)
    }

    /// Whether a run holds the record. None holds a deletion, which follows from its key alone.
    pub fn is_in_run(&self) -> bool {
        self.origin == 0 && !self.head.is_deleted()
    }

    pub fn member(&self, form: Form) -> Member {
        Member { key: self.key(), length: form.stored_length(self.length()) as usize }
    }
}

/// A run, which is named by its first row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub first_row: u64,
    /// Where each bucket starts in the index, and where the last one ends.
    pub fences: Vec<u32>,
}

/// The runs of one pass over the source.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Runs {
    pub folder: String,
    /// Rising.
    pub first_rows: Vec<u64>,
}

/// One of a run's files: its `index`, `records` or `ranks`.
pub(crate) fn run_file(folder: &str, first_row: u64, part: &str) -> String {
    format!("{folder}/run-{first_row}.{part}")
}

/// What the driver knows of a list.
pub(crate) struct List {
    folder: String,
    bucket_keys: Vec<u64>,
    pub lengths: Lengths,
}

/// One bucket's file of a list.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ListPart {
    file: String,
    pub keys: u64,
}

/// What a task says of the part of a list that it wrote: the lengths of its records.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listed(Vec<Class>);

fn list_file(folder: &str, bucket: usize) -> String {
    format!("{folder}/bucket-{bucket}.index")
}

impl List {
    pub fn new<'a>(folder: String, buckets: impl Iterator<Item = &'a Listed> + Clone) -> Self {
        let lengths = buckets.clone().flat_map(|bucket| &bucket.0).copied().collect();
        Self { folder, bucket_keys: buckets.map(Listed::keys).collect(), lengths }
    }

    pub fn part(&self, bucket: usize) -> ListPart {
        ListPart { file: list_file(&self.folder, bucket), keys: self.bucket_keys[bucket] }
    }
}

impl ListPart {
    pub fn read(parts: &[Self], workspace: &Workspace) -> Result<Vec<Entry>, Error> {
        read(workspace, parts.iter().map(|part| (part.file.clone(), 0..part.keys)))
    }
}

impl Listed {
    pub fn write(workspace: &Workspace, folder: &str, bucket: usize, entries: Vec<Entry>) -> Result<Self, Error> {
        let lengths = Lengths::of(entries.iter().map(Entry::length));
        write(workspace, &list_file(folder, bucket), entries)?;
        Ok(Self(lengths.classes().collect()))
    }

    pub fn keys(&self) -> u64 {
        self.0.iter().map(|class| class.count).sum()
    }
}

struct AsBytes<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for AsBytes<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Writes a file of items, unless there are none, and returns its length.
pub(crate) fn write<T: Pod + Send>(workspace: &Workspace, name: &str, items: Vec<T>) -> Result<u64, Error> {
    let bytes = Bytes::from_owner(AsBytes(items));
    if !bytes.is_empty() {
        workspace.store().storage().write(&workspace.path(name), bytes.clone(), Write::Scratch)?;
    }
    Ok(bytes.len() as u64)
}

/// These ranges of items of these files, one after the other.
pub(crate) fn read<T: Pod>(
    workspace: &Workspace,
    parts: impl Iterator<Item = (String, Range<u64>)>,
) -> Result<Vec<T>, Error> {
    let size = size_of::<T>() as u64;
    let in_bytes = |(name, range): (String, Range<u64>)| (workspace.path(&name), range.start * size..range.end * size);
    let pieces = workspace.store().storage().read_ranges(&parts.map(in_bytes).collect::<Vec<_>>())?;
    let mut items = Vec::with_capacity(pieces.iter().map(Bytes::len).sum::<usize>() / size_of::<T>());
    for piece in pieces {
        items.extend(piece.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
    }
    Ok(items)
}
