//! The surveyed source, and its division into work for the shuffle.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sotto_schemas::keys::KeyFormat;

use super::{Encoding, FileSurvey, Reader, RowGroup, Rows, SourceFile, Wanted, listing};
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
    pub row_group: RowGroup,
    /// Within the row group.
    pub rows: Range<u64>,
    /// The number of the first of them in the file, and in the whole source, from 0.
    pub row_in_file: u64,
    pub row_in_source: u64,
    bytes: u64,
}

impl Piece {
    /// The numbers of its rows in the whole source.
    pub fn numbers(&self) -> Range<u64> {
        self.row_in_source..self.row_in_source + (self.rows.end - self.rows.start)
    }

    /// Roughly how much its records and their entries take.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Where a row of this piece is, for a message. People count from 1.
    pub fn place(&self, row_in_source: u64, line: Option<&u64>) -> String {
        match line {
            Some(line) => format!("{} line {line}", self.file.name),
            None => format!("{} row {}", self.file.name, self.row_in_file + (row_in_source - self.row_in_source) + 1),
        }
    }
}

/// Every row of the source, in order of file name and then of place in the file.
pub(crate) struct Source {
    pub wanted: Wanted,
    pub encoding: Encoding,
    pub files: Vec<SourceFile>,
    /// Whether the files are the build's own copy of a table.
    pub is_staged: bool,
    pieces: Vec<Piece>,
}

impl Source {
    /// `usual` is the encoding of the version before, which settles what the files leave open.
    pub fn new(
        files: Vec<SourceFile>,
        surveys: &[FileSurvey],
        wanted: Wanted,
        format: KeyFormat,
        usual: Option<&Encoding>,
    ) -> Result<Self, Error> {
        // Files without rows have a say only if there are no others.
        let has_rows = |survey: &FileSurvey| survey.row_groups.iter().any(|group| group.rows > 0);
        let any_rows = surveys.iter().any(has_rows);
        let counted = files.iter().zip(surveys).filter(|(_, survey)| !any_rows || has_rows(survey));
        let columns: Vec<_> = counted.map(|(file, survey)| (&*file.name, &*survey.columns)).collect();
        let encoding = wanted.settle(&columns, format, usual)?;

        let mut pieces = Vec::new();
        let mut row_in_source = 0;
        for (file, survey) in files.iter().zip(surveys) {
            let mut row_in_file = 0;
            for group in survey.row_groups.iter().filter(|group| group.rows > 0) {
                let bytes = group.bytes + group.rows * ROW_OVERHEAD;
                // Only Parquet on a disk skips rows for next to nothing.
                let most = if group.text.is_some() || listing::is_in_cloud(&file.location) { 1 } else { MAX_PIECES };
                let count = bytes.div_ceil(SPLIT_BYTES).min(most).min(group.rows);
                for index in 0..count {
                    let rows = group.rows * index / count..group.rows * (index + 1) / count;
                    let length = rows.end - rows.start;
                    pieces.push(Piece {
                        file: file.clone(),
                        row_group: *group,
                        rows,
                        row_in_file,
                        row_in_source,
                        bytes: bytes / count,
                    });
                    row_in_file += length;
                    row_in_source += length;
                }
            }
        }
        Ok(Self { wanted, encoding, files, is_staged: false, pieces })
    }

    pub fn rows(&self) -> u64 {
        self.pieces.last().map_or(0, |piece| piece.numbers().end)
    }

    /// Roughly how much the shuffle will write.
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.bytes).sum()
    }

    /// Runs of pieces of about equal size, each for one task.
    pub fn splits(&self) -> Vec<&[Piece]> {
        let (mut splits, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (index, piece) in self.pieces.iter().enumerate() {
            if index > start && bytes + piece.bytes > SPLIT_BYTES {
                splits.push(&self.pieces[start..index]);
                (start, bytes) = (index, 0);
            }
            bytes += piece.bytes;
        }
        splits.extend(Some(&self.pieces[start..]).filter(|rest| !rest.is_empty()));
        splits
    }

    /// Reads one row's key and place again. Stages keep only hashes, so a message that names a key comes here for it.
    pub fn locate(&self, row: u64) -> Result<(Vec<u8>, String), Error> {
        let piece = &self.pieces[self.pieces.partition_point(|piece| piece.row_in_source <= row) - 1];
        let in_group = piece.rows.start + (row - piece.row_in_source);
        let (mut key, mut place) = (Vec::new(), String::new());
        Reader::open(&piece.file, &self.wanted, &[piece.row_group])?.read(
            piece.row_group,
            in_group..in_group + 1,
            |batch| {
                place = piece.place(row, batch.lines.first());
                Rows::new(&batch, &self.wanted, &self.encoding, &piece.file.name)?
                    .key(0, &mut key)
                    .map_err(|bad| bad.at(&place))
            },
        )?;
        Ok((key, place))
    }
}
