//! Shuffle: from rows of the source to runs of sealed records, sorted by key hash.

use serde::{Deserialize, Serialize};
use sotto_pir::KeyHash;
use sotto_pir::record::{MAX_VALUE, Record};
use sotto_store::Workspace;

use super::{Stage, Task};
use crate::error::quote_key;
use crate::job::Job;
use crate::source::{BadRow, Encoding, ParquetFile, Piece, Rows, Wanted};
use crate::work::{self, ENTRY_BYTES, Entry, Run};
use crate::{Error, OnNullKey};

/// A run is written out when its records and index reach this size.
const RUN_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Shuffle {
    pub job: Job,
    pub pieces: Vec<Piece>,
    pub encoding: Encoding,
    pub on_null_key: OnNullKey,
    /// A dry run needs only hashes and lengths.
    pub index_only: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Shuffled {
    pub runs: Vec<Run>,
    pub null_keys: u64,
    bytes: u64,
}

impl Task for Shuffle {
    const STAGE: Stage = Stage::Shuffle;
    type Output = Shuffled;

    fn memory(&self) -> u64 {
        // A run before and after sorting, and the decoder's pages.
        2 * self.pieces.iter().map(Piece::bytes).sum::<u64>().min(RUN_BYTES) + (16 << 20)
    }

    fn run(&self) -> Result<Shuffled, Error> {
        let mut run = RunWriter::new(self)?;
        let (hash_seed, wanted) = (self.job.hash_seed(), Wanted::of(&self.encoding));
        let mut key = Vec::new();
        for pieces in self.pieces.chunk_by(|a, b| a.file == b.file) {
            let file = ParquetFile::open(&pieces[0].file, &wanted)?;
            for piece in pieces {
                let mut numbers = piece.row_in_source..;
                file.read(piece.row_group, piece.rows.clone(), |batch| {
                    let mut rows = Rows::new(batch, &self.encoding, &piece.file.name)?;
                    for (row, number) in (0..batch.num_rows()).zip(&mut numbers) {
                        match rows.key(row, &mut key).and_then(|()| record(&key, rows.value(row)?)) {
                            Ok(record) => run.push(hash_seed.hash_key(&key), number, record)?,
                            Err(BadRow::NullKey(_)) if self.on_null_key == OnNullKey::Skip => run.output.null_keys += 1,
                            Err(bad) => return Err(bad.at(&piece.place(number))),
                        }
                    }
                    Ok(())
                })?;
            }
        }
        run.flush()?;
        Ok(run.output)
    }

    fn written(output: &Shuffled) -> u64 {
        output.bytes
    }
}

fn record<'a>(key: &[u8], value: Option<&'a [u8]>) -> Result<Record<&'a [u8]>, BadRow> {
    match value {
        Some(value) if value.len() > MAX_VALUE => Err(BadRow::Other(format!(
            "the value of key {} has {} bytes, over the limit of {} MiB\n  help: store a reference to it, or cut it up under several keys",
            quote_key(key),
            value.len(),
            MAX_VALUE >> 20
        ))),
        value => Ok(value.map_or(Record::Null, Record::Value)),
    }
}

struct RunWriter<'a> {
    task: &'a Shuffle,
    workspace: Workspace,
    entries: Vec<Entry>,
    records: Vec<u8>,
    output: Shuffled,
}

impl<'a> RunWriter<'a> {
    fn new(task: &'a Shuffle) -> Result<Self, Error> {
        let (entries, records, output) = Default::default();
        Ok(Self { task, workspace: task.job.workspace()?, entries, records, output })
    }

    fn push(&mut self, key: KeyHash, row: u64, record: Record<&[u8]>) -> Result<(), Error> {
        let offset = self.records.len();
        record.seal(&key, &mut self.records);
        self.entries.push(Entry { key, row, offset: offset as u32, length: (self.records.len() - offset) as u32 });
        if self.records.len() as u64 + self.entries.len() as u64 * ENTRY_BYTES >= RUN_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<(), Error> {
        let Some(first_row) = self.entries.first().map(|entry| entry.row) else { return Ok(()) };
        self.entries.sort_unstable_by_key(|entry| (entry.key, entry.row));
        if !self.task.index_only {
            let mut sorted = Vec::with_capacity(self.records.len());
            for entry in &mut self.entries {
                let record = &self.records[entry.offset as usize..][..entry.length as usize];
                entry.offset = sorted.len() as u32;
                sorted.extend_from_slice(record);
            }
            self.output.bytes += work::write(&self.workspace, &work::run_records(first_row), sorted.into())?;
        }
        self.output.bytes += work::write_entries(&self.workspace, &work::run_index(first_row), &self.entries)?;
        let buckets = self.task.job.buckets;
        let fence = |bucket| self.entries.partition_point(|entry| entry.key.part_of(buckets) < bucket) as u32;
        self.output.runs.push(Run { first_row, fences: (0..=buckets).map(fence).collect() });
        self.entries.clear();
        self.records.clear();
        Ok(())
    }
}
