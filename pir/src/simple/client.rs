//! The client's side: preparing, aiming and decrypting.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use sotto_kernels::{Factor, Kernel, parallel};
use zeroize::Zeroizing;

use super::{DIMENSION, ETA, HINT_BITS, HINT_ROW_BYTES, PublicMatrix, SCALE_BITS, answer_bytes, rounding};
use crate::error::check_length;
use crate::layout::mask_if_equal;
use crate::record::Record;
use crate::sample::{Sampler, process_id};
use crate::scheme::{PendingAnswer, PreparedQuery, Retrieved, ScanClient, ShardHint};
use crate::spill::Spill;
use crate::{Error, KeyHash, Layout};

/// Rows of A or of the hint in one thread's piece of work.
const TASK_ROWS: usize = 256;
/// Rows that every secret of a batch meets while they are in the first-level cache.
const CACHED_ROWS: usize = 4;
/// A client that prepares more than once keeps A if it is no larger than this. Reading it is faster than expanding it.
const HELD_MATRIX_BYTES: usize = 48 << 20;

/// With fewer rows than this, real noise could average three eighths of the margin more often than once in 2^50.
const MIN_JUDGED_ROWS: usize = 16;

pub(crate) struct Client {
    kernel: Kernel,
    layout: Arc<Layout>,
    matrix: PublicMatrix,
    held_matrix: OnceLock<Vec<u32>>,
    has_prepared: AtomicBool,
    hint: Vec<bytes::Bytes>,
    spills: Vec<Spill>,
}

impl Client {
    pub fn new(
        kernel: Kernel,
        layout: Arc<Layout>,
        matrix: PublicMatrix,
        hints: Vec<Vec<ShardHint>>,
    ) -> Result<Self, Error> {
        if hints.len() != layout.layers().len() {
            return Err(Error::Layout("the hints don't have the table's layers"));
        }
        let (mut hint, mut spills) = (Vec::new(), Vec::new());
        for (layer, shards) in layout.layers().iter().zip(hints) {
            let whole_rows = shards.iter().map(|shard| shard.rows.len().next_multiple_of(HINT_ROW_BYTES)).sum();
            check_length("a layer's hint", shards.iter().map(|shard| shard.rows.len()).sum(), whole_rows)?;
            check_length("a layer's hint", whole_rows, layer.rows().saturating_mul(HINT_ROW_BYTES))?;
            hint.extend(shards.iter().map(|shard| shard.rows.clone()));
            spills.push(Spill::new(shards.into_iter().map(|shard| shard.spill))?);
        }
        Ok(Self { hint, spills, ..Self::without_hint(kernel, layout, matrix) })
    }

    /// One whose caller will come by the rows of the hint that an answer needs in another way.
    pub fn without_hint(kernel: Kernel, layout: Arc<Layout>, matrix: PublicMatrix) -> Self {
        let (held_matrix, has_prepared, hint, spills) = Default::default();
        Self { kernel, layout, matrix, held_matrix, has_prepared, hint, spills }
    }

    fn held_matrix(&self) -> Option<&[u32]> {
        let numbers = self.layout.geometry().columns() * DIMENSION;
        let is_worth_it = self.has_prepared.swap(true, Ordering::Relaxed) && numbers <= HELD_MATRIX_BYTES / 4;
        let expand = || {
            let mut matrix = vec![0; numbers];
            self.matrix.fill(0, &mut matrix);
            matrix
        };
        is_worth_it.then(|| &self.held_matrix.get_or_init(expand)[..])
    }

    /// Adds A·s to each query's error.
    fn mask_queries(&self, secrets: &[Secret], queries: &mut [Zeroizing<Vec<u32>>]) {
        let (lengths, held) = (piece_lengths(self.layout.geometry().columns()), self.held_matrix());
        parallel::for_each(deal(queries, lengths).into_iter().enumerate(), |(task, mut queries)| {
            let mut expanded = vec![0; CACHED_ROWS * DIMENSION];
            // The number of columns is a multiple of four.
            for row in (0..queries.first().map_or(0, |query| query.len())).step_by(CACHED_ROWS) {
                let first = task * TASK_ROWS + row;
                let rows =
                    held.map(|matrix| &matrix[first * DIMENSION..][..CACHED_ROWS * DIMENSION]).unwrap_or_else(|| {
                        self.matrix.fill(first, &mut expanded);
                        &expanded
                    });
                for (secret, query) in secrets.iter().zip(&mut queries) {
                    self.kernel.add_dots_u32(rows, secret, &mut query[row..]);
                }
            }
        });
    }

