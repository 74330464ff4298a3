//! One Parquet file, streamed a page at a time and only in the columns asked for.

mod faults;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

pub(super) use self::faults::ends_as_parquet;
use self::faults::{damaged, guard};
use super::blob::{Blob, Stream};
use super::columns::Column;
use super::int96;
use super::row_group::RowGroup;
use crate::error::Error;

/// Decoded batches aim at this size.
const BATCH_BYTES: u64 = 1 << 20;
/// A decoded batch has at most this many rows.
const BATCH_ROWS: u64 = 8192;
/// Most pages' headers are shorter than this.
const HEADER_BYTES: u64 = 512;
/// A footer's counts and sizes are believed up to this, so that sums of a damaged file's don't overflow.
const MAX_FOOTER_NUMBER: i64 = 1 << 40;

/// An open Parquet file whose footer has been read.
pub(super) struct ParquetFile {
    blob: Blob,
    metadata: ArrowReaderMetadata,
    /// The columns that are read.
    selection: ProjectionMask,
}

impl ParquetFile {
    /// Reads the footer. All columns are selected at first.
    pub fn open(blob: Blob) -> Result<Self, Error> {
        match guard(&blob.source().name, || load_metadata(&blob)) {
            Ok(metadata) => Ok(Self { blob, metadata, selection: ProjectionMask::all() }),
            Err(error) => Err(faults::explain_footer(&blob).unwrap_or(error)),
        }
    }

    /// All the file's top-level columns, selected or not.
    pub fn columns(&self) -> Vec<Column> {
        self.metadata.schema().fields().iter().map(|field| Column::of(field)).collect()
    }

    pub fn has_rows(&self) -> bool {
        self.metadata.metadata().file_metadata().num_rows() != 0
    }

    /// From now on reads only the columns at these indexes of [`Self::columns`].
    pub fn select(&mut self, columns: &[usize]) {
        self.selection = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
    }

    /// The row groups that the footer lists, with the sizes of their selected columns.
    pub fn row_groups(&self) -> Vec<RowGroup> {
        let bounded = |number: i64| number.clamp(0, MAX_FOOTER_NUMBER) as u64;
        // Strings that a dictionary holds are larger once decoded than their uncompressed pages are.
        let decoded_size = |column: &ColumnChunkMetaData| {
            bounded(column.uncompressed_size().max(column.unencoded_byte_array_data_bytes().unwrap_or(0)))
        };
        let mut groups = Vec::new();
        for (number, group) in self.metadata.metadata().row_groups().iter().enumerate() {
            let bytes = self.selected_leaves(number).map(decoded_size).sum();
            groups.push(RowGroup { number, rows: bounded(group.num_rows()), bytes, text: None });
        }
        groups
    }

    /// What the footer says of each leaf of the selected columns in a row group. Nothing if there is no such group.
    fn selected_leaves(&self, group: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let leaves = self.metadata.metadata().row_groups().get(group).map_or(&[][..], |group| group.columns());
        leaves.iter().enumerate().filter(|(index, _)| self.selection.leaf_included(*index)).map(|(_, leaf)| leaf)
    }

    /// Where in the file the selected columns of a row group lie.
    fn byte_ranges(&self, group: RowGroup) -> impl Iterator<Item = Range<u64>> {
        self.selected_leaves(group.number).map(|leaf| {
            let start = leaf.dictionary_page_offset().unwrap_or(leaf.data_page_offset()).max(0);
            let end = start.saturating_add(leaf.compressed_size().max(0));
            start as u64..end as u64
        })
    }

    /// Readies the reading of these row groups.
    pub fn expect(&self, groups: &[RowGroup]) {
        let ranges = groups.iter().flat_map(|group| self.byte_ranges(*group)).collect();
        self.blob.expect(ranges, self.selected_leaves(0).count());
        self.blob.prefetch();
    }

    /// Calls `visit` on batches that hold exactly these rows of a row group.
    pub fn read(
        &self,
        group: RowGroup,
        rows: Range<u64>,
        mut visit: impl FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let name = &self.blob.source().name;
        let miscounted = || damaged(name, "it doesn't have the rows that its footer lists");
        let explained = |error| faults::explain_page(&self.blob).unwrap_or(error);

        self.blob.forget_before(self.byte_ranges(group).map(|range| range.start).min().unwrap_or(0));
        let mut batches = guard(name, || self.batches(group, &rows))?;
        let mut rows_left = rows.end - rows.start;
        while let Some(batch) = guard(name, || Ok(batches.next().transpose()?)).map_err(explained)? {
            rows_left = rows_left.checked_sub(batch.num_rows() as u64).ok_or_else(miscounted)?;
            visit(batch)?;
        }
        if rows_left == 0 { Ok(()) } else { Err(miscounted()) }
    }

    /// A decoder for these rows of a row group.
    fn batches(&self, group: RowGroup, rows: &Range<u64>) -> parquet::errors::Result<ParquetRecordBatchReader> {
        let row_bytes = group.bytes.div_ceil(group.rows.max(1)).max(1);
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.blob.clone(), self.metadata.clone())
            .with_projection(self.selection.clone())
            .with_row_groups(vec![group.number])
            .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS) as usize);
        if *rows != (0..group.rows) {
            builder = builder.with_offset(rows.start as usize).with_limit((rows.end - rows.start) as usize);
        }
        builder.build()
    }
}

/// Reads a file's footer. Types come from Parquet's own schema, so that it doesn't matter which Arrow form a writer
/// held them in.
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
