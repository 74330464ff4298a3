//! The public matrix A, which is expanded from a seed wherever it is needed.

use chacha20::ChaCha12;
use chacha20::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};
use sotto_kernels::Factor;

use super::DIMENSION;
use crate::key::Seed;

/// A has a row of [`DIMENSION`] numbers for each column of the table. Row after row, it is the ChaCha12 stream (64-bit
/// block counter, zero nonce) read as little-endian words.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicMatrix {
    key: Seed,
}

impl PublicMatrix {
    /// The matrix that follows from a version's seed. The label is fixed here, so a server can't choose the stream's key.
    pub fn new(seed: &Seed) -> Self {
        Self { key: seed.derive("sotto simple matrix v1") }
    }
}

impl Factor for PublicMatrix {
    fn width(&self) -> usize {
        DIMENSION
    }

    fn fill(&self, first: usize, rows: &mut [u32]) {
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        if let (steps, []) = rows.as_chunks_mut() {
            return sotto_kernels::wasm_stream::fill(&self.key.0, (first * (DIMENSION / 16)) as u32, steps);
        }
        // The widest table takes under 2^28 blocks, so a 32-bit counter with a zero nonce gives the same stream.
        let mut stream = ChaCha12::new(&self.key.0.into(), &[0; 12].into());
        stream.seek(first as u64 * 4 * DIMENSION as u64);
        stream.write_keystream(bytemuck::cast_slice_mut(rows));
        rows.iter_mut().for_each(|number| *number = u32::from_le(*number));
    }

    fn chacha12_key(&self) -> Option<[u8; 32]> {
        Some(self.key.0)
    }
}

#[cfg(test)]
#[test]
fn the_matrix_is_the_stream_that_a_gpu_is_told_to_expand() {
    use rand_core::{Rng, SeedableRng};
    let matrix = PublicMatrix::new(&Seed([3; 32]));
    for first in [0, 7, crate::limits::MAX_COLUMNS - 3] {
        let mut rows = vec![0; 3 * DIMENSION];
        let mut stream = chacha20::ChaCha12Rng::from_seed(matrix.chacha12_key().unwrap());
        matrix.fill(first, &mut rows);
        stream.set_word_pos((first * DIMENSION) as u128);
        assert!(rows.iter().all(|number| *number == stream.next_u32()));
    }
}
