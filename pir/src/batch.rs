//! Many keys for the price of few scans: the batch PIR of SimplePIR's section 4.3, with runs of bands as its chunks.
//!
//! In each round every chunk gets a query, real or dummy, so one scan's worth of work serves a key in each chunk.

use std::ops::Range;

use crate::{KeyHash, Layout};

/// More chunks would save more scans, but every one of them costs a whole query in each round.
const MAX_CHUNKS: usize = 32;
/// Some chunk may get more keys than there are rounds with probability at most 2 to this power.
const OVERFLOW_LOG2: f64 = -40.0;

/// The chunks and rounds for a number of keys. Nothing in it depends on which keys they are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schedule {
    /// Each chunk's rows.
    pub chunks: Vec<Range<usize>>,
    /// How many queries each chunk gets.
    pub rounds: usize,
    /// The rows of the layers above the base, for which each key gets an ordinary query.
    pub layers: Range<usize>,
    bands: usize,
    chunk_bands: usize,
}

impl Schedule {
    /// The schedule for this many distinct keys.
    pub fn new(layout: &Layout, keys: usize) -> Self {
        let base = &layout.layers()[0];
        let bands = base.band_seeds.len();
        let chunk_bands = bands.div_ceil(MAX_CHUNKS);
        let chunk = |first: usize| first * base.band_rows()..bands.min(first + chunk_bands) * base.band_rows();
        let chunks: Vec<_> = (0..bands).step_by(chunk_bands).map(chunk).collect();
        let rounds = fullest(keys, chunk_bands as f64 / bands as f64, chunks.len());
        Self { chunks, rounds, layers: base.rows()..layout.rows(), bands, chunk_bands }
    }

    /// The chunk that holds a key's record.
    pub fn chunk_of(&self, key: &KeyHash) -> usize {
        key.part_of(self.bands) / self.chunk_bands
    }
}

/// The least r for which `chunks` times the chance that a binomial count passes r is within the bound.
pub(crate) fn fullest(keys: usize, share: f64, chunks: usize) -> usize {
    let (n, allowed) = (keys as f64, libm::exp2(OVERFLOW_LOG2) / chunks as f64);
    let exactly = |count: f64| {
        let ways = libm::lgamma(n + 1.0) - libm::lgamma(count + 1.0) - libm::lgamma(n - count + 1.0);
        libm::exp(ways + count * libm::log(share) + (n - count) * libm::log1p(-share))
    };
    let mut beyond = 0.0;
    let is_too_likely = |count: &usize| {
        beyond += exactly(*count as f64);
        share >= 1.0 || beyond > allowed
    };
    // Nothing further above the mean than this is as likely as 2^-140.
    let top = (n * share + 20.0 * (n * share).sqrt() + 70.0) as usize;
    (0..=keys.min(top)).rev().find(is_too_likely).unwrap_or(0)
}

#[cfg(test)]
#[test]
fn rounds_follow_the_binomial_tail() {
    // The first is from exact arithmetic. In the others, all keys in one chunk is likelier than the bound.
    assert_eq!(
        [fullest(1_024, 1.0 / 27.0, 27), fullest(5, 0.5, 2), fullest(9, 1.0, 1), fullest(0, 0.5, 2)],
        [91, 5, 9, 0]
    );
}
