//! The client's products: rows of `A` or of the hint times a secret.
//!
//! They multiply by every entry of the secret, zero or not, so their time doesn't depend on it. The compiler
//! vectorises these loops once for each instruction set that they are inlined into.

/// Adds to each of `sums` the dot product of the next row of `rows` with `secret`, modulo 2^32.
#[inline(always)]
pub(crate) fn add_dots_u32(rows: &[u32], secret: &[i16], sums: &mut [u32]) {
    for (row, sum) in rows.chunks_exact(secret.len().max(1)).zip(sums) {
        let mut dot = *sum;
        for (number, entry) in row.iter().zip(secret) {
            dot = dot.wrapping_add(number.wrapping_mul(*entry as u32));
        }
        *sum = dot;
    }
}

/// Adds to each of `sums` the dot product of the next row of little-endian numbers with `secret`, modulo 2^16.
#[inline(always)]
pub(crate) fn add_dots_u16(rows: &[[u8; 2]], secret: &[i16], sums: &mut [u16]) {
    for (row, sum) in rows.chunks_exact(secret.len().max(1)).zip(sums) {
        let mut dot = *sum;
        for (number, entry) in row.iter().zip(secret) {
            dot = dot.wrapping_add(u16::from_le_bytes(*number).wrapping_mul(*entry as u16));
        }
        *sum = dot;
    }
}
