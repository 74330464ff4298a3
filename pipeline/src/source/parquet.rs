//! One Parquet file, streamed a page at a time and only in the columns asked for.

use std::cell::Cell;
use std::fs::File;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::reader::ChunkReader;
use serde::{Deserialize, Serialize};

use super::{Column, SourceFile, Wanted};
use crate::Error;

/// Decoded batches aim at this size.
const BATCH_BYTES: u64 = 4 << 20;

/// What a file's footer says of the columns asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FileSurvey {
    pub columns: Vec<Column>,
    pub row_groups: Vec<RowGroup>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RowGroup {
    pub rows: u64,
    /// Before compression.
    pub bytes: u64,
}

pub(crate) struct ParquetFile<'a> {
    name: &'a str,
    file: File,
    metadata: ArrowReaderMetadata,
    columns: Vec<Column>,
    selected: Vec<usize>,
}

impl<'a> ParquetFile<'a> {
    pub fn open(source: &'a SourceFile, wanted: &Wanted) -> Result<Self, Error> {
        let name = &*source.name;
        let file = File::open(&source.location).map_err(|error| Error::input(format!("can't read {name}: {error}")))?;
        let metadata = guard(name, || load_metadata(&file)).map_err(|error| explain(&file, source).unwrap_or(error))?;
        let columns: Vec<Column> = metadata.schema().fields().iter().map(|field| Column::of(field)).collect();
        let selected = match wanted.select(&columns, name) {
            // Some writers give a file without rows no columns either.
            Err(_) if metadata.metadata().file_metadata().num_rows() == 0 => (0..columns.len()).collect(),
            selected => selected?,
        };
        Ok(Self { name, file, metadata, columns, selected })
    }

    pub fn survey(&self) -> FileSurvey {
        let columns = self.selected.iter().map(|index| self.columns[*index].clone()).collect();
        FileSurvey {
            columns,
            row_groups: (0..self.metadata.metadata().num_row_groups()).map(|g| self.row_group(g)).collect(),
        }
    }

    fn row_group(&self, index: usize) -> RowGroup {
        let group = self.metadata.metadata().row_group(index);
        let mask = self.mask();
        let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
        let size = |chunk: &parquet::file::metadata::ColumnChunkMetaData| {
            chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)).clamp(0, 1 << 40) as u64
        };
        RowGroup { rows: group.num_rows().clamp(0, 1 << 40) as u64, bytes: chunks.map(|(_, chunk)| size(chunk)).sum() }
    }

    fn mask(&self) -> ProjectionMask {
        ProjectionMask::roots(self.metadata.parquet_schema(), self.selected.iter().copied())
    }

    /// Calls `visit` on batches that hold exactly these rows of a row group.
    pub fn read(
        &self,
        group: usize,
        rows: Range<u64>,
        mut visit: impl FnMut(&RecordBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut batches = guard(self.name, || {
            let RowGroup { rows: total, bytes } = self.row_group(group);
            let mut reader =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.try_clone()?, self.metadata.clone())
                    .with_projection(self.mask())
                    .with_row_groups(vec![group])
                    .with_batch_size((BATCH_BYTES / bytes.div_ceil(total.max(1)).max(1)).clamp(1, 8192) as usize);
            if rows != (0..total) {
                reader = reader.with_offset(rows.start as usize).with_limit((rows.end - rows.start) as usize);
            }
            reader.build()
        })?;
        let mut left = Some(rows.end - rows.start);
        while let Some(batch) = guard(self.name, || Ok(batches.next().transpose()?))? {
            left = left.and_then(|left| left.checked_sub(batch.num_rows() as u64));
            if left.is_none() {
                break;
            }
            visit(&batch)?;
        }
        (left == Some(0))
            .then_some(())
            .ok_or_else(|| damaged(self.name, "it doesn't have the rows that its footer lists"))
    }
}

/// Types come from Parquet's own schema, so that it doesn't matter which Arrow form a writer held them in.
fn load_metadata(file: &File) -> parquet::errors::Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::load(file, options.clone())?;
    // Views point into the decoded pages: no copy, and no overflow of 32-bit offsets.
    let as_view = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8 => Field::clone(field).with_data_type(DataType::Utf8View),
        DataType::Binary => Field::clone(field).with_data_type(DataType::BinaryView),
        _ => Field::clone(field),
    };
    let schema = Schema::new(plain.schema().fields().iter().map(as_view).collect::<Vec<_>>());
    ArrowReaderMetadata::try_new(plain.metadata().clone(), options.with_schema(Arc::new(schema)))
}

/// Why a footer can't be read, if the file's ends tell.
fn explain(file: &impl ChunkReader, source: &SourceFile) -> Option<Error> {
    let [head, tail] = [0, source.bytes.saturating_sub(4)].map(|start| file.get_bytes(start, 4).unwrap_or_default());
    let name = &source.name;
    Some(match (&head[..], &tail[..]) {
        (_, b"PARE") => {
            Error::input(format!("{name} is encrypted, which Sotto can't read")).help("write a decrypted copy")
        }
        (b"PAR1", b"PAR1") if source.bytes > 4 => return None,
        (b"PAR1", _) => Error::input(format!("{name} is truncated: it starts as Parquet but has no footer"))
            .help("copy it again, or wait until its writer has finished"),
        _ if source.bytes == 0 => Error::input(format!("{name} is not a Parquet file: it is empty")),
        _ => Error::input(format!("{name} is not a Parquet file")).help("name only Parquet files, or folders of them"),
    })
}

fn damaged(name: &str, reason: impl std::fmt::Display) -> Error {
    Error::input(format!("{name} is damaged or can't be read as Parquet: {reason}"))
}

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs the Parquet decoder, which panics on some damaged files, and makes that an error like any other.
fn guard<T>(name: &str, decode: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T, Error> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                usual(info);
            }
        }));
    });
    GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    GUARDED.set(false);
    outcome.map_err(|_| damaged(name, "its pages contradict each other"))?.map_err(|error| damaged(name, error))
}