    /// These rows of hint·s, for each secret.
    fn answer_masks(&self, secrets: &[Secret], rows: &Range<usize>) -> Vec<Zeroizing<Vec<u16>>> {
        let mut masks: Vec<_> = secrets.iter().map(|_| Zeroizing::new(vec![0; rows.len()])).collect();
        let (mut pieces, mut top) = (Vec::new(), 0);
        for shard in &self.hint {
            let height = shard.len() / HINT_ROW_BYTES;
            let [start, end] = [rows.start, rows.end].map(|edge| edge.saturating_sub(top).min(height) * HINT_ROW_BYTES);
            pieces.extend(shard[start..end].chunks(TASK_ROWS * HINT_ROW_BYTES));
            top += height;
        }
        let dealt = deal(&mut masks, pieces.iter().map(|piece| piece.len() / HINT_ROW_BYTES));
        parallel::for_each(pieces.into_iter().zip(dealt), |(piece, mut masks)| {
            for (step, rows) in piece.as_chunks().0.chunks(CACHED_ROWS * DIMENSION).enumerate() {
                for (secret, mask) in secrets.iter().zip(&mut masks) {
                    self.kernel.add_dots_u16(rows, secret, &mut mask[step * CACHED_ROWS..]);
                }
            }
        });
        masks
    }

    pub fn prepare_concrete(&self, rows: Range<usize>, count: usize) -> Result<Vec<Prepared>, Error> {
        let (mut secrets, mut queries) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let mut sampler = Sampler::new()?;
            secrets.push(sampler.secret(DIMENSION));
            queries.push(sampler.errors::<ETA>(self.layout.geometry().columns()));
        }
        self.mask_queries(&secrets, &mut queries);
        Ok(self.complete(secrets, queries, rows))
    }

    fn complete(&self, secrets: Vec<Secret>, queries: Vec<Zeroizing<Vec<u32>>>, rows: Range<usize>) -> Vec<Prepared> {
        let masks = self.answer_masks(&secrets, &rows);
        let prepared = |((secret, masked_zero), answer_mask)| Prepared {
            layout: self.layout.clone(),
            matrix: self.matrix.clone(),
            secret,
            masked_zero,
            first_row: rows.start,
            answer_mask,
            process: process_id(),
        };
        secrets.into_iter().zip(queries).zip(masks).map(prepared).collect()
    }
}

fn boxed(queries: Vec<Prepared>) -> Vec<Box<dyn PreparedQuery>> {
    queries.into_iter().map(|prepared| Box::new(prepared) as _).collect()
}

pub(crate) type Secret = Zeroizing<Vec<i16>>;

fn piece_lengths(total: usize) -> impl Iterator<Item = usize> {
    (0..total).step_by(TASK_ROWS).map(move |start| TASK_ROWS.min(total - start))
}

/// Cuts every vector into pieces of the given lengths, and returns for each length the piece of every vector.
fn deal<T: zeroize::Zeroize>(
    vectors: &mut [Zeroizing<Vec<T>>],
    lengths: impl Iterator<Item = usize>,
) -> Vec<Vec<&mut [T]>> {
    let mut rests: Vec<&mut [T]> = vectors.iter_mut().map(|vector| &mut vector[..]).collect();
    lengths.map(|length| rests.iter_mut().filter_map(|rest| rest.split_off_mut(..length)).collect()).collect()
}

