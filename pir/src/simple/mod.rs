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

mod client;
mod matrix;
pub mod noise;
mod rounding;
mod sample;

use std::ops::Range;
use std::sync::Arc;

pub use matrix::PublicMatrix;
use sotto_kernels::{Factor, Kernel};

use crate::error::check_length;
use crate::scheme::{ScanClient, ScanScheme, ShardHint};
use crate::{Error, Layer, Layout, Seed};

/// The LWE dimension n.
pub const DIMENSION: usize = 1280;
/// Bits kept of each number of the hint.
pub const HINT_BITS: u32 = 16;
/// Bits kept of each number of an answer.
pub const ANSWER_BITS: u32 = 12;
/// The size of the hint for one row of the table.
pub const HINT_ROW_BYTES: usize = DIMENSION * HINT_BITS as usize / 8;
/// A byte of the table is carried in the top bits of a number, from this one up.
const SCALE_BITS: u32 = 24;

/// The length of a query to a table of this many columns.
pub const fn query_bytes(columns: usize) -> usize {
    4 * columns
}

/// The length of an answer from a table of this many rows.
pub const fn answer_bytes(rows: usize) -> usize {
    (rows * ANSWER_BITS as usize).div_ceil(8)
}

/// The scheme for one version.
pub struct Simple {
    layout: Arc<Layout>,
    matrix: PublicMatrix,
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
}

impl ScanScheme for Simple {
    fn query_bytes(&self) -> usize {
        query_bytes(self.layout.geometry().columns())
    }

    fn answer_bytes(&self) -> usize {
        answer_bytes(self.layout.rows())
    }

    fn hint_row_bytes(&self) -> usize {
        HINT_ROW_BYTES
    }

    fn hint_factor(&self) -> &dyn Factor {
        &self.matrix
    }

    fn finish_hint(&self, sums: &[u32], hint: &mut Vec<u8>) {
        let start = hint.len();
        hint.resize(start + 2 * sums.len(), 0);
        for (stored, sum) in hint[start..].as_chunks_mut().0.iter_mut().zip(sums) {
            *stored = (rounding::top_bits(*sum, HINT_BITS) as u16).to_le_bytes();
        }
    }

    fn read_query(&self, query: &[u8]) -> Result<Vec<u32>, Error> {
        check_length("the query", query.len(), self.query_bytes())?;
        Ok(query.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)).collect())
    }

    fn region_bytes(&self, rows: &Range<usize>) -> Option<usize> {
        (rows.start < rows.end && rows.end <= self.layout.rows()).then(|| answer_bytes(rows.len()))
    }

    fn finish_answer(&self, sums: &[u32]) -> Result<Vec<u8>, Error> {
        Ok(rounding::pack_answer(sums))
    }

    fn columns(&self) -> Range<usize> {
        0..self.layout.geometry().columns()
    }

    fn client(&self, kernel: Kernel, hints: Vec<Vec<ShardHint>>) -> Result<Box<dyn ScanClient>, Error> {
        Ok(Box::new(client::Client::new(kernel, self.layout.clone(), self.matrix.clone(), hints)?))
    }
}
