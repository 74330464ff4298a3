//! ChaCha12's stream with wasm's SIMD, four blocks at a time, for expanding the public matrix.
//!
//! The `chacha20` crate has no wasm backend, and a browser would spend nearly all of a query's time in its plain one.
//! Nothing secret passes through here, and every lookup in the browser's tests depends on its being the same stream.

use std::arch::wasm32::*;

/// Numbers in one block of the stream, and in ChaCha's state.
const BLOCK_WORDS: usize = 16;
/// Numbers in one step: four blocks, one in each position of a vector.
const STEP: usize = 4 * BLOCK_WORDS;
/// The word of the state that counts blocks.
const COUNTER: usize = 12;
/// ChaCha12's rounds go in pairs: one down the columns, and one along the diagonals.
const DOUBLE_ROUNDS: usize = 6;

/// ChaCha's quarter round on words `a`, `b`, `c` and `d` of four states. Rotations by whole bytes are shuffles.
#[inline(always)]
fn quarter_round(x: &mut [v128; BLOCK_WORDS], a: usize, b: usize, c: usize, d: usize) {
    let rotate = |word, bits| v128_or(u32x4_shl(word, bits), u32x4_shr(word, 32 - bits));
    x[a] = u32x4_add(x[a], x[b]);
    let mixed = v128_xor(x[d], x[a]);
    x[d] = u16x8_shuffle::<1, 0, 3, 2, 5, 4, 7, 6>(mixed, mixed);
    x[c] = u32x4_add(x[c], x[d]);
    x[b] = rotate(v128_xor(x[b], x[c]), 12);
    x[a] = u32x4_add(x[a], x[b]);
    let mixed = v128_xor(x[d], x[a]);
    x[d] = u8x16_shuffle::<3, 0, 1, 2, 7, 4, 5, 6, 11, 8, 9, 10, 15, 12, 13, 14>(mixed, mixed);
    x[c] = u32x4_add(x[c], x[d]);
    x[b] = rotate(v128_xor(x[b], x[c]), 7);
}

/// Fills `steps` with the stream of `key` under a zero nonce, from block `first_block` on.
pub fn fill(key: &[u8; 32], first_block: u32, steps: &mut [[u32; STEP]]) {
    let words = b"expand 32-byte k".as_chunks().0.iter().chain(key.as_chunks().0);
    let mut start = [u32x4_splat(0); BLOCK_WORDS];
    // The compiler unrolls a `for_each` over the chain, and doesn't unroll a `for`.
    start.iter_mut().zip(words).for_each(|(vector, word)| *vector = u32x4_splat(u32::from_le_bytes(*word)));
    start[COUNTER] = u32x4_add(u32x4_splat(first_block), u32x4(0, 1, 2, 3));
    for step in steps {
        let mut x = start;
        for _ in 0..DOUBLE_ROUNDS {
            quarter_round(&mut x, 0, 4, 8, 12);
            quarter_round(&mut x, 1, 5, 9, 13);
            quarter_round(&mut x, 2, 6, 10, 14);
            quarter_round(&mut x, 3, 7, 11, 15);
            quarter_round(&mut x, 0, 5, 10, 15);
            quarter_round(&mut x, 1, 6, 11, 12);
            quarter_round(&mut x, 2, 7, 8, 13);
            quarter_round(&mut x, 3, 4, 9, 14);
        }
        // A vector holds one word of four blocks. Transposed four at a time, it is four words of one, and one store.
        for word in [0, 4, 8, 12] {
            let [a, b, c, d] = std::array::from_fn(|index| u32x4_add(x[word + index], start[word + index]));
            let pairs = |a, b| [u32x4_shuffle::<0, 4, 1, 5>(a, b), u32x4_shuffle::<2, 6, 3, 7>(a, b)];
            for (half, (first, second)) in pairs(a, b).into_iter().zip(pairs(c, d)).enumerate() {
                let blocks = [u64x2_shuffle::<0, 2>(first, second), u64x2_shuffle::<1, 3>(first, second)];
                for (block, words) in (2 * half..).zip(blocks) {
                    step[BLOCK_WORDS * block + word..][..4].copy_from_slice(&bytemuck::cast::<v128, [u32; 4]>(words));
                }
            }
        }
        start[COUNTER] = u32x4_add(start[COUNTER], u32x4_splat(4));
    }
}
