//! The `simple` scheme: SimplePIR (Henzinger et al., 2023) with a query that picks all of a key's columns.
//!
//! ```text
//! hint   = table · A
//! query  = A·s + e + 2^24 · (one at each of the key's columns)
//! answer = table · query
//! bytes  = round((answer − hint·s) / 2^24)
//! ```
//!
//! The LWE parameters are constants, so no server can weaken them: n = 1280, q = 2^32, a ternary secret and an error of
//! deviation 6.4. The lattice estimator puts that at 138 bits.

pub(crate) mod client;
mod matrix;
pub mod noise;
pub(crate) mod rounding;

use std::ops::Range;
use std::sync::Arc;

pub use matrix::PublicMatrix;
use sotto_kernels::{Factor, Kernel, Table, TableWriter, Vectors};

use crate::error::check_length;
use crate::scheme::{Engine, Extent, LaneWriter, ScanClient, ScanScheme, Scheme, ShardHint, Stored};
use crate::{Error, Layer, Layout, Seed};

/// The LWE dimension n.
pub const DIMENSION: usize = 1280;
/// The error is this many coin flips less as many again. Its variance is 41, a deviation of 6.4.
const ETA: u32 = 82;
/// Bits kept of each number of the hint.
pub const HINT_BITS: u32 = 16;
/// Bits kept of each number of an answer.
pub const ANSWER_BITS: u32 = 12;
/// The size of the hint for one row of the table.
pub const HINT_ROW_BYTES: usize = DIMENSION * HINT_BITS as usize / 8;
/// A byte of the table is carried in the top bits of a number, from this one up.
pub(crate) const SCALE_BITS: u32 = 24;

/// The length of a query to a table of this many columns.
pub const fn query_bytes(columns: usize) -> usize {
    4 * columns
}

/// The length of an answer from a table of this many rows.
pub const fn answer_bytes(rows: usize) -> usize {
    (rows * ANSWER_BITS as usize).div_ceil(8)
}

/// The scheme for one version.
#[derive(Clone)]
pub struct Simple {
    pub(crate) layout: Arc<Layout>,
    pub(crate) matrix: PublicMatrix,
}

impl Simple {
    /// Refuses a layout in which lookups would fail more often than once in 2^40.
    pub fn new(layout: Layout, matrix_seed: &Seed) -> Result<Self, Error> {
        // A lookup reads one band of each layer.
        if !noise::is_within_bound(layout.geometry().columns(), layout.layers().iter().map(Layer::band_rows).sum()) {
            return Err(Error::Layout("too many columns for the noise bound"));
        }
        Ok(Self { layout: Arc::new(layout), matrix: PublicMatrix::new(matrix_seed) })
    }

    /// The range of all columns.
    pub fn columns(&self) -> Range<usize> {
        0..self.layout.geometry().columns()
    }

    /// The matrix by which a shard is multiplied to make its hint. Products over ranges of columns add up.
    pub fn hint_factor(&self) -> &dyn Factor {
        &self.matrix
    }

    /// Appends to `hint` the stored form of a shard's complete product.
    pub fn finish_hint(&self, sums: &[u32], hint: &mut Vec<u8>) {
        let start = hint.len();
        hint.resize(start + 2 * sums.len(), 0);
        for (stored, sum) in hint[start..].as_chunks_mut().0.iter_mut().zip(sums) {
            *stored = (rounding::top_bits(*sum, HINT_BITS) as u16).to_le_bytes();
        }
    }

    pub(crate) fn read_query(&self, query: &[u8]) -> Result<Vec<u32>, Error> {
        check_length("a query", query.len(), self.query_bytes())?;
        Ok(query.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)).collect())
    }
}

impl Scheme for Simple {
    fn query_bytes(&self) -> usize {
        query_bytes(self.columns().end)
    }

    fn answer_bytes(&self) -> usize {
        answer_bytes(self.layout.rows())
    }

    fn extent(&self, level: usize, rows: usize) -> Option<Extent> {
        (level == 0).then(|| Extent {
            rows,
            columns: self.columns().end,
            hint_row_bytes: HINT_ROW_BYTES,
            needed_by_writers: 0,
        })
    }

    fn writer<'a>(
        &'a self,
        _: Kernel,
        rows: Range<usize>,
        _: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<LaneWriter<'a>, Error> {
        let mut table = TableWriter::new(body, rows.len(), self.columns().end)?;
        Ok(Box::new(move |first_row, by_column| table.write_rows(first_row, by_column)))
    }

    fn hinted(&self, level: usize) -> Option<&Simple> {
        (level == 0).then_some(self)
    }

    fn scanning(&self) -> Result<&dyn ScanScheme, Error> {
        Ok(self)
    }
}

impl ScanScheme for Simple {
    fn rows(&self) -> usize {
        self.layout.rows()
    }

    fn region_bytes(&self, rows: &Range<usize>) -> Option<usize> {
        (rows.start < rows.end && rows.end <= self.layout.rows()).then(|| answer_bytes(rows.len()))
    }

    fn scan(
        &self,
        engine: &dyn Engine,
        shards: &[Stored<'_>],
        rows: Range<usize>,
        queries: &[&[u8]],
    ) -> Result<Vec<Vec<u32>>, Error> {
        let vectors = queries.iter().map(|query| self.read_query(query)).collect::<Result<Vec<_>, _>>()?;
        // Each table has its place among the sums, and the number of its first rows that weren't asked for.
        let (mut tables, mut offsets, mut whole) = (Vec::new(), Vec::new(), Vec::new());
        for shard in shards {
            let wanted = rows.start.max(shard.rows.start)..rows.end.min(shard.rows.end);
            if !wanted.is_empty() {
                let table = Table::new(shard.body, shard.rows.len(), self.columns().end)?;
                let (table, skip) = table.panels_around(wanted.start - shard.rows.start..wanted.end - shard.rows.start);
                tables.push(table);
                offsets.push((wanted.start - rows.start, skip));
                whole.extend((wanted == shard.rows).then_some(shard.place));
            }
        }
        let kept = if whole.len() == tables.len() { engine.multiply_kept(&whole, &vectors).transpose()? } else { None };
        let product = kept.unwrap_or_else(|| engine.kernel().multiply(&tables, self.columns(), &Vectors(&vectors)));

        let mut sums = vec![vec![0; rows.len()]; vectors.len()];
        sotto_kernels::parallel::for_each(sums.iter_mut().enumerate(), |(vector, sums)| {
            for (table, (start, skip)) in offsets.iter().enumerate() {
                let own = product.of_table(table).chunks_exact(vectors.len()).skip(*skip);
                sums[*start..].iter_mut().zip(own).for_each(|(sum, row)| *sum = row[vector]);
            }
        });
        Ok(sums)
    }

    fn finish_answer(&self, _: Kernel, sums: &[u32]) -> Vec<u8> {
        rounding::pack_answer(sums)
    }

    fn client(&self, kernel: Kernel, hints: Vec<Vec<ShardHint>>) -> Result<Box<dyn ScanClient>, Error> {
        Ok(Box::new(client::Client::new(kernel, self.layout.clone(), self.matrix.clone(), hints)?))
    }
}
