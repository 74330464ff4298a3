//! The client of `simple`, which holds the hint and prepares queries.

mod query;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
pub(crate) use query::{AnswerKey, BlankQuery, Secret};
use sotto_kernels::{Factor, Kernel, parallel};
use zeroize::{Zeroize, Zeroizing};

use super::{DIMENSION, ETA, HINT_ROW_BYTES, PublicMatrix};
use crate::error::{Error, check_length};
use crate::layout::Layout;
use crate::record::Record;
use crate::sample::{Sampler, process_id};
use crate::scheme::{PreparedQuery, Retrieval, ScanClient, ShardHint};
use crate::spill::Spill;

/// The number of rows of A, or of the hint, in one thread's task.
const TASK_ROWS: usize = 256;
/// Every secret of a batch is multiplied by this many rows while they are in the first-level cache.
const CACHED_ROWS: usize = 4;
/// A client that prepares more than once keeps A if it is no larger than this. Reading it is faster than expanding it.
const KEPT_MATRIX_BYTES: usize = 48 << 20;

/// A client of one table.
pub(crate) struct Client {
    kernel: Kernel,
    layout: Arc<Layout>,
    matrix: PublicMatrix,
    /// All of A, once it is worth keeping.
    kept_matrix: OnceLock<Vec<u32>>,
    has_prepared: AtomicBool,
    /// The hint's rows, shard by shard through all layers.
    hint: Vec<Bytes>,
    /// Each layer's spill.
    spills: Vec<Spill>,
}

impl Client {
    /// Makes a client from each layer's hints, which must have exactly that layer's rows.
    pub fn new(
        kernel: Kernel,
        layout: Arc<Layout>,
        matrix: PublicMatrix,
        hints: Vec<Vec<ShardHint>>,
    ) -> Result<Self, Error> {
        if hints.len() != layout.layers().len() {
            return Err(Error::Layout("the hints don't have the table's layers"));
        }
        let mut hint = Vec::new();
        let mut spills = Vec::new();
        for (layer, shards) in layout.layers().iter().zip(hints) {
            let bytes = shards.iter().map(|shard| shard.rows.len()).sum();
            let in_whole_rows = shards.iter().map(|shard| shard.rows.len().next_multiple_of(HINT_ROW_BYTES)).sum();
            check_length("a layer's hint", bytes, in_whole_rows)?;
            check_length("a layer's hint", bytes, layer.rows().saturating_mul(HINT_ROW_BYTES))?;
            hint.extend(shards.iter().map(|shard| shard.rows.clone()));
            spills.push(Spill::new(shards.into_iter().map(|shard| shard.spill))?);
        }
        Ok(Self { hint, spills, ..Self::without_hint(kernel, layout, matrix) })
    }

    /// Makes a client for a caller that comes by the hint's rows in another way, and unmasks answers itself.
    pub fn without_hint(kernel: Kernel, layout: Arc<Layout>, matrix: PublicMatrix) -> Self {
        Self {
            kernel,
            layout,
            matrix,
            kept_matrix: OnceLock::new(),
            has_prepared: AtomicBool::new(false),
            hint: Vec::new(),
            spills: Vec::new(),
        }
    }

    /// Prepares `count` queries for these rows, each with a fresh secret and error.
    pub fn blank_queries(&self, rows: Range<usize>, count: usize) -> Result<Vec<BlankQuery>, Error> {
        let mut secrets = Vec::new();
        let mut queries = Vec::new();
        for _ in 0..count {
            let mut sampler = Sampler::new()?;
            secrets.push(sampler.secret(DIMENSION));
            queries.push(sampler.errors::<ETA>(self.layout.geometry().columns()));
        }
        self.add_matrix_products(&secrets, &mut queries);
        Ok(self.with_answer_masks(secrets, queries, rows))
    }

    /// All of A, if this isn't the client's first preparation and A is small enough to keep.
    fn kept_matrix(&self) -> Option<&[u32]> {
        let numbers = self.layout.geometry().columns() * DIMENSION;
        let has_prepared = self.has_prepared.swap(true, Ordering::Relaxed);
        if !has_prepared || numbers > KEPT_MATRIX_BYTES / size_of::<u32>() {
            return None;
        }
        Some(self.kept_matrix.get_or_init(|| {
            let mut matrix = vec![0; numbers];
            self.matrix.fill(0, &mut matrix);
            matrix
        }))
    }

