//! The surveyed source, and its division into work for the shuffle.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sotto_schemas::keys::KeyFormat;

use super::{Encoding, Wanted};
use super::{FileSurvey, ParquetFile, Rows, SourceFile};
use crate::Error;
use crate::work::ENTRY_BYTES;

/// A split aims at this many bytes of records and index.
const SPLIT_BYTES: u64 = 48 << 20;
/// Each piece of a row group skips over those before it, so their number is bounded.
const MAX_PIECES: u64 = 32;
/// What a record and its entry add to a row.
const ROW_OVERHEAD: u64 = 14 + ENTRY_BYTES;

/// Consecutive rows of one row group.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub file: SourceFile,
    pub row_group: usize,
    /// Within the row group.
    pub rows: Range<u64>,
    /// The number of the first of them in the file, and in the whole source, from 0.
    pub row_in_file: u64,
    pub row_in_source: u64,
    bytes: u64,
}

impl Piece {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// Roughly how much its records and their entries take.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Where a row of this piece is, for a message. People count from 1.
    pub fn place(&self, row_in_source: u64) -> String {
        format!("{} row {}", self.file.name, self.row_in_file + (row_in_source - self.row_in_source) + 1)
    }
}

/// Every row of the source, in order of file name and then of place in the file.
pub(crate) struct Source {
    pub encoding: Encoding,
    pub files: usize,
    pieces: Vec<Piece>,
}

impl Source {
    pub fn new(
        files: &[SourceFile],
        surveys: &[FileSurvey],
        wanted: &Wanted,
        format: KeyFormat,
    ) -> Result<Self, Error> {
        // Files without rows have a say only if there are no others.
        let has_rows = |survey: &FileSurvey| survey.row_groups.iter().any(|group| group.rows > 0);
        let any_rows = surveys.iter().any(has_rows);
        let counted = files.iter().zip(surveys).filter(|(_, survey)| !any_rows || has_rows(survey));
        let columns: Vec<_> = counted.map(|(file, survey)| (&*file.name, &*survey.columns)).collect();
        let encoding = wanted.settle(&columns, format)?;

        let mut pieces = Vec::new();
        let mut row_in_source = 0;
        for (file, survey) in files.iter().zip(surveys) {
            let mut row_in_file = 0;
            for (row_group, group) in survey.row_groups.iter().enumerate().filter(|(_, group)| group.rows > 0) {
                let bytes = group.bytes + group.rows * ROW_OVERHEAD;
                let count = bytes.div_ceil(SPLIT_BYTES).min(MAX_PIECES).min(group.rows);
                for index in 0..count {
                    let rows = group.rows * index / count..group.rows * (index + 1) / count;
                    let piece =
                        Piece { file: file.clone(), row_group, rows, row_in_file, row_in_source, bytes: bytes / count };
                    row_in_file += piece.len();
                    row_in_source += piece.len();
                    pieces.push(piece);
                }
            }
        }
        Ok(Self { encoding, files: files.len(), pieces })
    }

    pub fn rows(&self) -> u64 {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// Roughly how much the shuffle will write.
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.bytes).sum()
    }

    /// Runs of pieces of about equal size, each for one task.
    pub fn splits(&self) -> Vec<Vec<Piece>> {
        let mut splits: Vec<Vec<Piece>> = Vec::new();
        let mut bytes = 0;
        for piece in &self.pieces {
            match splits.last_mut() {
                Some(split) if bytes + piece.bytes <= SPLIT_BYTES => split.push(piece.clone()),
                _ => {
                    splits.push(vec![piece.clone()]);
                    bytes = 0;
                }
            }
            bytes += piece.bytes;
        }
        splits
    }

    fn piece_of(&self, row: u64) -> &Piece {
        &self.pieces[self.pieces.partition_point(|piece| piece.row_in_source <= row) - 1]
    }

    pub fn place(&self, row: u64) -> String {
        self.piece_of(row).place(row)
    }

    /// Reads one row's key again. Stages keep only hashes, so a message that names a key comes here for it.
    pub fn key_at(&self, row: u64) -> Result<Vec<u8>, Error> {
        let piece = self.piece_of(row);
        let in_group = piece.rows.start + (row - piece.row_in_source);
        let mut key = Vec::new();
        let file = ParquetFile::open(&piece.file, &Wanted::of(&self.encoding))?;
        file.read(piece.row_group, in_group..in_group + 1, |batch| {
            Rows::new(batch, &self.encoding, &piece.file.name)?
                .key(0, &mut key)
                .map_err(|bad| bad.at(&piece.place(row)))
        })?;
        Ok(key)
    }
}
