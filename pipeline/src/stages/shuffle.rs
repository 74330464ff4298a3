//! Shuffle: from rows of the source to runs of sealed records, sorted by key hash.

use std::ops::Range;

use polyval::Polyval;
use polyval::universal_hash::{Reset, UniversalHash};
use serde::{Deserialize, Serialize};
use sotto_pir::KeyHash;
use sotto_pir::blind::BlindKey;
use sotto_pir::record::Record;
use sotto_schemas::index::IndexEntry;
use sotto_store::Workspace;

use super::{Stage, Task};
use crate::job::Job;
use crate::source::{BadRow, Encoding, Piece, Rank, Reader, Rows, Wanted};
use crate::work::{self, ENTRY_BYTES, Entry, Run, run_file};
use crate::{Error, OnNullKey};

/// A run is written out when its records and index reach this size.
const RUN_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Shuffle {
    pub job: Job,
    pub folder: String,
    pub pieces: Vec<Piece>,
    pub wanted: Wanted,
    pub encoding: Encoding,
    pub on_null_key: OnNullKey,
    /// A dry run and a comparison need only the index.
    pub keeps_records: bool,
    /// The parts of files that list the rows to take, if not all.
    pub only: Option<Vec<(String, Range<u64>)>>,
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
        2 * self.run_bytes() + (48 << 20)
    }

    fn run(&self) -> Result<Shuffled, Error> {
        let mut run = RunWriter::new(self)?;
        let mut only: Option<Vec<u64>> =
            self.only.clone().map(|parts| work::read(&run.workspace, parts.into_iter())).transpose()?;
        only.iter_mut().for_each(|rows| rows.sort_unstable());
        let only_in = |piece: &Piece| {
            let within = |rows: &Vec<u64>| {
                [piece.numbers().start, piece.numbers().end].map(|edge| rows.partition_point(|row| *row < edge))
            };
            only.as_ref().map(|rows| (rows, within(rows))).map(|(rows, [start, end])| &rows[start..end])
        };
        let pieces: Vec<&Piece> =
            self.pieces.iter().filter(|piece| only_in(piece).is_none_or(|rows| !rows.is_empty())).collect();
        let by_file: Vec<&[&Piece]> = pieces.chunk_by(|a, b| a.file == b.file).collect();
        let files: Vec<_> = by_file
            .iter()
            .map(|pieces| (&pieces[0].file, pieces.iter().map(|piece| piece.row_group).collect()))
            .collect();
        Reader::each(&files, &self.wanted, |file, reader| {
            by_file[file].iter().try_for_each(|piece| self.read(reader, piece, only_in(piece), &mut run))
        })?;
        run.flush()?;
        Ok(run.output)
    }

    fn written(output: &Shuffled) -> u64 {
        output.bytes
    }
}

impl Shuffle {
    fn run_bytes(&self) -> u64 {
        self.pieces.iter().map(Piece::bytes).sum::<u64>().min(RUN_BYTES)
    }

    fn read(
        &self,
        reader: &Reader,
        piece: &Piece,
        mut only: Option<&[u64]>,
        run: &mut RunWriter<'_>,
    ) -> Result<(), Error> {
        let mut numbers = only.and_then(|rows| Some(*rows.first()?..rows.last()? + 1)).unwrap_or(piece.numbers());
        let [start, end] = [numbers.start, numbers.end].map(|number| piece.rows.start + (number - piece.row_in_source));
        let mut key = Vec::new();
        reader.read(piece.row_group, start..end, |batch| {
            let mut rows = Rows::new(&batch, &self.wanted, &self.encoding, &piece.file.name)?;
            for (row, number) in (0..batch.columns.num_rows()).zip(&mut numbers) {
                if only.as_mut().is_some_and(|only| only.first() != Some(&number) || only.split_off_first().is_none()) {
                    continue;
                }
                match rows.key(row, &mut key).and_then(|()| Ok((rows.rank(row)?, rows.record(row, &key)?))) {
                    Ok((rank, record)) => run.take(&key, number, record, rank)?,
                    Err(BadRow::NullKey(_)) if self.on_null_key == OnNullKey::Skip => run.output.null_keys += 1,
                    Err(bad) => return Err(bad.at(&piece.place(number, batch.lines.get(row)))),
                }
            }
            Ok(())
        })
    }
}

