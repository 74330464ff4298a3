//! Dropping the low bits of hints and answers. Rounding to the nearest keeps the error centred, where truncating would
//! halve the margin.

use super::{ANSWER_BITS, answer_bytes};

/// The number's top `bits` bits, after rounding to the nearest, modulo 2^bits.
pub(crate) fn top_bits(number: u32, bits: u32) -> u32 {
    number.wrapping_add(1 << (31 - bits)) >> (32 - bits)
}

/// Rounds each sum to 12 bits, and packs each two of them into three bytes, little-endian.
pub(crate) fn pack_answer(sums: &[u32]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(answer_bytes(sums.len()) + 1);
    for pair in sums.chunks(2) {
        let first = top_bits(pair[0], ANSWER_BITS);
        let second = pair.get(1).map_or(0, |sum| top_bits(*sum, ANSWER_BITS));
        bytes.extend_from_slice(&(first | second << ANSWER_BITS).to_le_bytes()[..3]);
    }
    bytes.truncate(answer_bytes(sums.len()));
    bytes
}

/// A row's number from a packed answer, back in its place at the top of 32 bits.
pub(crate) fn answer_at(answer: &[u8], row: usize) -> u32 {
    let start = row * 3 / 2;
    u32::from(u16::from_le_bytes([answer[start], answer[start + 1]]) >> (row % 2 * 4)) << (32 - ANSWER_BITS)
}
