//! The public matrix A, which is expanded from a seed wherever it is needed.

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};
use sotto_kernels::Factor;

use super::DIMENSION;
use crate::Seed;

/// A has a row of [`DIMENSION`] numbers for each column of the table. Row after row, it is the ChaCha12 stream (64-bit
/// block counter, zero nonce) read as little-endian words.
#[derive(Clone)]
pub struct PublicMatrix {
    key: Seed,
}

impl PublicMatrix {
    /// The matrix of a version. The label is fixed here, so a server can't choose the stream's key.
    pub fn new(seed: &Seed) -> Self {
        Self { key: seed.derive("sotto simple matrix v1") }
    }
}

impl Factor for PublicMatrix {
    fn width(&self) -> usize {
        DIMENSION
    }

    fn fill(&self, first: usize, rows: &mut [u32]) {
        let mut stream = ChaCha12Rng::from_seed(self.key.0);
        stream.set_word_pos(first as u128 * DIMENSION as u128);
        stream.fill_bytes(bytemuck::cast_slice_mut(rows));
        rows.iter_mut().for_each(|number| *number = u32::from_le(*number));
    }

    fn chacha12_key(&self) -> Option<[u8; 32]> {
        Some(self.key.0)
    }
}