struct RunWriter<'a> {
    task: &'a Shuffle,
    workspace: Workspace,
    digester: Polyval,
    blind_key: Option<BlindKey>,
    entries: Vec<Entry>,
    records: Vec<u8>,
    /// Each row's number and rank, in the order read.
    ranks: Vec<(u64, Rank)>,
    output: Shuffled,
}

impl<'a> RunWriter<'a> {
    fn new(task: &'a Shuffle) -> Result<Self, Error> {
        let (entries, ranks, output) = Default::default();
        let is_full = task.keeps_records && task.only.is_none();
        let records = Vec::with_capacity(if is_full { task.run_bytes() as usize } else { 0 });
        let digester = Polyval::new(&task.job.digest_key.into());
        Ok(Self {
            task,
            workspace: task.job.workspace()?,
            digester,
            blind_key: task.job.blind_key()?,
            entries,
            records,
            ranks,
            output,
        })
    }

    fn take(&mut self, key: &[u8], row: u64, record: Record<&[u8]>, rank: Option<Rank>) -> Result<(), Error> {
        let seed = self.task.job.hash_seed;
        let Some(blind_key) = &self.blind_key else { return self.push(seed.hash_key(key), row, record, rank) };
        let (output, mut encrypted) = (blind_key.output(key)?, Vec::new());
        let record = match record {
            Record::Value(value) => output.encrypt(value, &mut encrypted).map(|()| Record::Value(&encrypted[..]))?,
            other => other,
        };
        self.push(output.hash(&seed), row, record, rank)
    }

    fn push(&mut self, key: KeyHash, row: u64, record: Record<&[u8]>, rank: Option<Rank>) -> Result<(), Error> {
        let offset = self.records.len() as u32;
        let head = match record {
            Record::Deleted => IndexEntry::deleted(key),
            _ => IndexEntry::new(key, self.digest(record), record.sealed_len() as u32),
        };
        if self.task.keeps_records && !head.is_deleted() {
            record.seal(&key, &mut self.records);
        }
        self.entries.push(Entry::from_source(head, row, offset));
        self.ranks.extend(rank.map(|rank| (row, rank)));
        let bytes = self.records.len() + size_of_val(&self.ranks[..]);
        if bytes as u64 + self.entries.len() as u64 * ENTRY_BYTES >= RUN_BYTES { self.flush() } else { Ok(()) }
    }

    /// POLYVAL is a universal hash: while its key is secret, two values of n blocks share a digest with probability at
    /// most n / 2^95, whoever chose them. It is several times as fast as BLAKE3 on one value at a time.
    fn digest(&mut self, record: Record<&[u8]>) -> [u8; 12] {
        let (tag, value) = record.tag_and_value();
        self.digester.update_padded(value);
        self.digester.update_padded(&tag.to_le_bytes());
        let mut digest: [u8; 12] = bytemuck::pod_read_unaligned(&self.digester.clone().finalize()[..12]);
        self.digester.reset();
        // Zeros mark a deletion.
        digest[0] |= 1;
        digest
    }

    fn flush(&mut self) -> Result<(), Error> {
        let Some(first_row) = self.entries.first().map(|entry| entry.row) else { return Ok(()) };
        let (mut entries, file) =
            (std::mem::take(&mut self.entries), |part| run_file(&self.task.folder, first_row, part));
        entries.sort_unstable_by_key(|entry| (entry.key(), entry.row));
        if self.task.keeps_records {
            let mut sorted = Vec::with_capacity(self.records.len());
            for entry in entries.iter_mut().filter(|entry| entry.is_in_run()) {
                let record = &self.records[entry.offset as usize..][..entry.length() as usize];
                entry.offset = sorted.len() as u32;
                sorted.extend_from_slice(record);
            }
            self.output.bytes += work::write(&self.workspace, &file("records"), sorted)?;
        }
        let rank = |entry: &Entry| Some(self.ranks.get(self.ranks.partition_point(|(row, _)| *row < entry.row))?.1);
        self.output.bytes += work::write(&self.workspace, &file("ranks"), entries.iter().map_while(rank).collect())?;
        let buckets = self.task.job.buckets;
        let fence = |bucket| entries.partition_point(|entry| entry.key().part_of(buckets) < bucket) as u32;
        self.output.runs.push(Run { first_row, fences: (0..=buckets).map(fence).collect() });
        self.output.bytes += work::write(&self.workspace, &file("index"), entries)?;
        self.records.clear();
        self.ranks.clear();
        Ok(())
    }
}
