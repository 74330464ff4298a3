//! The public polynomials, which are expanded from the version's seed wherever they are needed.

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};

use super::poly::{DEGREE, MODULUS};
use crate::key::Seed;

/// The source of a version's public polynomials. Each is read from its own ChaCha12 stream, as little-endian numbers.
#[derive(Clone, Copy)]
pub(super) struct PublicPolys(Seed);

impl PublicPolys {
    /// The polynomials that follow from a version's seed.
    pub fn new(seed: &Seed) -> Self {
        Self(*seed)
    }

    /// The coefficients of the polynomial `a` that masks one *block* of a query, which is 2,048 of its columns.
    pub fn query_mask(&self, block: usize) -> [i32; DEGREE] {
        self.words("sotto packed query mask v1", block)
    }

    /// The coefficients of the polynomial `w` that masks a packing key, from 0 up to Q.
    pub fn key_mask(&self) -> Vec<i64> {
        let mut numbers = vec![[0; 16]; DEGREE];
        self.stream("sotto packed key mask v1", 0).fill_bytes(numbers.as_flattened_mut());
        // Reducing 128 bits leaves each coefficient within 2^-78 of uniform.
        numbers.into_iter().map(|bytes| (u128::from_le_bytes(bytes) % MODULUS as u128) as i64).collect()
    }

    /// The made-up hint of a row that a short pack doesn't have. The row is counted from the top of the pack.
    pub fn filler_hint(&self, row: usize) -> [i32; DEGREE] {
        self.words("sotto packed filler v1", row)
    }

    fn words(&self, label: &'static str, number: usize) -> [i32; DEGREE] {
        let mut words = [[0; 4]; DEGREE];
        self.stream(label, number).fill_bytes(words.as_flattened_mut());
        words.map(i32::from_le_bytes)
    }

    /// The labels are fixed in this file, so a server can't choose a stream's key.
    fn stream(&self, label: &'static str, number: usize) -> ChaCha12Rng {
        let mut stream = ChaCha12Rng::from_seed(self.0.derive(label).0);
        stream.set_stream(number as u64);
        stream
    }
}