impl ScanClient for Client {
    fn prepare(&self, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error> {
        self.prepare_region(0..self.layout.rows(), count)
    }

    fn prepare_region(&self, rows: Range<usize>, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error> {
        if rows.is_empty() || rows.end > self.layout.rows() {
            return Err(Error::Layout("the table has no such rows"));
        }
        self.prepare_concrete(rows, count).map(boxed)
    }

    fn adopt(&self, queries: Vec<Box<dyn PreparedQuery>>) -> Vec<Box<dyn PreparedQuery>> {
        let own = queries.into_iter().filter_map(|query| (query as Box<dyn Any>).downcast::<Prepared>().ok());
        let fitting = own.filter(|query| {
            query.matrix == self.matrix
                && query.masked_zero.len() == self.layout.geometry().columns()
                && query.process == process_id()
        });
        let (secrets, queries) = fitting.map(|query| (query.secret, query.masked_zero)).unzip();
        boxed(self.complete(secrets, queries, 0..self.layout.rows()))
    }

    fn decode(&self, retrieved: Retrieved) -> Result<Option<Record<Vec<u8>>>, Error> {
        self.layout.read(&retrieved.key, &retrieved.bytes, &self.spills)
    }
}

/// A·s + e and hint·s. The secret stays until the query is aimed, in case the hint gains a layer first.
pub(crate) struct Prepared {
    layout: Arc<Layout>,
    matrix: PublicMatrix,
    secret: Secret,
    masked_zero: Zeroizing<Vec<u32>>,
    first_row: usize,
    answer_mask: Zeroizing<Vec<u16>>,
    process: u32,
}

impl Prepared {
    fn aim_concrete(self, key: &KeyHash) -> Result<(Vec<u8>, Pending), Error> {
        let columns = self.layout.columns_of(key);
        self.aim_at(columns.as_slice(), key).map(|(query, pending, _)| (query, pending))
    }

    /// The query that picks these columns, what reads its answer, and its secret.
    pub fn aim_at(self, columns: &[u32], key: &KeyHash) -> Result<(Vec<u8>, Pending, Secret), Error> {
        let Self { layout, secret, mut masked_zero, first_row, answer_mask, process, .. } = self;
        if process != process_id() {
            return Err(Error::Forked);
        }
        // Every number is touched for each of the key's columns, so the memory touched doesn't show them.
        for wanted in columns {
            for (column, number) in masked_zero.iter_mut().enumerate() {
                *number = number.wrapping_add(mask_if_equal(column as u32, *wanted) & 1 << SCALE_BITS);
            }
        }
        let query = masked_zero.iter().map(|number| number.to_le_bytes()).collect::<Vec<_>>().into_flattened();
        Ok((query, Pending { layout, key: *key, first_row, answer_mask }, secret))
    }
}

impl PreparedQuery for Prepared {
    fn aim(self: Box<Self>, key: &KeyHash) -> Result<(Vec<u8>, Box<dyn PendingAnswer>), Error> {
        self.aim_concrete(key).map(|(query, pending)| (query, Box::new(pending) as _))
    }
}

pub(crate) struct Pending {
    layout: Arc<Layout>,
    key: KeyHash,
    first_row: usize,
    answer_mask: Zeroizing<Vec<u16>>,
}

impl Pending {
    /// For each row, its byte times 2^24, plus noise. The rows start at number `first` of the answer.
    pub fn unmask(&self, answer: &[u8], first: usize) -> impl Iterator<Item = u32> {
        let unmask = move |(row, mask): (usize, &u16)| {
            rounding::answer_at(answer, first + row).wrapping_sub(u32::from(*mask) << (32 - HINT_BITS))
        };
        self.answer_mask.iter().enumerate().map(unmask)
    }

    /// Each row's byte.
    pub fn decrypt(&self, answer: &[u8], first: usize) -> Result<Zeroizing<Vec<u8>>, Error> {
        // Real noise averages under an eighth of the margin, and that of any other bytes half. It doesn't depend on the
        // key, so this tells a wrong answer from an absent key without showing which key it was.
        let noise: u64 =
            self.unmask(answer, first).map(|number| u64::from(((number << 8) as i32 >> 8).unsigned_abs())).sum();
        if noise > self.answer_mask.len() as u64 * (3 << (SCALE_BITS - 4)) && self.answer_mask.len() >= MIN_JUDGED_ROWS
        {
            return Err(Error::Undecryptable);
        }
        Ok(Zeroizing::new(
            self.unmask(answer, first).map(|number| rounding::top_bits(number, 32 - SCALE_BITS) as u8).collect(),
        ))
    }
}

impl PendingAnswer for Pending {
    fn receive(self: Box<Self>, answer: &[u8]) -> Result<Retrieved, Error> {
        check_length("the answer", answer.len(), answer_bytes(self.answer_mask.len()))?;
        let rows = self.decrypt(answer, 0)?;
        Ok(Retrieved { key: self.key, bytes: self.layout.keep_bands(&self.key, self.first_row, &rows) })
    }
}

#[cfg(test)]
#[path = "client_tests.rs"]
mod tests;
