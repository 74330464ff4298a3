//! One file of the source, whatever its format, as batches of the columns asked for.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow_schema::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};

use super::blob::Blob;
use super::parquet::ParquetFile;
use super::text::{TextFile, TextStart};
use super::{Column, SourceFile, Wanted, dialect, listing};
use crate::Error;

/// Files in a cloud are opened this many at a time, since a request for a small one is mostly waiting.
const FILES_AT_ONCE: usize = 16;

/// What is known of a file before its rows are read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FileSurvey {
    /// The columns that will be read.
    pub columns: Vec<Column>,
    pub row_groups: Vec<RowGroup>,
}

/// Rows that can be read without those before them.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RowGroup {
    pub number: usize,
    pub rows: u64,
    /// Before compression.
    pub bytes: u64,
    /// Where it starts, if its file is text.
    pub text: Option<TextStart>,
}

/// Some rows. Those of a text file come with their lines.
pub(crate) struct Batch<'a> {
    pub columns: RecordBatch,
    pub lines: &'a [u64],
}

enum Format {
    Parquet(ParquetFile),
    Text(TextFile),
}

pub(crate) struct Reader {
    blob: Blob,
    format: Format,
    columns: Vec<Column>,
    /// The partition columns among them, which come last.
    constants: Vec<(Field, Option<String>)>,
}

impl Reader {
    /// Calls `visit` on each file in turn, with its place in the list. `groups` are those that it will read.
    pub fn each(
        files: &[(&SourceFile, Vec<RowGroup>)],
        wanted: &Wanted,
        mut visit: impl FnMut(usize, &Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let open = |(file, groups): &(&SourceFile, Vec<RowGroup>)| Self::open(file, wanted, groups);
        let is_remote = files.iter().any(|(file, _)| listing::is_in_cloud(&file.location));
        let at_once = if is_remote { FILES_AT_ONCE } else { 1 };
        for (step, files) in files.chunks(at_once).enumerate() {
            let readers: Vec<_> = match files {
                [file] => vec![open(file)],
                _ => std::thread::scope(|scope| {
                    let threads: Vec<_> = files.iter().map(|file| scope.spawn(move || open(file))).collect();
                    let lost = |_| Err(Error::system("a thread that opened a file failed"));
                    threads.into_iter().map(|thread| thread.join().unwrap_or_else(lost)).collect()
                }),
            };
            (step * at_once..).zip(readers).try_for_each(|(index, reader)| visit(index, &reader?))?;
        }
        Ok(())
    }

    pub fn open(source: &SourceFile, wanted: &Wanted, groups: &[RowGroup]) -> Result<Self, Error> {
        let blob = Blob::open(source)?;
        let reader = blob.vouch(Self::of(blob.clone(), wanted))?;
        if let Format::Parquet(file) = &reader.format {
            file.expect(groups);
        }
        Ok(reader)
    }

    fn of(blob: Blob, wanted: &Wanted) -> Result<Self, Error> {
        let source = blob.source();
        let mut format = match dialect::is_text(&blob, wanted) {
            true => Format::Text(TextFile::open(blob.clone(), wanted)?),
            false => Format::Parquet(ParquetFile::open(blob.clone())?),
        };
        let (mut columns, has_rows) = match &format {
            Format::Parquet(file) => (file.columns(), file.has_rows()),
            Format::Text(file) => (file.columns(), !file.columns().is_empty()),
        };
        // A column that the file has as well, as some writers leave it, is read from the file.
        let own = columns.len();
        let is_new = |(name, _): &&(String, Option<String>)| {
            !columns.iter().any(|column| column.name.eq_ignore_ascii_case(name))
        };
        let constant =
            |(name, value): &(String, Option<String>)| (Field::new(name, DataType::Utf8, true), value.clone());
        let constants: Vec<_> = source.partition.iter().filter(is_new).map(constant).collect();
        columns.extend(constants.iter().map(|(field, _)| Column::of(field)));

        let selected = match wanted.select(&columns, &source.name) {
            // Some writers give a file without rows no columns either.
            Err(_) if !has_rows => (0..columns.len()).collect(),
            selected => selected?,
        };
        let (in_file, in_path) = selected.split_at(selected.partition_point(|index| *index < own));
        match &mut format {
            Format::Parquet(file) => file.select(in_file),
            Format::Text(file) => file.select(in_file),
        }
        let constants = in_path.iter().map(|index| constants[index - own].clone()).collect();
        Ok(Self { columns: selected.iter().map(|index| columns[*index].clone()).collect(), constants, format, blob })
    }

    pub fn survey(&self) -> Result<FileSurvey, Error> {
        let row_groups = match &self.format {
            Format::Parquet(file) => file.row_groups(),
            Format::Text(file) => self.blob.vouch(file.row_groups())?,
        };
        Ok(FileSurvey { columns: self.columns.clone(), row_groups })
    }

    /// Calls `visit` on batches that hold exactly these rows of a row group.
    pub fn read(
        &self,
        group: RowGroup,
        rows: Range<u64>,
        mut visit: impl FnMut(Batch<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut visit =
            |batch: RecordBatch, lines: &[u64]| visit(Batch { columns: self.with_constants(batch)?, lines });
        self.blob.vouch(match &self.format {
            Format::Parquet(file) => file.read(group, rows, |batch| visit(batch, &[])),
            Format::Text(file) => file.read(group, rows, visit),
        })
    }

    fn with_constants(&self, batch: RecordBatch) -> Result<RecordBatch, Error> {
        if self.constants.is_empty() {
            return Ok(batch);
        }
        let (schema, mut arrays, rows) = batch.into_parts();
        let mut fields = schema.fields().to_vec();
        for (field, value) in &self.constants {
            fields.push(Arc::new(field.clone()));
            arrays.push(Arc::new(std::iter::repeat_n(value.as_deref(), rows).collect::<StringArray>()) as ArrayRef);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options).map_err(Error::system)
    }
}
