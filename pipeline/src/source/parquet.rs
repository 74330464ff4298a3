//! One Parquet file, streamed a page at a time and only in the columns asked for.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use super::blob::{Blob, Stream};
use super::{Column, RowGroup, int96};
use crate::Error;

/// Decoded batches aim at this size.
const BATCH_BYTES: u64 = 1 << 20;
/// Most pages' headers are shorter than this.
const HEADER_BYTES: u64 = 512;

pub(super) struct ParquetFile {
    blob: Blob,
    metadata: ArrowReaderMetadata,
    mask: ProjectionMask,
}

impl Length for Blob {
    fn len(&self) -> u64 {
        self.source().bytes
    }
}

impl ChunkReader for Blob {
    type T = Stream;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Stream> {
        Ok(self.stream(start, HEADER_BYTES))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.read(start..start.saturating_add(length as u64))?)
    }
}

impl ParquetFile {
    pub fn open(blob: Blob) -> Result<Self, Error> {
        let metadata =
            guard(&blob.source().name, || load_metadata(&blob)).map_err(|error| explain(&blob).unwrap_or(error))?;
        Ok(Self { blob, metadata, mask: ProjectionMask::all() })
    }

    pub fn columns(&self) -> Vec<Column> {
        self.metadata.schema().fields().iter().map(|field| Column::of(field)).collect()
    }

    pub fn has_rows(&self) -> bool {
        self.metadata.metadata().file_metadata().num_rows() != 0
    }

    pub fn select(&mut self, columns: &[usize]) {
        self.mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
    }

    pub fn row_groups(&self) -> Vec<RowGroup> {
        let bounded = |number: i64| number.clamp(0, 1 << 40) as u64;
        let size = |chunk: &ColumnChunkMetaData| {
            bounded(chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)))
        };
        let groups = self.metadata.metadata().row_groups().iter().enumerate();
        let bytes = |number| self.chunks(number).map(size).sum();
        groups
            .map(|(number, group)| RowGroup {
                number,
                rows: bounded(group.num_rows()),
                bytes: bytes(number),
                text: None,
            })
            .collect()
    }

    /// The selected columns of a row group.
    fn chunks(&self, group: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let all = self.metadata.metadata().row_groups().get(group).into_iter().flat_map(|group| group.columns());
        all.enumerate().filter(|(leaf, _)| self.mask.leaf_included(*leaf)).map(|(_, chunk)| chunk)
    }

    fn ranges(&self, group: RowGroup) -> impl Iterator<Item = Range<u64>> {
        self.chunks(group.number).map(|chunk| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).max(0);
            start as u64..start.saturating_add(chunk.compressed_size().max(0)) as u64
        })
    }

    /// Readies the reading of these row groups.
    pub fn expect(&self, groups: &[RowGroup]) {
        self.blob.expect(groups.iter().flat_map(|group| self.ranges(*group)).collect(), self.chunks(0).count());
        self.blob.warm();
    }

    /// Calls `visit` on batches that hold exactly these rows of a row group.
    pub fn read(
        &self,
        group: RowGroup,
        rows: Range<u64>,
        mut visit: impl FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let name = &self.blob.source().name;
        // A file whose footer is in the clear can still have encrypted columns.
        let explained = |error| if self.has_encrypted_columns() { encrypted(name) } else { error };
        self.blob.forget_before(self.ranges(group).map(|range| range.start).min().unwrap_or(0));
        let mut batches = guard(name, || {
            let row_bytes = group.bytes.div_ceil(group.rows.max(1)).max(1);
            let mut reader =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.blob.clone(), self.metadata.clone())
                    .with_projection(self.mask.clone())
                    .with_row_groups(vec![group.number])
                    .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, 8192) as usize);
            if rows != (0..group.rows) {
                reader = reader.with_offset(rows.start as usize).with_limit((rows.end - rows.start) as usize);
            }
            reader.build()
        })?;
        let mut left = Some(rows.end - rows.start);
        while let Some(batch) = guard(name, || Ok(batches.next().transpose()?)).map_err(explained)? {
            left = left.and_then(|left| left.checked_sub(batch.num_rows() as u64));
            if left.is_none() {
                break;
            }
            visit(batch)?;
        }
        (left == Some(0)).then_some(()).ok_or_else(|| damaged(name, "it doesn't have the rows that its footer lists"))
    }

    /// Whether a signature of 28 bytes follows the footer, as it does in such files.
    fn has_encrypted_columns(&self) -> bool {
        let end = self.blob.len().saturating_sub(8);
        let length =
            self.blob.read(end..end + 4).ok().and_then(|bytes| Some(u32::from_le_bytes(*bytes.first_chunk()?)));
        let unsigned =
            length.and_then(|length| self.blob.read(end.checked_sub(length.into())?..end.checked_sub(28)?).ok());
        let decode = |footer: Bytes| guard("", || ParquetMetaDataReader::decode_metadata(&footer)).is_ok();
        unsigned.is_some_and(decode)
    }
}

/// Types come from Parquet's own schema, so that it doesn't matter which Arrow form a writer held them in.
fn load_metadata(file: &Blob) -> parquet::errors::Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let mut plain = ArrowReaderMetadata::load(file, options.clone())?;
    if let Some(schema) = int96::as_bytes(plain.parquet_schema())? {
        plain = ArrowReaderMetadata::load(file, options.clone().with_parquet_schema(Arc::new(schema)))?;
    }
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
fn explain(file: &Blob) -> Option<Error> {
    let source = file.source();
    let [head, tail] = [0, source.bytes.saturating_sub(4)].map(|start| file.get_bytes(start, 4).unwrap_or_default());
    let name = &source.name;
    Some(match (&head[..], &tail[..]) {
        (_, b"PARE") => encrypted(name),
        (b"PAR1", b"PAR1") if source.bytes > 4 => return None,
        (b"PAR1", _) => Error::input(format!("{name} is truncated: it starts as Parquet but has no footer"))
            .help("copy it again, or wait until its writer has finished"),
        _ if source.bytes == 0 => Error::input(format!("{name} is not a Parquet file: it is empty")),
        _ => Error::input(format!("{name} is not a Parquet file"))
            .help("leave it out with a pattern such as 'folder/*.parquet'; if it is CSV, pass --delimiter"),
    })
}

fn encrypted(name: &str) -> Error {
    Error::input(format!("{name} is encrypted, which Sotto can't read")).help("write a decrypted copy")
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