    /// Adds A·s to each query, which so far holds only its error.
    fn add_matrix_products(&self, secrets: &[Secret], queries: &mut [Zeroizing<Vec<u32>>]) {
        let columns = self.layout.geometry().columns();
        let task_lengths = (0..columns).step_by(TASK_ROWS).map(|start| TASK_ROWS.min(columns - start));
        let kept_matrix = self.kept_matrix();
        parallel::for_each(split_for_tasks(queries, task_lengths).into_iter().enumerate(), |(task, mut queries)| {
            let mut expanded = vec![0; CACHED_ROWS * DIMENSION];
            // The number of columns is a multiple of four, so no step is short.
            for row in (0..queries.first().map_or(0, |query| query.len())).step_by(CACHED_ROWS) {
                let first = task * TASK_ROWS + row;
                let matrix_rows = match kept_matrix {
                    Some(matrix) => &matrix[first * DIMENSION..][..CACHED_ROWS * DIMENSION],
                    None => {
                        self.matrix.fill(first, &mut expanded);
                        &expanded
                    }
                };
                for (secret, query) in secrets.iter().zip(&mut queries) {
                    self.kernel.add_dots_u32(matrix_rows, secret, &mut query[row..]);
                }
            }
        });
    }

    /// These rows of hint·s, for each secret.
    fn answer_masks(&self, secrets: &[Secret], rows: &Range<usize>) -> Vec<Zeroizing<Vec<u16>>> {
        let mut task_hints = Vec::new();
        let mut shard_top = 0;
        for shard in &self.hint {
            let height = shard.len() / HINT_ROW_BYTES;
            let offset_of = |row: usize| row.saturating_sub(shard_top).min(height) * HINT_ROW_BYTES;
            task_hints.extend(shard[offset_of(rows.start)..offset_of(rows.end)].chunks(TASK_ROWS * HINT_ROW_BYTES));
            shard_top += height;
        }

        let mut masks: Vec<_> = secrets.iter().map(|_| Zeroizing::new(vec![0; rows.len()])).collect();
        let task_masks = split_for_tasks(&mut masks, task_hints.iter().map(|hint| hint.len() / HINT_ROW_BYTES));
        parallel::for_each(task_hints.into_iter().zip(task_masks), |(hint, mut masks)| {
            for (step, hint_rows) in hint.as_chunks().0.chunks(CACHED_ROWS * DIMENSION).enumerate() {
                for (secret, mask) in secrets.iter().zip(&mut masks) {
                    self.kernel.add_dots_u16(hint_rows, secret, &mut mask[step * CACHED_ROWS..]);
                }
            }
        });
        masks
    }

    /// Completes each secret and its A·s + e with the mask of an answer for these rows.
    fn with_answer_masks(
        &self,
        secrets: Vec<Secret>,
        masked_zeros: Vec<Zeroizing<Vec<u32>>>,
        rows: Range<usize>,
    ) -> Vec<BlankQuery> {
        let masks = self.answer_masks(&secrets, &rows);
        let blank_query = |((secret, masked_zero), answer_mask)| BlankQuery {
            layout: self.layout.clone(),
            matrix: self.matrix.clone(),
            secret,
            masked_zero,
            first_row: rows.start,
            answer_mask,
            process: process_id(),
        };
        secrets.into_iter().zip(masked_zeros).zip(masks).map(blank_query).collect()
    }
}

impl ScanClient for Client {
    fn prepare(&self, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error> {
        self.prepare_region(0..self.layout.rows(), count)
    }

    fn prepare_region(&self, rows: Range<usize>, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error> {
        self.layout.check_region(&rows)?;
        self.blank_queries(rows, count).map(boxed)
    }

    /// A·s + e stays good as long as the matrix and the columns do. Only hint·s is made again.
    fn adopt(&self, queries: Vec<Box<dyn PreparedQuery>>) -> Vec<Box<dyn PreparedQuery>> {
        let fits = |query: &BlankQuery| {
            query.matrix == self.matrix
                && query.masked_zero.len() == self.layout.geometry().columns()
                && query.process == process_id()
        };
        let (secrets, masked_zeros) = queries
            .into_iter()
            .filter_map(|query| (query as Box<dyn Any>).downcast::<BlankQuery>().ok())
            .filter(|query| fits(query))
            .map(|query| (query.secret, query.masked_zero))
            .unzip();
        boxed(self.with_answer_masks(secrets, masked_zeros, 0..self.layout.rows()))
    }

    fn decode(&self, retrieval: Retrieval) -> Result<Option<Record<Vec<u8>>>, Error> {
        self.layout.read(&retrieval.key, &retrieval.bytes, &self.spills)
    }
}

fn boxed(queries: Vec<BlankQuery>) -> Vec<Box<dyn PreparedQuery>> {
    queries.into_iter().map(|query| Box::new(query) as _).collect()
}

/// Cuts every vector into consecutive ranges of these lengths, and returns for each task its range of every vector.
fn split_for_tasks<T: Zeroize>(
    vectors: &mut [Zeroizing<Vec<T>>],
    task_lengths: impl Iterator<Item = usize>,
) -> Vec<Vec<&mut [T]>> {
    let mut rests: Vec<&mut [T]> = vectors.iter_mut().map(|vector| &mut vector[..]).collect();
    task_lengths.map(|length| rests.iter_mut().filter_map(|rest| rest.split_off_mut(..length)).collect()).collect()
}
